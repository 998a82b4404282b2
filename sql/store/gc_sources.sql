-- Deletes up to ?1 sets of files that no version needs. See gc_content.sql.
DELETE FROM main.source WHERE id IN (
    SELECT id FROM main.source
    WHERE id NOT IN (SELECT source_id FROM main.version WHERE source_id IS NOT NULL)
    LIMIT ?1);
