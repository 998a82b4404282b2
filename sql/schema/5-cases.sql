-- Reference cases, and the results of verifying against them.

-- One row for each time that a case was recorded. It names its version by number and digest, not
-- by key, because the version's family and later ones are still held to it once that is removed.
CREATE TABLE recording (
    id              INTEGER PRIMARY KEY,
    model_id        INTEGER NOT NULL REFERENCES model ON DELETE CASCADE,
    name            TEXT NOT NULL,
    family          INTEGER NOT NULL,
    version         INTEGER NOT NULL,
    version_digest  TEXT NOT NULL,
    producer        TEXT NOT NULL,
    numerics        INTEGER,  -- the engine's numerics version; NULL for another producer
    rtol            REAL CHECK (rtol >= 0),  -- NULL for each type's default
    atol            REAL CHECK (atol >= 0),
    tolerance_dtype TEXT,     -- if set, rtol and atol are for this type alone
    digest          TEXT NOT NULL,
    recorded_at     TEXT NOT NULL
) STRICT;

CREATE INDEX recording_by_case ON recording (model_id, name, family, recorded_at);

-- One row for each further thing that is true of a recording. Release 0.1.0 has none of these.
--   key        subject             value
--   tolerance  ''                  'measured'
--   precision  ''                  a type's name
--   rtol, atol an output's name    that output's own bound
--   sample     its number, from 0  the name of its file, or ''
--   state      an output's name    the input that it becomes at the next sample
--   stepped    ''                  1: state inside the model carries over from sample to sample
--   signature  ''                  the entry point that was run, unless that is the first
--   removed    ''                  1: see the view live_recording
CREATE TABLE recording_setting (
    recording_id INTEGER NOT NULL REFERENCES recording ON DELETE CASCADE,
    key          TEXT NOT NULL CHECK (key IN ('tolerance', 'precision', 'rtol', 'atol', 'sample',
                                              'state', 'stepped', 'signature', 'removed')),
    subject      ANY NOT NULL,
    value        ANY NOT NULL,
    PRIMARY KEY (recording_id, key, subject)
) STRICT, WITHOUT ROWID;

-- One row for each array of a recording (item 0), and for each item of a sequence (from 1). The
-- positions of sample n start at n * 2^32.
CREATE TABLE recorded_array (
    recording_id INTEGER NOT NULL REFERENCES recording ON DELETE CASCADE,
    part         TEXT NOT NULL CHECK (part IN ('input', 'output', 'layer')),
    position     INTEGER NOT NULL,
    item         INTEGER NOT NULL,
    name         TEXT NOT NULL,
    kind         INTEGER NOT NULL CHECK (kind IN (0, 1, 2)),  -- mr_array_kind
    dtype        TEXT NOT NULL,
    shape        TEXT,  -- JSON
    content_id   INTEGER REFERENCES content,
    PRIMARY KEY (recording_id, part, position, item),
    CHECK ((kind = 0) = (content_id IS NOT NULL AND shape IS NOT NULL))
) STRICT, WITHOUT ROWID;

CREATE INDEX recorded_array_by_content ON recorded_array (content_id);

-- One row for each time that a version was verified against a recording.
CREATE TABLE result (
    id           INTEGER PRIMARY KEY,
    version_id   INTEGER NOT NULL REFERENCES version ON DELETE CASCADE,
    recording_id INTEGER NOT NULL REFERENCES recording ON DELETE CASCADE,
    runner       TEXT NOT NULL,
    passed       INTEGER NOT NULL CHECK (passed IN (0, 1)),
    max_error    REAL,  -- NULL if no values could be compared
    verified_at  TEXT NOT NULL,
    override     TEXT,  -- the options that replaced the case's tolerance, if any did
    verdict      TEXT,
    noise_ratio  REAL,
    wrong_sample INTEGER,  -- the first sample or step that failed, from 0, if there are several
    culprit      TEXT,
    details      TEXT,  -- of a runner's latest result, if it failed: JSON, which a report shows
    doubtful     INTEGER NOT NULL DEFAULT 0  -- a pass that means little, as the noise is so large
) STRICT;

CREATE INDEX result_by_version ON result (version_id);
CREATE INDEX result_by_recording ON result (recording_id);
