-- One row for each version and target that should have an analysis and has none. `reason` says why
-- making it failed, and is NULL if that has not been tried yet.
CREATE VIEW unanalysed AS
SELECT m.name AS model, v.number AS version, v.latest, t.name AS target,
       t.id = v.target_id AS own_target,
       (SELECT reason FROM failed_analysis WHERE (version_id, target_id) = (v.id, t.id)) AS reason,
       v.id AS version_id, t.id AS target_id
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
CROSS JOIN target AS t ON t.id IN (SELECT v.target_id UNION ALL
                                   SELECT target_id FROM checked_target WHERE version_id = v.id)
WHERE NOT EXISTS (SELECT 1 FROM analysis WHERE (version_id, target_id) = (v.id, t.id));

-- One row for each thing that was not checked. `hazards` counts those that are known to lie there,
-- and is NULL if nothing was checked at all.
CREATE VIEW unchecked AS
SELECT model, version, latest, target, own_target, 'analysis' AS kind, reason, NULL AS hazards,
       NULL AS analysis
FROM unanalysed
UNION ALL
SELECT model, version, latest, target, own_target, g.kind, g.reason, g.hazards, analysis_id
FROM analysed_version
CROSS JOIN gap AS g USING (analysis_id);
