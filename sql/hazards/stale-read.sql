-- stale-read: the writer damages a tensor that a later node reads. In the body of a loop, a tensor
-- from outside is read again in the next round, if only by the writer itself.
CREATE VIEW hazard_stale_read AS
SELECT w.analysis_id, 'stale-read' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       u.tensor_id AS victim_id, u.position AS reader_position, w.certain AND o.certain AS certain
FROM writer AS w
CROSS JOIN tensor_use AS u ON u.id = (
    SELECT min(coalesce(
        (SELECT later.id FROM tensor_use AS later
         WHERE (later.analysis_id, later.region_id, later.need, later.block_id)
             = (e.analysis_id, e.region_id, e.need, e.block_id)
           AND later.position > e.step
         ORDER BY later.position LIMIT 1),
        (SELECT again.id FROM tensor_use AS again
         WHERE e.outlives_round
           AND (again.analysis_id, again.region_id, again.need, again.block_id)
             = (e.analysis_id, e.region_id, e.need, e.block_id)
         ORDER BY again.position LIMIT 1)))
    FROM exposure AS e
    WHERE (e.analysis_id, e.position, e.writer_id) = (w.analysis_id, w.position, w.writer_id)
      AND e.need <> 'output')
CROSS JOIN overlap AS o ON (o.analysis_id, o.written_id, o.used_id, o.need)
                         = (w.analysis_id, w.region_id, u.region_id, u.need);
