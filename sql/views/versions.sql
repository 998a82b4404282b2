-- One row for each version of each model.
CREATE VIEW versions AS
SELECT m.name AS model, v.number AS version, v.latest, v.digest,
       iif(v.made_by <> 'extract', v.parent_number, NULL) AS parent,
       v.format, t.name AS target, v.created_at, v.made_by, v.family, v.bindings,
       iif(v.made_by = 'extract', v.parent_model || ':' || v.parent_number, NULL) AS extracted_from
FROM model AS m
JOIN version AS v ON v.model_id = m.id
JOIN target AS t ON t.id = v.target_id;
