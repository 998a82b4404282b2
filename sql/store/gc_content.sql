-- Deletes up to ?1 contents that nothing needs. Foreign keys would refuse the deletion of one in
-- use. It names the file's own tables, since it also runs on a store that had no room for its
-- upgrade, where temporary copies stand in for some of them.
DELETE FROM main.content WHERE id IN (
    SELECT id FROM main.content AS c
    WHERE NOT EXISTS (SELECT 1 FROM main.tensor WHERE content_id = c.id)
      AND NOT EXISTS (SELECT 1 FROM main.attribute WHERE content_id = c.id)
      AND NOT EXISTS (SELECT 1 FROM main.piece WHERE content_id = c.id)
      AND NOT EXISTS (SELECT 1 FROM main.recorded_array WHERE content_id = c.id)
    LIMIT ?1);
