-- Bytes, each stored once and never changed: weights, reference arrays and the rest of model files.

-- One row for each distinct run of bytes. `gc` keeps it while any foreign key names it.
CREATE TABLE content (
    id     INTEGER PRIMARY KEY,
    digest BLOB UNIQUE CHECK (length(digest) = 32),  -- SHA-256; NULL in a scratch store
    size   INTEGER NOT NULL CHECK (size >= 0)
) STRICT;

-- One row for each MiB of a content. The checksum, tested on every read, covers the bytes, the
-- content's digest and the ordinal, so a sound chunk in the wrong place fails it too.
CREATE TABLE chunk (
    id         INTEGER PRIMARY KEY,
    content_id INTEGER NOT NULL REFERENCES content ON DELETE CASCADE,
    ordinal    INTEGER NOT NULL,
    checksum   INTEGER NOT NULL,
    bytes      BLOB NOT NULL,
    UNIQUE (content_id, ordinal)
) STRICT;

-- One row for each distinct set of imported files. The digest covers their paths and pieces.
CREATE TABLE source (
    id     INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE CHECK (length(digest) = 32)
) STRICT;

-- One row for the main file (ordinal 0, with an empty path) and for each file of external data.
CREATE TABLE source_file (
    source_id INTEGER NOT NULL REFERENCES source ON DELETE CASCADE,
    ordinal   INTEGER NOT NULL,
    path      TEXT NOT NULL,
    PRIMARY KEY (source_id, ordinal)
) STRICT, WITHOUT ROWID;

-- A file is its pieces in order. A piece is a content without its first `skip` bytes, which are
-- none unless weights overlap in the file.
CREATE TABLE piece (
    source_id  INTEGER NOT NULL,
    file       INTEGER NOT NULL,
    ordinal    INTEGER NOT NULL,
    content_id INTEGER NOT NULL REFERENCES content,
    skip       INTEGER NOT NULL CHECK (skip >= 0),
    PRIMARY KEY (source_id, file, ordinal),
    FOREIGN KEY (source_id, file) REFERENCES source_file ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE INDEX piece_by_content ON piece (content_id);
