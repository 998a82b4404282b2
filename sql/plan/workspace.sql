-- A memory plan, as C hands it to lifetimes.sql in a scratch store.

-- One row for each tensor in the arena, which has the bytes from `low` up to but excluding `high`.
-- Tensors of one group share bytes as the target means them to, so the hazard rules answer for them.
CREATE TEMP TABLE planned (
    tensor_id INTEGER PRIMARY KEY,
    low       INTEGER NOT NULL,
    high      INTEGER NOT NULL,
    group_id  INTEGER NOT NULL,
    shows     INTEGER NOT NULL,  -- the tensor that it is a view of, through any chain; else itself
    replaces  INTEGER            -- the group that its node may write over, if it is their last use
) STRICT;

-- One row for each operand of which its node only makes views.
CREATE TEMP TABLE viewed (
    position INTEGER PRIMARY KEY,
    slot     INTEGER NOT NULL
) STRICT;

-- One row for each node of the main block that a later one may overtake, and the last that may.
CREATE TEMP TABLE overtaken (
    position INTEGER PRIMARY KEY,
    until    INTEGER NOT NULL
) STRICT;
