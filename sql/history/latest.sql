-- Marks the latest version of model ?1.
UPDATE version
SET latest = id = (SELECT id FROM ranked_version WHERE model_id = ?1
                   ORDER BY rank DESC, number DESC LIMIT 1)
WHERE model_id = ?1;
