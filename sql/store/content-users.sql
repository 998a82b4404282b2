-- One row for each version that needs content ?1, and for each case: its label, and what for.
WITH weight (version_id, what) AS (
    SELECT version_id, format('weight ''%s''', name) FROM tensor WHERE content_id = ?1
    UNION ALL
    SELECT version_id, format('attribute ''%s'' of the node at step %d', name, position)
    FROM attribute WHERE content_id = ?1
), need (version_id, what) AS (
    SELECT version_id, min(what) FROM weight GROUP BY version_id
    UNION ALL
    SELECT id, 'a part of the imported files' FROM version
    WHERE source_id IN (SELECT source_id FROM piece WHERE content_id = ?1)
      AND id NOT IN (SELECT version_id FROM weight)
)
SELECT m.name || ':' || v.number, n.what
FROM need AS n
JOIN version AS v ON v.id = n.version_id
JOIN model AS m ON m.id = v.model_id
UNION
SELECT m.name || ':' || r.version, format('%s ''%s'' of case ''%s''', a.part, a.name, r.name)
FROM recorded_array AS a
JOIN recording AS r ON r.id = a.recording_id
JOIN model AS m ON m.id = r.model_id
WHERE a.content_id = ?1;
