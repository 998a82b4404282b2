-- One row for each model, about its latest version.
SELECT m.name AS model, v.number AS latest,
       (SELECT count(*) FROM version WHERE model_id = m.id) AS versions,
       (SELECT count(*) FROM node WHERE version_id = v.id) AS nodes,
       (SELECT CAST(total(bytes) AS INTEGER) FROM tensor
        WHERE version_id = v.id AND role = 'constant') AS weight_bytes,
       t.name AS target,
       iif(EXISTS (SELECT 1 FROM analysis WHERE (version_id, target_id) = (v.id, t.id)),
           (SELECT count(*) FROM hazards AS h WHERE h.model = m.name AND h.version = v.number),
           'not checked')
           AS hazards,
       (SELECT count(*) FROM unchecked AS u
        WHERE u.model = m.name AND u.version = v.number AND own_target) AS unchecked,
       (SELECT count(DISTINCT name) FROM live_recording WHERE model_id = m.id) AS cases,
       v.created_at
FROM model AS m
JOIN version AS v ON v.model_id = m.id AND v.latest
JOIN target AS t ON t.id = v.target_id
ORDER BY m.name;
