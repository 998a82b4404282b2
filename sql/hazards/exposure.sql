-- Where a writer can do damage: one row for each used region that it overlaps and each block from
-- which the write is seen. A write in a body is seen from outside as a step of the node that owns
-- the body, which is why the two branches of an If never meet. Only a take harms a use that reads
-- no data.
--
-- The rules use CROSS JOIN throughout, which fixes the order of the loops: each step is a lookup by
-- key, so no rule ever pairs all writers with all readers.
CREATE VIEW exposure AS
SELECT w.analysis_id, w.position, w.writer_id, o.used_id AS region_id, o.need,
       n.outer_id AS block_id, coalesce(n.via, w.position) AS step,
       n.repeats AND n.outer_id <> w.root_block_id AS outlives_round
FROM writer AS w
CROSS JOIN overlap AS o ON (o.analysis_id, o.written_id) = (w.analysis_id, w.region_id)
CROSS JOIN nesting AS n ON (n.analysis_id, n.block_id) = (w.analysis_id, w.block_id)
WHERE (o.need <> 'shape' OR w.effect = 'take') AND w.position > o.since;
