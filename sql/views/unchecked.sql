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

-- Each gap with its version. In a remedy, REF becomes the version and NAME its model, quoted for
-- the shell. They are first turned into control characters, which no name holds.
CREATE VIEW named_gap AS
SELECT v.*, g.ordinal, g.kind, g.reason, g.hazards,
       replace(replace(replace(g.remedy, 'NAME', char(1)), 'REF', char(1) || ':' || version),
               char(1), iif(model GLOB '*[^A-Za-z0-9_.-]*',
                            '''' || replace(model, '''', '''\''''') || '''', model)) AS remedy
FROM analysed_version AS v
CROSS JOIN gap AS g USING (analysis_id);

-- One row for each thing that was not checked. `hazards` counts those that are known to lie there,
-- and is NULL if nothing was checked at all.
CREATE VIEW unchecked AS
SELECT model, version, latest, target, own_target, 'analysis' AS kind, reason, NULL AS remedy,
       NULL AS hazards, NULL AS analysis
FROM unanalysed
UNION ALL
SELECT model, version, latest, target, own_target, kind, reason, remedy, hazards, analysis_id
FROM named_gap;
