-- One row for each node, those in the bodies of If, Loop and Scan included.
CREATE VIEW nodes AS
SELECT m.name AS model, v.number AS version, v.latest, n.position, n.name, n.op, n.domain, n.opset,
       n.added,
       (SELECT b.owner FROM block AS b WHERE b.version_id = v.id AND b.id = n.block_id) AS inside
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
CROSS JOIN node AS n ON n.version_id = v.id;
