-- One row for each version and target that should have an analysis and has none. `reason` says why
-- making it failed, and is NULL if that has not been tried yet.
CREATE VIEW unchecked AS
SELECT m.name AS model, v.number AS version, v.latest, t.name AS target,
       t.id = v.target_id AS own_target,
       (SELECT reason FROM failed_analysis WHERE (version_id, target_id) = (v.id, t.id)) AS reason,
       v.id AS version_id, t.id AS target_id
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
CROSS JOIN target AS t ON t.id IN (SELECT v.target_id UNION ALL
                                   SELECT target_id FROM checked_target WHERE version_id = v.id)
WHERE NOT EXISTS (SELECT 1 FROM analysis WHERE (version_id, target_id) = (v.id, t.id));
