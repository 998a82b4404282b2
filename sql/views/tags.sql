-- One row for each tag.
CREATE VIEW tags AS
SELECT m.name AS model, t.name AS tag, t.number AS version
FROM model AS m
JOIN tag AS t ON t.model_id = m.id;
