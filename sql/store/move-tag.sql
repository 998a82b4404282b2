-- Moves tag ?2 of model ?1 from version ?3 (0 for none) to version ?4 (NULL for none) of digest ?5.
DELETE FROM tag WHERE model_id = ?1 AND name = ?2;
INSERT INTO tag SELECT ?1, ?2, ?4 WHERE ?4 IS NOT NULL;

-- Times order the moves between stores, so they increase even if the clock stands or goes back.
INSERT INTO tag_move (model_id, name, from_number, to_number, to_digest, moved_at)
SELECT ?1, ?2, nullif(?3, 0), ?4, ?5,
       max(strftime('%Y-%m-%dT%H:%M:%fZ', 'now'),
           coalesce(strftime('%Y-%m-%dT%H:%M:%fZ', max(moved_at), '+0.001 seconds'), ''))
FROM tag_move
WHERE model_id = ?1 AND name = ?2;
