-- Format 1 to 2. For a read-only store this runs on temporary copies of the tables, so it names no
-- schema, starts each CREATE on a new line, and leaves the tables of content and graphs alone.

CREATE TABLE checked_target (
    id         INTEGER PRIMARY KEY,
    version_id INTEGER NOT NULL REFERENCES version ON DELETE CASCADE,
    target_id  INTEGER NOT NULL REFERENCES target,
    UNIQUE (version_id, target_id)
) STRICT;

INSERT INTO checked_target
SELECT id, version_id, target_id FROM analysis
WHERE version_id IN (SELECT id FROM version) AND target_id IN (SELECT id FROM target);

CREATE TABLE cache_entry (
    name TEXT PRIMARY KEY,
    type TEXT NOT NULL CHECK (type IN ('table', 'view'))
) STRICT, WITHOUT ROWID;

INSERT INTO cache_entry
SELECT name, type FROM sqlite_schema WHERE type IN ('table', 'view') AND name IN (
    'analysis', 'effect', 'operand_effect', 'placement', 'writer', 'shared_operand', 'tensor_use',
    'overlap', 'nesting', 'dependency', 'descent', 'analysed_version', 'hazard', 'named_hazard',
    'hazard_constant_overwritten', 'hazard_does_not_fit', 'exposure', 'hazard_input_overwritten',
    'hazard_operand_overlap', 'hazard_output_overwritten', 'hazard_placement_conflict',
    'hazard_race', 'hazard_self_overlap', 'hazard_stale_read', 'attributes', 'cases', 'edges',
    'hazards', 'hazards_by_target', 'nodes', 'notes', 'results', 'tags', 'tensors', 'versions');
