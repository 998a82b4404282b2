-- A recording as packed rows, in the manner of version.sql. ?3 is the number of its version.

SELECT digest, size FROM content
WHERE id IN (SELECT content_id FROM recorded_array WHERE recording_id = ?1)
ORDER BY digest;

SELECT name, version_digest, producer, numerics, rtol, atol, tolerance_dtype, digest, recorded_at
FROM recording WHERE id = ?1;
INSERT INTO recording (model_id, version, family, name, version_digest, producer, numerics, rtol,
                       atol, tolerance_dtype, digest, recorded_at)
VALUES (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
RETURNING id;

SELECT part, position, item, name, kind, dtype, shape, c.digest
FROM recorded_array AS a LEFT JOIN content AS c ON c.id = a.content_id
WHERE recording_id = ?1 ORDER BY part, position, item;
INSERT INTO recorded_array (recording_id, part, position, item, name, kind, dtype, shape, content_id)
VALUES (?1, ?5, ?6, ?7, ?8, ?9, ?10, ?11, (SELECT id FROM content WHERE digest = ?12));

-- If any: a recording without settings is packed as release 0.1.0 packs it.
SELECT key, subject, value FROM recording_setting WHERE recording_id = ?1 ORDER BY key, subject;
-- If any.
INSERT INTO recording_setting (recording_id, key, subject, value) VALUES (?1, ?5, ?6, ?7);
