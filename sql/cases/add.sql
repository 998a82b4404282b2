-- Starts a recording of case ?2 on version ?1, or with ?8 on the version of that recording. It is
-- the case's newest even if the clock went back.
INSERT INTO recording (model_id, name, family, version, version_digest, producer, numerics, rtol,
                       atol, tolerance_dtype, digest, recorded_at)
SELECT v.model_id, ?2, v.family, v.number, v.digest, ?3, ?4, ?5, ?6, ?7, '',
       max(strftime('%Y-%m-%dT%H:%M:%fZ', 'now'),
           coalesce((SELECT strftime('%Y-%m-%dT%H:%M:%fZ', max(recorded_at), '+0.001 seconds')
                     FROM recording WHERE model_id = v.model_id AND name = ?2), ''))
FROM (SELECT model_id, family, number, digest FROM version WHERE id = ?1
      UNION ALL
      SELECT model_id, family, version, version_digest FROM recording WHERE id = ?8) AS v
