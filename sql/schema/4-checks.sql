-- What must outlive the cache in sql/cache/.

-- One row for each name given to a target by `target add`.
CREATE TABLE added_target (
    name      TEXT PRIMARY KEY,
    target_id INTEGER NOT NULL REFERENCES target
) STRICT, WITHOUT ROWID;

-- One row for each version and target that it has been checked under, in order of time. These are
-- the analyses that an emptied cache is filled with.
CREATE TABLE checked_target (
    id         INTEGER PRIMARY KEY,
    version_id INTEGER NOT NULL REFERENCES version ON DELETE CASCADE,
    target_id  INTEGER NOT NULL REFERENCES target,
    UNIQUE (version_id, target_id)
) STRICT;

-- One row for each table and view of the cache, so that another release can drop them all and
-- spare those that people have added.
CREATE TABLE cache_entry (
    name TEXT PRIMARY KEY,
    type TEXT NOT NULL CHECK (type IN ('table', 'view'))
) STRICT, WITHOUT ROWID;
