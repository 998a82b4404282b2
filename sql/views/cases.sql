-- One row for each recording of a case, earlier ones included.
CREATE VIEW cases AS
SELECT m.name AS model, r.name, r.version, r.producer, r.recorded_at, r.family, r.numerics,
       r.rtol, r.atol,
       (SELECT count(*) FROM recorded_array AS a
        WHERE a.recording_id = r.id AND a.part = 'layer' AND a.item = 0) AS layers,
       r.digest,
       coalesce((SELECT value FROM recording_setting WHERE (recording_id, key) = (r.id, 'tolerance')),
                'fixed') AS tolerance,
       (SELECT value FROM recording_setting WHERE (recording_id, key) = (r.id, 'precision'))
           AS precision,
       (SELECT nullif(json_group_array(json_object('output', subject, key, value)), '[]')
        FROM recording_setting WHERE recording_id = r.id AND key IN ('rtol', 'atol'))
           AS output_tolerances,
       (SELECT max(1, count(*)) FROM recording_setting WHERE (recording_id, key) = (r.id, 'sample'))
           AS samples,
       (SELECT nullif(json_group_object(subject, value), '{}')
        FROM recording_setting WHERE (recording_id, key) = (r.id, 'state')) AS state,
       EXISTS (SELECT 1 FROM recording_setting WHERE (recording_id, key) = (r.id, 'stepped'))
           AS stepped,
       (SELECT value FROM recording_setting WHERE (recording_id, key) = (r.id, 'signature'))
           AS signature
FROM live_recording AS r
JOIN model AS m ON m.id = r.model_id;
