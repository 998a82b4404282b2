-- race: the writer has no stale read, but damages a tensor whose earlier reader is not its
-- ancestor, so a runtime that keeps only the order of the edges may run the writer first.
-- The DFS intervals clear most readers at once. For the rest, the search for ancestors goes back
-- no further than the earliest of them.
CREATE VIEW hazard_race AS
SELECT w.analysis_id, 'race' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       u.tensor_id AS victim_id, u.position AS reader_position, w.certain AND o.certain AS certain
FROM analysis AS a
CROSS JOIN writer AS w ON w.analysis_id = a.id
CROSS JOIN tensor_use AS u ON u.id = (
    WITH RECURSIVE
    earlier (id, position, step) AS NOT MATERIALIZED (
        SELECT r.id, r.position, e.step
        FROM exposure AS e
        CROSS JOIN tensor_use AS r USING (analysis_id, region_id, need, block_id)
        CROSS JOIN dfs_interval AS ours
            ON (ours.analysis_id, ours.position) = (e.analysis_id, e.step)
        CROSS JOIN dfs_interval AS its
            ON (its.analysis_id, its.position) = (r.analysis_id, r.position)
        WHERE (e.analysis_id, e.position, e.writer_id) = (w.analysis_id, w.position, w.writer_id)
          AND r.position < e.step
          AND its.number NOT BETWEEN ours.number AND ours.last),
    ancestor (position, earliest) AS (
        SELECT step, min(position) FROM earlier GROUP BY step
        UNION
        SELECT d.needs, earliest
        FROM ancestor
        CROSS JOIN dependency AS d
            ON (d.analysis_id, d.position) = (w.analysis_id, ancestor.position)
        WHERE d.needs >= earliest)
    -- Earlier readers less ancestors. NOT IN would repeat the search for each reader.
    SELECT min(id)
    FROM (SELECT id, position FROM earlier UNION ALL SELECT NULL, position FROM ancestor)
    GROUP BY position HAVING count(id) = count(*)
    ORDER BY 1 LIMIT 1)
CROSS JOIN overlap AS o ON (o.analysis_id, o.written_id, o.used_id, o.need)
                         = (w.analysis_id, w.region_id, u.region_id, u.need)
WHERE a.any_order
  AND NOT EXISTS (SELECT 1 FROM hazard_stale_read AS s
                  WHERE (s.analysis_id, s.position) = (w.analysis_id, w.position));
