-- Temporary tables of a scratch store, for the rewrites' arguments. A rewrite reads version ?1
-- and fills the empty version ?2: it says where nodes and tensors go, and clone.sql moves them.

-- One row for each operand that gets a copy, with a name for it that nothing else has.
CREATE TEMP TABLE copy_site (
    position   INTEGER NOT NULL,
    slot       INTEGER NOT NULL,
    name       TEXT NOT NULL,
    broadcasts TEXT CHECK (broadcasts = 'to shape' OR broadcasts = 'like operands'),
    PRIMARY KEY (position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each operand that gets an equal constant of its own.
CREATE TEMP TABLE constant_site (
    position INTEGER NOT NULL,
    slot     INTEGER NOT NULL,
    name     TEXT NOT NULL,
    PRIMARY KEY (position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each such constant that any candidate was given. Its source is a tensor of the first
-- candidate, and those keep their ids.
CREATE TEMP TABLE own_constant (
    name      TEXT PRIMARY KEY ON CONFLICT REPLACE,
    source_id INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One row for each input of a block, or output of the graph, that gets a copy.
CREATE TEMP TABLE boundary_site (
    tensor_id INTEGER PRIMARY KEY,
    is_output INTEGER NOT NULL,
    name      TEXT NOT NULL,
    after     INTEGER NOT NULL  -- the position that the copy follows; -1 for none
) STRICT;

CREATE INDEX temp.boundary_site_by_place ON boundary_site (after);

-- The same with each copy's position, and its number among the new tensors.
CREATE TEMP VIEW boundary_copy AS
SELECT *, after + row_number() OVER in_order AS position, row_number() OVER in_order AS number
FROM boundary_site
WINDOW in_order AS (ORDER BY after, is_output, tensor_id);

-- One row for each node to remove. Its result is equal to its first operand.
CREATE TEMP TABLE removal (
    position INTEGER PRIMARY KEY
) STRICT;

-- One row for each such constant to remove, whose operand goes back to its source.
CREATE TEMP TABLE constant_removal (
    tensor_id INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL
) STRICT;

-- One row for each old node. `new` is the position of the last node that is kept up to there.
CREATE TEMP TABLE node_map (
    old  INTEGER PRIMARY KEY,
    new  INTEGER NOT NULL,
    kept INTEGER NOT NULL
) STRICT;

-- One row for each old tensor that is kept or replaced. A kept one takes its name, declaration and
-- origin from the old tensor `named_after`.
CREATE TEMP TABLE tensor_map (
    old         INTEGER PRIMARY KEY,
    new         INTEGER NOT NULL,
    named_after INTEGER  -- NULL if it is replaced
) STRICT;

-- The rest hold intermediate results. They are made here because a change of schema would make
-- SQLite compile the hazard rules again for every trial.

-- One row for each site, with its place in the new version.
CREATE TEMP TABLE new_copy (
    name        TEXT NOT NULL,
    slot        INTEGER NOT NULL,
    broadcasts  TEXT,
    block_id    INTEGER NOT NULL,
    source_id   INTEGER NOT NULL,
    old_writer  INTEGER NOT NULL,
    writer      INTEGER NOT NULL,
    position    INTEGER NOT NULL,
    result_id   INTEGER NOT NULL,
    input_count INTEGER NOT NULL,
    shaped_like INTEGER NOT NULL
) STRICT;

-- One row for each result of a removed node, with the kept tensor that replaces it.
CREATE TEMP TABLE replaced (
    tensor_id INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL
) STRICT;

CREATE INDEX temp.replaced_by_source ON replaced (source_id);

-- One row for each constant that only removed nodes read.
CREATE TEMP TABLE unused (
    tensor_id INTEGER PRIMARY KEY,
    producer  INTEGER
) STRICT;
