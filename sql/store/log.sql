-- The versions of the model named ?1, newest first, with ?2 digits of each digest.
SELECT v.version, substr(v.digest, 1, ?2) AS digest, v.made_by,
       coalesce(v.parent, v.extracted_from) AS parent, v.target, v.created_at,
       (SELECT group_concat(tag, ', ') FROM tags AS t
        WHERE t.model = v.model AND t.version = v.version) AS tags
FROM versions AS v
WHERE v.model = ?1
ORDER BY (SELECT max(rank) FROM ranked_event AS e WHERE (e.name, e.number) = (?1, v.version)) DESC,
         v.version DESC;
