-- Adds an event for version ?1 above all that this store has held. With ?2, the version is an old
-- one, chosen to be the latest again. Step 0 is kept for the start of a family.
WITH v AS (
    SELECT m.name, v.number, v.digest, v.number = v.family AND NOT ?2 AS starts_family,
           substr(coalesce(
               (SELECT digest FROM version WHERE (model_id, number) = (m.id, v.family)),
               (SELECT digest FROM removed_version WHERE (name, number) = (m.name, v.family)),
               v.digest), 1, 12) AS family
    FROM version AS v JOIN model AS m ON m.id = v.model_id WHERE v.id = ?1
), event AS MATERIALIZED (
    SELECT * FROM ranked_event WHERE name = (SELECT name FROM v)
), same_line AS (
    SELECT line, started_at, (SELECT max(step) FROM event WHERE line = top.line) + 1 AS step
    FROM (SELECT * FROM event WHERE held ORDER BY rank DESC LIMIT 1) AS top, v
    WHERE substr(line, 14) = v.family AND NOT v.starts_family AND NOT ?2
), generation AS (
    SELECT coalesce(max(generation), 0) AS last
    FROM (SELECT generation FROM event
          -- The cases of a family without an event are ranked by its number.
          UNION ALL SELECT number FROM removed_version
          WHERE name = (SELECT name FROM v) AND number NOT IN (SELECT number FROM event))
), head AS (
    SELECT place FROM event WHERE held EXCEPT SELECT follows FROM event WHERE held
)
INSERT INTO version_event
SELECT v.name, v.number,
       format('%s.%012d.%.12s', coalesce(s.line, format('%012d.%s', last + 1, v.family)),
              coalesce(s.step, NOT v.starts_family), v.digest),
       coalesce(head.place, ''), coalesce(s.started_at, strftime('%Y-%m-%dT%H:%M:%fZ', 'now')), 1, 0
FROM v, generation LEFT JOIN same_line AS s LEFT JOIN head;
