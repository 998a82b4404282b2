-- One row for each node of a PyTorch model and each write that it sees through another view. That
-- is how PyTorch is defined, so it is no hazard, but it may be a surprise. A `reader` that
-- modelrepo has added makes an output of the graph.
CREATE VIEW notes AS
SELECT DISTINCT m.name AS model, v.number AS version, v.latest, 'sees-write' AS kind,
       seen.value AS node, reader.name AS reader, reader.position AS reader_position,
       a.name = 'sees' AS certain,
       (SELECT s.value FROM tensor AS t
        JOIN attribute AS s ON (s.version_id, s.position) = (t.version_id, t.producer)
        WHERE t.version_id = v.id AND t.name IN (seen.value, seen.value || '.before')
          AND s.name = 'source') AS source,
       (SELECT s.value FROM attribute AS s
        WHERE (s.version_id, s.position, s.name) = (v.id, a.position, 'source')) AS reader_source
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
CROSS JOIN attribute AS a ON a.version_id = v.id AND a.name IN ('sees', 'may_see')
CROSS JOIN node AS reader ON (reader.version_id, reader.position) = (v.id, a.position)
CROSS JOIN json_each(CASE WHEN json_valid(a.value) THEN a.value END) AS seen
WHERE reader.domain = 'aten';
