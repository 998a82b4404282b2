-- Starts a recording of case ?2 on version ?1. It is the case's newest even if the clock went back.
INSERT INTO recording (model_id, name, family, version, version_digest, producer, numerics, rtol,
                       atol, tolerance_dtype, digest, recorded_at)
SELECT v.model_id, ?2, v.family, v.number, v.digest, ?3, ?4, ?5, ?6, ?7, '',
       max(strftime('%Y-%m-%dT%H:%M:%fZ', 'now'),
           coalesce((SELECT max(recorded_at) FROM recording
                     WHERE model_id = v.model_id AND name = ?2), ''))
FROM version AS v
WHERE v.id = ?1
