-- Keeps a verdict, unless its version or recording was removed while it was being reached.
INSERT INTO result (version_id, recording_id, runner, passed, max_error, verified_at, override,
                    verdict, noise_ratio, wrong_sample, culprit, details, doubtful)
SELECT version.id, recording.id, ?3, ?4, ?5, strftime('%Y-%m-%dT%H:%M:%fZ', 'now'), ?6, ?7, ?8, ?9,
       ?10, ?11, ?12
FROM version, recording
WHERE version.id = ?1 AND recording.id = ?2
