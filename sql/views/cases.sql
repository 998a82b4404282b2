-- One row for each recording of a case, earlier ones included.
CREATE VIEW cases AS
SELECT m.name AS model, r.name, r.version, r.producer, r.recorded_at, r.family, r.numerics,
       r.rtol, r.atol,
       (SELECT count(*) FROM recorded_array AS a
        WHERE a.recording_id = r.id AND a.part = 'layer' AND a.item = 0) AS layers,
       r.digest
FROM recording AS r
JOIN model AS m ON m.id = r.model_id;
