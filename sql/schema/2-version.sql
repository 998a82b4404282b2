-- Models, their versions and their tags. Times are UTC, in ISO 8601.

-- One row for each name that has a version.
CREATE TABLE model (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE
) STRICT;

-- One row for each version that was removed, so that its number is not used again. It outlives the
-- model.
CREATE TABLE removed_version (
    name   TEXT NOT NULL,
    number INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (name, number)
) STRICT, WITHOUT ROWID;

-- One row for each distinct definition of a target. Several may have one name.
CREATE TABLE target (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,  -- canonical JSON
    UNIQUE (name, definition)
) STRICT;

-- One row for each version. The digest covers the source, graph, target and bindings, and no name,
-- number or row id, so equal versions have equal digests in any store. The parent is a record of
-- history and no reference, since it may be removed.
CREATE TABLE version (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    model_id      INTEGER NOT NULL REFERENCES model ON DELETE CASCADE,
    number        INTEGER NOT NULL CHECK (number > 0),
    latest        INTEGER NOT NULL DEFAULT 0 CHECK (latest IN (0, 1)),
    family        INTEGER NOT NULL,  -- the number of the import or extract that it descends from
    made_by       TEXT NOT NULL CHECK (made_by IN ('import', 'fix', 'optimize', 'extract')),
    format        TEXT NOT NULL,
    source_id     INTEGER REFERENCES source,  -- NULL for a graph that was made in memory
    target_id     INTEGER NOT NULL REFERENCES target,
    bindings      TEXT NOT NULL DEFAULT '{}',  -- JSON: {"dims": {NAME: N}, "shapes": {INPUT: [N]}}
    digest        TEXT NOT NULL DEFAULT '',    -- SHA-256 in hex; empty in a scratch store
    parent_model  TEXT,
    parent_number INTEGER,
    parent_digest TEXT,
    created_at    TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
    UNIQUE (model_id, number)
) STRICT;

-- One row for each tag, where it points now.
CREATE TABLE tag (
    model_id INTEGER NOT NULL,
    name     TEXT NOT NULL,
    number   INTEGER NOT NULL,
    PRIMARY KEY (model_id, name),
    FOREIGN KEY (model_id, number) REFERENCES version (model_id, number)
) STRICT, WITHOUT ROWID;

-- One row for each time that a tag was set (no `from_number`), moved or deleted (no `to_number`).
CREATE TABLE tag_move (
    id          INTEGER PRIMARY KEY,
    model_id    INTEGER NOT NULL REFERENCES model ON DELETE CASCADE,
    name        TEXT NOT NULL,
    from_number INTEGER,
    to_number   INTEGER,
    to_digest   TEXT,
    moved_at    TEXT NOT NULL  -- to the millisecond, and later than the tag's move before
) STRICT;

-- One row for each time that a version became the latest in some store, and each event that it came
-- after there. Stores exchange these rows, and derive one order from them (repo/history.h). They
-- outlive their versions.
CREATE TABLE version_event (
    name       TEXT NOT NULL,     -- of the model
    number     INTEGER NOT NULL,  -- of the version here, or 0 if it has none
    place      TEXT NOT NULL,     -- GENERATION.FAMILY.STEP.DIGEST, each of 12 digits
    follows    TEXT NOT NULL,     -- another event's place, or ''
    started_at TEXT NOT NULL,     -- the earliest time known for its GENERATION.FAMILY
    held       INTEGER NOT NULL CHECK (held IN (0, 1)),     -- the version is here, or once was
    guessed    INTEGER NOT NULL CHECK (guessed IN (0, 1)),  -- from numbers: 0.1.0 kept no events
    PRIMARY KEY (name, number, place, follows)
) STRICT, WITHOUT ROWID;
