-- Keeps a verdict, unless its version or recording was removed while it was being reached.
INSERT INTO result (version_id, recording_id, runner, passed, max_error, verified_at)
SELECT version.id, recording.id, ?3, ?4, ?5, strftime('%Y-%m-%dT%H:%M:%fZ', 'now')
FROM version, recording
WHERE version.id = ?1 AND recording.id = ?2
