-- Deletes what no version or case needs, and shortens the file. Foreign keys would refuse the
-- deletion of anything in use.
DELETE FROM source WHERE id NOT IN (SELECT source_id FROM version WHERE source_id IS NOT NULL);

DELETE FROM content AS c
WHERE NOT EXISTS (SELECT 1 FROM tensor WHERE content_id = c.id)
  AND NOT EXISTS (SELECT 1 FROM attribute WHERE content_id = c.id)
  AND NOT EXISTS (SELECT 1 FROM piece WHERE content_id = c.id)
  AND NOT EXISTS (SELECT 1 FROM recorded_array WHERE content_id = c.id);

PRAGMA incremental_vacuum;
