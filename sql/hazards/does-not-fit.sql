-- does-not-fit: the writer's result is larger than the operand whose memory it is given.
CREATE VIEW hazard_does_not_fit AS
SELECT w.analysis_id, 'does-not-fit' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       w.tensor_id AS victim_id, NULL AS reader_position,
       w.certain AND w.has_room IS NOT NULL AS certain
FROM writer AS w
WHERE w.has_room IS NOT 1;
