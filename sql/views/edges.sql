-- One row for each input slot of each node. An input or a stored weight has no producer.
CREATE VIEW edges AS
SELECT m.name AS model, v.number AS version, v.latest, t.name AS tensor,
       (SELECT p.name FROM node AS p WHERE p.version_id = v.id AND p.position = t.producer)
           AS producer,
       r.name AS reader, o.slot, t.id AS tensor_id, t.producer AS producer_position,
       o.position AS reader_position
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
JOIN operand AS o ON o.version_id = v.id
JOIN tensor AS t ON t.version_id = v.id AND t.id = o.tensor_id
JOIN node AS r ON r.version_id = v.id AND r.position = o.position;
