-- What happened to the tags of the model named ?1, newest first.
SELECT t.name AS tag, t.from_number AS "from", t.to_number AS "to", t.moved_at
FROM model AS m
JOIN tag_move AS t ON t.model_id = m.id
WHERE m.name = ?1
ORDER BY t.id DESC;
