-- operand-overlap: the writer damages what it still has to read itself. That is the written operand
-- if the kernel reads it at other positions, as Conv does, or another operand that shares elements
-- with it out of step. After a take, no other operand finds the buffer at all.
CREATE VIEW hazard_operand_overlap AS
SELECT w.analysis_id, 'operand-overlap' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       coalesce(s.tensor_id, w.tensor_id) AS victim_id, w.position AS reader_position,
       w.certain AND (w.reads_elsewhere OR s.certain) AS certain
FROM writer AS w
LEFT JOIN shared_operand AS s ON (s.analysis_id, s.writer_id) = (w.analysis_id, w.writer_id)
    AND s.slot = (
        SELECT other.slot FROM shared_operand AS other
        WHERE (other.analysis_id, other.writer_id) = (w.analysis_id, w.writer_id)
          AND (w.effect = 'take' OR other.need = 'data' AND NOT other.in_step)
        ORDER BY other.certain DESC, other.slot LIMIT 1)
WHERE w.reads_elsewhere OR s.slot IS NOT NULL;
