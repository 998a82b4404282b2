-- The events of the model named ?1 that a remote lacks. ?2 is as in pull.sql.
WITH theirs (number, place, follows, started_at, published) AS MATERIALIZED (
    SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 5 FROM json_each(?2)
), their_start AS MATERIALIZED (
    SELECT substr(place, 1, 25) AS line, min(started_at) AS time FROM theirs GROUP BY 1
)
SELECT number, place, follows, started_at
FROM ranked_event AS e LEFT JOIN their_start USING (line)
WHERE NOT (guessed AND (number = 0 OR number IN (SELECT number FROM theirs WHERE published)))
  AND (started_at < their_start.time
       OR NOT EXISTS (SELECT 1 FROM theirs AS t WHERE (t.place, t.follows) = (e.place, e.follows)
                      AND e.number IN (0, t.number)))
  AND name = ?1
ORDER BY place, follows, number
