-- self-overlap: the writer's operand is a view in which several elements share one address.
CREATE VIEW hazard_self_overlap AS
SELECT w.analysis_id, 'self-overlap' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       w.tensor_id AS victim_id, NULL AS reader_position,
       w.certain AND w.is_distinct IS NOT NULL AS certain
FROM writer AS w
WHERE w.is_distinct IS NOT 1;
