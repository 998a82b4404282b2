-- Where the tensors of a version live under a target. The hazard rules in sql/hazards/ are plain
-- views over these tables. They are a cache: a store whose definitions differ from these gets them
-- anew and is analysed again, so a change here needs no migration.

-- One row for each version and target that has been analysed. An id is never used again, so that
-- an analysis cannot inherit the rows of a lost one.
CREATE TABLE analysis (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    version_id  INTEGER NOT NULL REFERENCES version ON DELETE CASCADE,
    target_id   INTEGER NOT NULL REFERENCES target,
    made_by     INTEGER NOT NULL,  -- MR_ANALYSIS_VERSION, which must be the cache's
    any_order   INTEGER NOT NULL CHECK (any_order IN (0, 1)),
    owns_inputs INTEGER NOT NULL CHECK (owns_inputs IN (0, 1)),
    UNIQUE (version_id, target_id)
) STRICT;

-- One row for each analysis that could not be made again, so that not every command retries it.
CREATE TABLE failed_analysis (
    version_id INTEGER NOT NULL REFERENCES version ON DELETE CASCADE,
    target_id  INTEGER NOT NULL REFERENCES target,
    reason     TEXT NOT NULL,
    PRIMARY KEY (version_id, target_id)
) STRICT, WITHOUT ROWID;

-- One row for each result for which the target decides something. A fold has one, for result 0.
CREATE TABLE effect (
    analysis_id     INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    position        INTEGER NOT NULL,
    result          INTEGER NOT NULL,
    kind            TEXT NOT NULL,     -- view, overwrite, take, place, pass, fold or none
    slot            INTEGER,           -- NULL if it is about no operand
    rule            INTEGER,           -- counted from 1; NULL for a binding or a fold
    bound_id        INTEGER,           -- the input of the node's block that the result is bound to
    certain         INTEGER NOT NULL,  -- the rule's guard met no unknown
    dropped         INTEGER NOT NULL,
    vouched         INTEGER NOT NULL,
    if_it_fits      INTEGER NOT NULL,  -- sizes are unknown, but too large a result is not put there
    updates_carried INTEGER NOT NULL,  -- a loop keeps this carried value in one buffer
    PRIMARY KEY (analysis_id, position, result)
) STRICT, WITHOUT ROWID;

-- One row for each operand that the runtime copies for its node ('private'), that lives inside its
-- node's result ('placed'), or that should but already has an address ('pinned').
CREATE TABLE operand_effect (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    kind        TEXT NOT NULL CHECK (kind IN ('private', 'placed', 'pinned')),
    position    INTEGER NOT NULL,
    slot        INTEGER NOT NULL,
    tensor_id   INTEGER NOT NULL,
    certain     INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, kind, position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each operand whose maker the runtime merges with the node ('fuse'), and for each
-- constant operand that it rewrites for the node ('repack').
CREATE TABLE optimised_operand (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    effect      TEXT NOT NULL CHECK (effect IN ('fuse', 'repack')),
    position    INTEGER NOT NULL,
    slot        INTEGER NOT NULL,
    tensor_id   INTEGER NOT NULL,
    rule        INTEGER NOT NULL,
    certain     INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, effect, position, slot)
) STRICT, WITHOUT ROWID;

-- One row for each tensor. Tensors with one buffer share memory. Tensors with one root also share
-- contents: they are views of one another, or parts of one copy-free Concat. So the result of an
-- overwrite has its operand's buffer, but is a root of its own.
CREATE TABLE placement (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    tensor_id   INTEGER NOT NULL,
    buffer_id   INTEGER NOT NULL,  -- the tensor for which the memory is allocated
    root_id     INTEGER NOT NULL,
    base_id     INTEGER,  -- one step towards the root; NULL for the root itself
    start       INTEGER,  -- of the first element, in elements from the buffer's; NULL if unknown
    strides     TEXT,     -- JSON, in elements; NULL if row-major without gaps, or unknown
    PRIMARY KEY (analysis_id, tensor_id)
) STRICT, WITHOUT ROWID;

-- One row for each further root that a tensor may have, depending on what a body hands through.
CREATE TABLE other_root (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    tensor_id   INTEGER NOT NULL,
    root_id     INTEGER NOT NULL,
    base_id     INTEGER,
    PRIMARY KEY (analysis_id, tensor_id, root_id)
) STRICT, WITHOUT ROWID;

-- One row for each output of the graph that has elements in common with an input, a weight or an
-- output that is made earlier. Only under "distinct_outputs".
CREATE TABLE shared_output (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    tensor_id   INTEGER NOT NULL,
    position    INTEGER,  -- of the node that makes it, if one does
    result      INTEGER NOT NULL,
    root_id     INTEGER NOT NULL,
    other_id    INTEGER NOT NULL,
    certain     INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, tensor_id)
) STRICT, WITHOUT ROWID;

-- A region is a set of one root's elements, numbered within its analysis. Tensors that cover the
-- same elements have the same region, which keeps the rules linear however many there are.

-- One row for each result that overwrites or takes a tensor, and each root that this may damage.
-- A fact is NULL if it is unknown.
CREATE TABLE writer (
    analysis_id     INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    position        INTEGER NOT NULL,
    writer_id       INTEGER NOT NULL,  -- numbered within its analysis
    result          INTEGER NOT NULL,
    block_id        INTEGER NOT NULL,
    effect          TEXT NOT NULL CHECK (effect IN ('overwrite', 'take')),
    slot            INTEGER,           -- NULL if the tensor is a bound input, and not an operand
    tensor_id       INTEGER NOT NULL,
    root_id         INTEGER NOT NULL,
    root_role       TEXT NOT NULL,     -- result, input, constant, or bound for a bound input
    root_block_id   INTEGER NOT NULL,
    region_id       INTEGER,           -- NULL if the operand is empty or a private copy
    has_room        INTEGER,           -- the result is no larger than the operand
    is_distinct     INTEGER,           -- each element of the operand has an address of its own
    reads_elsewhere INTEGER NOT NULL,  -- the kernel reads the operand at other positions
    certain         INTEGER NOT NULL,  -- the rule, the operand's shape and its layout are known
    PRIMARY KEY (analysis_id, position, writer_id)
) STRICT, WITHOUT ROWID;

-- One row for each other tensor that a writer reads, itself or in a body, and that has elements in
-- common with the written one.
CREATE TABLE shared_operand (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    writer_id   INTEGER NOT NULL,
    slot        INTEGER NOT NULL,
    tensor_id   INTEGER NOT NULL,
    need        TEXT NOT NULL,     -- as in tensor_use
    in_step     INTEGER NOT NULL,  -- each of them is read only for the position it is written for
    certain     INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, writer_id, slot) ON CONFLICT IGNORE
) STRICT, WITHOUT ROWID;

-- One row for each use of a tensor whose root has a writer, with ids in execution order. A use in
-- a body is also a use by the node that owns the body, and so on out to the root's block.
CREATE TABLE tensor_use (
    id          INTEGER PRIMARY KEY,
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    region_id   INTEGER NOT NULL,
    -- 'shape' is a use that reads no data: a shape query, or the making of a view.
    need        TEXT NOT NULL CHECK (need = 'data' OR need = 'shape' OR need = 'output'),
    block_id    INTEGER NOT NULL,
    position    INTEGER,  -- NULL for an output of the block
    tensor_id   INTEGER NOT NULL
) STRICT;

CREATE INDEX tensor_use_by_region ON tensor_use (analysis_id, region_id, need, block_id, position);

-- One row for each written region and used region that have an element in common, or may have.
CREATE TABLE overlap (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    written_id  INTEGER NOT NULL,
    used_id     INTEGER NOT NULL,
    need        TEXT NOT NULL,  -- a row for each need that the used region has
    -- If a body handed the used tensor through, its last position, else -1. Earlier writes had
    -- damaged the body's output already.
    since       INTEGER NOT NULL,
    certain     INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, written_id, used_id, need)
) STRICT, WITHOUT ROWID;

-- One row for each block and each block around it, itself included.
CREATE TABLE nesting (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    block_id    INTEGER NOT NULL,
    outer_id    INTEGER NOT NULL,
    via         INTEGER,           -- the node of the outer block that holds the inner one
    repeats     INTEGER NOT NULL,  -- the outer block is the body of a loop
    PRIMARY KEY (analysis_id, block_id, outer_id)
) STRICT, WITHOUT ROWID;

-- One row for each node and each node of its block whose result it or its bodies use. Only under
-- "order": "any".
CREATE TABLE dependency (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    position    INTEGER NOT NULL,
    needs       INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, position, needs)
) STRICT, WITHOUT ROWID;

-- One row for each node, only under "order": "any". Linking each node to the first that needs it
-- gives a forest. In its depth-first order, the nodes that lead to one run from its `number` to its
-- `last`. Those are most of its ancestors, and take no search to find.
CREATE TABLE dfs_interval (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    position    INTEGER NOT NULL,
    number      INTEGER NOT NULL,
    last        INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, position)
) STRICT, WITHOUT ROWID;

-- One row if the model's file holds a memory plan.
CREATE TABLE embedded_plan (
    analysis_id INTEGER PRIMARY KEY REFERENCES analysis ON DELETE CASCADE,
    name        TEXT NOT NULL
) STRICT;

-- One row for each tensor that this plan misplaces, and each kind of fault. See sql/plan/.
CREATE TABLE plan_fault (
    analysis_id     INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    kind            TEXT NOT NULL,
    tensor_id       INTEGER NOT NULL,
    position        INTEGER,  -- of the node that writes the tensor; NULL for an input or a weight
    victim_id       INTEGER NOT NULL,
    reader_position INTEGER,
    certain         INTEGER NOT NULL,
    explanation     TEXT NOT NULL,
    advice          TEXT,     -- what to change, if no other offset repairs it
    PRIMARY KEY (analysis_id, kind, tensor_id)
) STRICT, WITHOUT ROWID;
