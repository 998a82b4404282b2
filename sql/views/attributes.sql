-- One row for each attribute of each node.
CREATE VIEW attributes AS
SELECT m.name AS model, v.number AS version, v.latest, a.position, a.name, a.value
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
CROSS JOIN attribute AS a ON a.version_id = v.id;
