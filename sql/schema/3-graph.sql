-- The graph of each version, as in engine/graph/graph.h. Every key starts with the version, so that one
-- version's rows lie together and a query for it does not slow down as the store grows.

-- One row for the main graph (id 0) and for each body of an If, Loop or Scan.
CREATE TABLE block (
    version_id  INTEGER NOT NULL REFERENCES version ON DELETE CASCADE,
    id          INTEGER NOT NULL,
    name        TEXT NOT NULL,
    owner       INTEGER,  -- the position of the node whose body it is
    span_offset INTEGER NOT NULL DEFAULT 0,
    span_size   INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (version_id, id),
    CHECK ((id = 0) = (owner IS NULL))
) STRICT, WITHOUT ROWID;

-- One row for each node. Positions count through bodies: those of a node's bodies run from its
-- own, exclusive, to last_position.
CREATE TABLE node (
    version_id    INTEGER NOT NULL,
    position      INTEGER NOT NULL,
    last_position INTEGER NOT NULL CHECK (last_position >= position),
    block_id      INTEGER NOT NULL,
    name          TEXT NOT NULL,
    op            TEXT NOT NULL,
    domain        TEXT NOT NULL,
    opset         INTEGER NOT NULL,
    input_count   INTEGER NOT NULL,  -- omitted operands and results count, but have no rows
    output_count  INTEGER NOT NULL,
    added         INTEGER NOT NULL CHECK (added IN (0, 1)),
    span_offset   INTEGER NOT NULL DEFAULT 0,
    span_size     INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (version_id, position),
    FOREIGN KEY (version_id, block_id) REFERENCES block ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE INDEX node_by_name ON node (version_id, name);

-- One row for each tensor. In a shape, a size is a number, a named dimension is its name and any
-- other is null; the shape itself is NULL if the rank is unknown. A type is JSON such as
-- {"dtype": "float32", "shape": [1, "N"]}, with "kind" and "optional" unless it is a plain array.
CREATE TABLE tensor (
    version_id  INTEGER NOT NULL,
    id          INTEGER NOT NULL,
    block_id    INTEGER NOT NULL,
    name        TEXT NOT NULL,
    -- Not IN, for which SQLite would build a table on every insert.
    role        TEXT NOT NULL CHECK (role = 'result' OR role = 'input' OR role = 'constant'),
    producer    INTEGER,  -- a node's position
    slot        INTEGER,  -- which result of that node, or which input of the block
    dtype       TEXT,     -- as inferred; NULL if unknown
    shape       TEXT,     -- JSON
    bytes       INTEGER,
    declared    TEXT,     -- the type that the file declares
    content_id  INTEGER REFERENCES content,
    replaceable INTEGER NOT NULL DEFAULT 0 CHECK (replaceable IN (0, 1)),
    origin      INTEGER NOT NULL,  -- 0 in a scratch store for a tensor that is new
    span_offset INTEGER NOT NULL DEFAULT 0,
    span_size   INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (version_id, id),
    FOREIGN KEY (version_id, block_id) REFERENCES block ON DELETE CASCADE,
    FOREIGN KEY (version_id, producer) REFERENCES node,
    CHECK ((role = 'constant') = (content_id IS NOT NULL))
) STRICT, WITHOUT ROWID;

CREATE INDEX tensor_by_producer ON tensor (version_id, producer, slot);
CREATE INDEX tensor_by_name ON tensor (version_id, name);
CREATE INDEX tensor_by_content ON tensor (content_id) WHERE content_id IS NOT NULL;

-- One row for each input slot of a node that names a tensor.
CREATE TABLE operand (
    version_id INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    slot       INTEGER NOT NULL,
    tensor_id  INTEGER NOT NULL,
    PRIMARY KEY (version_id, position, slot),
    FOREIGN KEY (version_id, position) REFERENCES node ON DELETE CASCADE,
    FOREIGN KEY (version_id, tensor_id) REFERENCES tensor
) STRICT, WITHOUT ROWID;

CREATE INDEX operand_by_tensor ON operand (version_id, tensor_id, position);

-- One row for each output of the main graph or of a body.
CREATE TABLE block_output (
    version_id INTEGER NOT NULL,
    block_id   INTEGER NOT NULL,
    slot       INTEGER NOT NULL,
    tensor_id  INTEGER NOT NULL,
    PRIMARY KEY (version_id, block_id, slot),
    FOREIGN KEY (version_id, block_id) REFERENCES block ON DELETE CASCADE,
    FOREIGN KEY (version_id, tensor_id) REFERENCES tensor
) STRICT, WITHOUT ROWID;

CREATE INDEX block_output_by_tensor ON block_output (version_id, tensor_id);

-- One row for each attribute of a node. `value` is the readable form: a number, text, or JSON for
-- a list or for the type of an array. Floats and strings also keep their exact bytes, since SQL
-- loses NaNs and JSON cannot hold arbitrary bytes.
CREATE TABLE attribute (
    version_id INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    ordinal    INTEGER NOT NULL,
    name       TEXT NOT NULL,
    type       INTEGER NOT NULL,  -- mr_attr_type
    value      ANY,
    exact      BLOB,
    content_id INTEGER REFERENCES content,
    block_id   INTEGER,
    PRIMARY KEY (version_id, position, ordinal),
    FOREIGN KEY (version_id, position) REFERENCES node ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE INDEX attribute_by_content ON attribute (content_id) WHERE content_id IS NOT NULL;
