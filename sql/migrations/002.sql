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

CREATE TABLE recording_setting (
    recording_id INTEGER NOT NULL REFERENCES recording ON DELETE CASCADE,
    key          TEXT NOT NULL CHECK (key IN ('tolerance', 'precision', 'rtol', 'atol', 'sample',
                                              'state', 'stepped', 'signature', 'removed')),
    subject      ANY NOT NULL,
    value        ANY NOT NULL,
    PRIMARY KEY (recording_id, key, subject)
) STRICT, WITHOUT ROWID;

ALTER TABLE result ADD COLUMN override TEXT;
ALTER TABLE result ADD COLUMN verdict TEXT;
ALTER TABLE result ADD COLUMN noise_ratio REAL;
ALTER TABLE result ADD COLUMN wrong_sample INTEGER;
ALTER TABLE result ADD COLUMN culprit TEXT;
ALTER TABLE result ADD COLUMN details TEXT;
ALTER TABLE result ADD COLUMN doubtful INTEGER NOT NULL DEFAULT 0;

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

CREATE TABLE version_event (
    name       TEXT NOT NULL,
    number     INTEGER NOT NULL,
    place      TEXT NOT NULL,
    follows    TEXT NOT NULL,
    started_at TEXT NOT NULL,
    held       INTEGER NOT NULL CHECK (held IN (0, 1)),
    guessed    INTEGER NOT NULL CHECK (guessed IN (0, 1)),
    PRIMARY KEY (name, number, place, follows)
) STRICT, WITHOUT ROWID;

-- Each version follows the one before it, and starts a generation if that is of another family.
WITH line AS (
    SELECT name, number, family, digest, created_at,
           family IS NOT lag(family) OVER (PARTITION BY name ORDER BY number) AS starts
    FROM version JOIN model ON model.id = model_id
), counted AS (
    SELECT *, max(number * starts) OVER (PARTITION BY name ORDER BY number) AS generation FROM line
), placed AS (
    SELECT c.name, c.number, min(created_at) OVER (PARTITION BY c.name, generation) AS started_at,
           format('%012d.%.12s.%012d.%.12s', generation, coalesce(root.digest, c.digest),
                  c.number - generation, c.digest) AS place
    FROM counted AS c
    LEFT JOIN (SELECT name, number, digest FROM line
               UNION ALL SELECT name, number, digest FROM removed_version) AS root
        ON (root.name, root.number) = (c.name, c.family)
)
INSERT INTO version_event
SELECT name, number, place, lag(place, 1, '') OVER (PARTITION BY name ORDER BY number), started_at,
       1, 1
FROM placed;
