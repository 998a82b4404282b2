-- One row for each event, with the parts of its place. `rank` sorts a model's events: by
-- generation, then by when that began, and only then by digests and steps.
CREATE VIEW ranked_event AS
SELECT *, substr(place, 1, 25) AS line, CAST(substr(place, 1, 12) AS INTEGER) AS generation,
       CAST(substr(place, 27, 12) AS INTEGER) AS step,
       substr(place, 1, 12) || started_at || place AS rank
FROM version_event;

-- One row for each version. Of a model's versions, the one with the highest rank is the latest.
CREATE VIEW ranked_version AS
SELECT v.*, (SELECT max(rank) FROM ranked_event AS e
             WHERE (e.name, e.number) = (m.name, v.number)) AS rank
FROM version AS v JOIN model AS m ON m.id = v.model_id;
