-- constant-overwritten: the writer damages a weight, so that the next run is wrong.
CREATE VIEW hazard_constant_overwritten AS
SELECT w.analysis_id, 'constant-overwritten' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       w.root_id AS victim_id, NULL AS reader_position, w.certain
FROM writer AS w
WHERE w.root_role = 'constant' AND w.region_id IS NOT NULL;
