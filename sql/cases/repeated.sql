-- The recording just before ?1 in its case and family, if that has the same digest.
SELECT CASE WHEN old.digest = new.digest THEN old.id END
FROM recording AS new
JOIN live_recording AS old USING (model_id, name, family)
WHERE new.id = ?1 AND old.id <> ?1
ORDER BY old.recorded_at DESC, old.id DESC
LIMIT 1
