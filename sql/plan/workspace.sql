-- A memory plan, as C hands it to lifetimes.sql in a scratch store.

-- One row for each tensor in an arena. Tensors of one group share bytes as the target means them
-- to, so the hazard rules answer for them.
CREATE TEMP TABLE planned (
    tensor_id     INTEGER PRIMARY KEY,
    arena         INTEGER NOT NULL,
    offset        INTEGER NOT NULL,
    size          INTEGER NOT NULL,
    group_id      INTEGER NOT NULL,
    shows         INTEGER NOT NULL,  -- the tensor that it is a view of, through any chain, or itself
    replaces      INTEGER,           -- the group that its node may write over at their last use
    over_operands INTEGER NOT NULL,  -- its node may write over any of its operands
    folded        INTEGER NOT NULL,  -- the target makes a weight of it
    high          INTEGER AS (offset + size)
) STRICT;

-- One row for each operand whose data its node does not read: it needs only the shape, as the
-- operator's descriptor says, or only makes views of it.
CREATE TEMP TABLE unread (
    position INTEGER NOT NULL,
    slot     INTEGER NOT NULL,
    PRIMARY KEY (position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each node of the main block that a later one may overtake, and the last that may.
CREATE TEMP TABLE overtaken (
    position INTEGER PRIMARY KEY,
    until    INTEGER NOT NULL
) STRICT;
