-- A memory plan, as C hands it to lifetimes.sql in a scratch store.

-- One row for each tensor and each place that it may have; the result of a branch has several.
-- Tensors of one group share bytes as they are meant to.
CREATE TEMP TABLE planned (
    id            INTEGER PRIMARY KEY,
    tensor_id     INTEGER NOT NULL,
    arena         INTEGER NOT NULL,
    offset        INTEGER NOT NULL,
    size          INTEGER NOT NULL,
    storage_id    INTEGER NOT NULL,  -- the tensor that was given these bytes
    group_id      INTEGER NOT NULL,
    shows         INTEGER NOT NULL,  -- the tensor that it is a view of, through any chain, or itself
    block_id      INTEGER NOT NULL,  -- it has this place only if that block runs
    replaces      INTEGER,           -- the group that its node may write over at their last use
    over_operands INTEGER NOT NULL,  -- its node may write over any of its operands
    given         INTEGER NOT NULL,  -- what it shows is there before the run
    kept          INTEGER NOT NULL,  -- it is needed after the run
    high          INTEGER AS (offset + size)
) STRICT;

CREATE INDEX temp.planned_by_tensor ON planned (tensor_id);

-- One row for each operand whose data its node does not read: it needs only the shape, as the
-- operator's descriptor says, or only makes views of it.
CREATE TEMP TABLE unread (
    position INTEGER NOT NULL,
    slot     INTEGER NOT NULL,
    PRIMARY KEY (position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each result and each operand whose exact bytes it may have.
CREATE TEMP TABLE in_place (
    tensor_id  INTEGER NOT NULL,
    operand_id INTEGER NOT NULL,
    PRIMARY KEY (tensor_id, operand_id) ON CONFLICT IGNORE
) STRICT, WITHOUT ROWID;

-- One row for each node of the main block that a later one may overtake, and the last that may.
CREATE TEMP TABLE overtaken (
    position INTEGER PRIMARY KEY,
    until    INTEGER NOT NULL
) STRICT;

-- One row for each branch and each body of a loop, if the plan covers those.
CREATE TEMP TABLE body (
    id           INTEGER PRIMARY KEY,
    first        INTEGER NOT NULL,  -- the position of its owner
    last         INTEGER NOT NULL,
    condition_id INTEGER,           -- NULL for a loop
    runs_if      INTEGER            -- the value that the condition must have
) STRICT;
