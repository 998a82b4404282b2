-- What family ?2 of model ?1 is held to: each case's newest recording from that family, else from
-- the nearest earlier one. ?3 picks one case. Families are in the order that all stores share.
WITH ranked_family (family, rank) AS MATERIALIZED (
    SELECT family, coalesce((SELECT max(rank) FROM ranked_event JOIN model USING (name)
                             WHERE id = ?1 AND number = family AND step = 0), format('%012d', family))
    FROM (SELECT family FROM recording WHERE model_id = ?1 UNION SELECT ?2)
)
SELECT id, name, version, producer, numerics, rtol, atol, tolerance_dtype,
       (SELECT count(*) FROM recorded_array
        WHERE recording_id = id AND part = 'layer' AND item = 0),
       digest
FROM (SELECT *, row_number() OVER (PARTITION BY name
                                   ORDER BY family = ?2 DESC, rank DESC, recorded_at DESC, id DESC) AS age
      FROM live_recording JOIN ranked_family USING (family)
      WHERE model_id = ?1 AND (?3 IS NULL OR name = ?3)
        AND rank <= (SELECT rank FROM ranked_family WHERE family = ?2))
WHERE age = 1
ORDER BY name
