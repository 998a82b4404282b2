-- Merges a remote's events into those of the model named ?1. ?2 is a JSON list of them, each
-- [number here, place, follows, started_at, guessed, whether the remote has its version].

-- What was guessed from this store's numbers gives way to what all stores can know.
DELETE FROM version_event
WHERE name = ?1 AND guessed
  AND (number = 0 OR number IN (SELECT value ->> 0 FROM json_each(?2) WHERE value ->> 5));

INSERT INTO version_event
SELECT ?1, value ->> 0, value ->> 1, value ->> 2, value ->> 3,
       value ->> 0 IN (SELECT version FROM versions WHERE model = ?1), value ->> 4
FROM json_each(?2) WHERE true
ON CONFLICT DO UPDATE SET started_at = min(started_at, excluded.started_at),
                          held = held OR excluded.held, guessed = guessed AND excluded.guessed;

UPDATE version_event SET started_at = first.time
FROM (SELECT line, min(started_at) AS time FROM ranked_event WHERE name = ?1 GROUP BY line) AS first
WHERE name = ?1 AND substr(place, 1, 25) = first.line AND started_at <> first.time;
