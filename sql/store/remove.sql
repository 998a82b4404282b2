-- Removes version ?1 of model ?2. Its content stays until gc.

INSERT OR REPLACE INTO removed_version
SELECT m.name, v.number, v.digest FROM version AS v JOIN model AS m ON m.id = ?2 WHERE v.id = ?1;

-- Cascades would find these rows too, but would search the nodes once for each block.
DELETE FROM attribute WHERE version_id = ?1;
DELETE FROM operand WHERE version_id = ?1;
DELETE FROM block_output WHERE version_id = ?1;
DELETE FROM tensor WHERE version_id = ?1;
DELETE FROM node WHERE version_id = ?1;
DELETE FROM version WHERE id = ?1;

UPDATE version SET latest = 1
WHERE id = (SELECT id FROM ranked_version WHERE model_id = ?2
            ORDER BY rank DESC, number DESC LIMIT 1);

-- A model goes with its last version, and its cases with it.
DELETE FROM model WHERE id = ?2 AND NOT EXISTS (SELECT 1 FROM version WHERE model_id = ?2);
