-- +goose Up

-- Times are Unix nanoseconds, durations nanoseconds, and owners user ids.
-- JSON columns hold the Go types named beside them, which only ever gain fields.

CREATE TABLE jobs (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    owner   INTEGER NOT NULL,
    name    TEXT    NOT NULL,
    state   TEXT    NOT NULL,
    ended   INTEGER,          -- null until the state is final
    summary TEXT    NOT NULL, -- ledger.Summary
    books   TEXT    NOT NULL  -- ledger.Books
) STRICT;
CREATE INDEX jobs_by_name ON jobs (name);
CREATE INDEX jobs_by_end ON jobs (ended, state);

-- Submitters' environments, each stored once however many jobs use it.
CREATE TABLE contexts (
    id      INTEGER PRIMARY KEY,
    owner   INTEGER NOT NULL,
    digest  BLOB    NOT NULL, -- SHA-256 of context
    context TEXT    NOT NULL, -- job.Context
    UNIQUE (owner, digest)
) STRICT;

-- What of a job does not change as it runs.
CREATE TABLE specs (
    job     INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    token   TEXT UNIQUE,      -- owner:token, by which a repeated submission is known
    context INTEGER NOT NULL REFERENCES contexts,
    spec    TEXT    NOT NULL  -- job.Spec without its context
) STRICT;
CREATE INDEX specs_by_context ON specs (context);

CREATE TABLE allocations (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    job      INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    owner    INTEGER NOT NULL,
    closed   INTEGER NOT NULL,           -- its end has been recorded
    released INTEGER NOT NULL DEFAULT 0, -- and its backend has tidied up
    record   TEXT    NOT NULL            -- ledger.Allocation
) STRICT;
CREATE INDEX allocations_by_job ON allocations (job);
CREATE INDEX allocations_unreleased ON allocations (id) WHERE NOT released;

-- Attempts that have ended. Those still running are in their allocation's record.
CREATE TABLE attempts (
    job         INTEGER NOT NULL,
    task        INTEGER NOT NULL,
    number      INTEGER NOT NULL,
    allocation  INTEGER NOT NULL,
    started     INTEGER NOT NULL,
    ended       INTEGER NOT NULL,
    log_from    INTEGER NOT NULL,
    log_to      INTEGER NOT NULL,
    state       TEXT    NOT NULL,
    cause       TEXT    NOT NULL,
    exit_code   INTEGER,
    message     TEXT    NOT NULL,
    wall        INTEGER NOT NULL,
    cpu         INTEGER NOT NULL,
    peak_memory INTEGER NOT NULL,
    gpu         TEXT,                    -- lease.GPUUsage
    PRIMARY KEY (job, task, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE farm (
    id   INTEGER PRIMARY KEY CHECK (id = 1),
    farm TEXT NOT NULL -- farm.Farm
) STRICT;
