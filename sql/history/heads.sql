-- The versions of the model named ?1, here or on a remote, that no other came after: the latest
-- first, and more only if the history has forked. Each has the start of its digest, and its number
-- if it is here. ?2 is as in pull.sql.
WITH RECURSIVE theirs (number, place, follows, started_at, present) AS MATERIALIZED (
    SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 5 FROM json_each(?2)
), here AS MATERIALIZED (
    SELECT version FROM versions WHERE model = ?1
), event AS MATERIALIZED (
    SELECT * FROM theirs
    UNION ALL
    SELECT number, place, follows, started_at, number IN here FROM version_event
    WHERE name = ?1 AND NOT (guessed AND number IN (SELECT number FROM theirs WHERE present))
), followed (place) AS (
    SELECT follows FROM event WHERE present
    UNION SELECT event.follows FROM followed JOIN event USING (place)
), ranked AS (
    SELECT *, substr(place, 1, 12) || min(started_at) OVER (PARTITION BY substr(place, 1, 25))
              || place AS rank
    FROM event
), top AS MATERIALIZED (
    SELECT substr(place, 40) AS digest, place, max(rank) AS rank FROM ranked WHERE present GROUP BY 1
)
SELECT digest, (SELECT max(number) FROM event WHERE place = top.place AND number IN here)
FROM top
WHERE place NOT IN followed OR rank = (SELECT max(rank) FROM top)
ORDER BY rank DESC
