-- The tables through which C and the rewrites talk, in a scratch store. A rewrite reads version ?1
-- and fills the empty version ?2: it says where nodes and tensors go, and clone.sql moves them.

-- One row for each operand that gets a copy, with a name for it that nothing else has.
CREATE TEMP TABLE copy_site (
    position   INTEGER NOT NULL,
    slot       INTEGER NOT NULL,
    name       TEXT NOT NULL,
    broadcasts TEXT CHECK (broadcasts = 'to shape' OR broadcasts = 'like operands'),
    PRIMARY KEY (position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each node to remove. Its result is equal to its first operand.
CREATE TEMP TABLE removal (
    position INTEGER PRIMARY KEY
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
