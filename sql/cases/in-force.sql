-- What family ?2 of model ?1 is held to: each case's newest recording from that family, else from
-- the nearest earlier one. ?3 picks one case.
SELECT id, name, version, producer, numerics, rtol, atol, tolerance_dtype,
       (SELECT count(*) FROM recorded_array
        WHERE recording_id = id AND part = 'layer' AND item = 0),
       digest
FROM (SELECT *, row_number() OVER (PARTITION BY name
                                   ORDER BY family DESC, recorded_at DESC, id DESC) AS age
      FROM recording
      WHERE model_id = ?1 AND family <= ?2 AND (?3 IS NULL OR name = ?3))
WHERE age = 1
ORDER BY name
