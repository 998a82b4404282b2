-- Part of the cache that analysis.sql describes.

-- One row for each part of the model that the analysis does not cover. See import/common/gap.h.
CREATE TABLE gap (
    analysis_id INTEGER NOT NULL REFERENCES analysis ON DELETE CASCADE,
    ordinal     INTEGER NOT NULL,
    kind        TEXT NOT NULL,
    reason      TEXT NOT NULL,
    remedy      INTEGER NOT NULL,
    hazards     INTEGER NOT NULL,
    PRIMARY KEY (analysis_id, ordinal)
) STRICT, WITHOUT ROWID;
