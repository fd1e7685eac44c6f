-- +goose Up

-- From this format on, jobs may belong to several people, and an older croft would run them all as itself.

-- A secret's value is sealed with a key that is not in the database. key_id tells which key that was.
CREATE TABLE secrets (
    owner   INTEGER NOT NULL,
    name    TEXT    NOT NULL,
    key_id  TEXT    NOT NULL,
    sealed  BLOB    NOT NULL,
    updated INTEGER NOT NULL,
    PRIMARY KEY (owner, name)
) STRICT;

CREATE TABLE tokens (
    id     TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE, -- SHA-256 of the secret, which is not kept
    record TEXT NOT NULL         -- team.Token
) STRICT;

-- What a search for jobs looks at, so that it need not read their rows.
CREATE INDEX jobs_listed ON jobs (id, state, owner, name);

-- A webhook's URL is a credential. It is whole only here and in pending deliveries.
CREATE TABLE webhooks (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    url TEXT    NOT NULL
) STRICT;

CREATE TABLE deliveries (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    job      INTEGER NOT NULL,
    owner    INTEGER NOT NULL,
    url      TEXT,             -- null once it is no longer pending, as notice is
    notice   TEXT,             -- store.Notice
    delivery TEXT    NOT NULL  -- store.Delivery
) STRICT;
CREATE INDEX deliveries_by_job ON deliveries (job);
CREATE INDEX deliveries_pending ON deliveries (number) WHERE url IS NOT NULL;

-- What was held, by whom and when: ledger.Use. A row is committed with the end of what it counts, and outlives its job.
CREATE TABLE uses (
    ended      INTEGER NOT NULL,
    allocation INTEGER NOT NULL,
    task       INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    began      INTEGER NOT NULL,
    job        INTEGER NOT NULL,
    owner      INTEGER NOT NULL,
    name       TEXT    NOT NULL,
    queue      TEXT    NOT NULL,
    fleet      TEXT    NOT NULL,
    cards      REAL    NOT NULL,
    cpus       INTEGER NOT NULL, -- unit.CPUs
    measured   INTEGER NOT NULL,
    idle       INTEGER NOT NULL,
    whole_card INTEGER NOT NULL,
    PRIMARY KEY (ended, allocation, task, attempt)
) STRICT, WITHOUT ROWID;

-- Those uses as fair share counts them, so that a server need not read them all to start: schedule.Recent.
CREATE TABLE recent_use (
    owner INTEGER NOT NULL,
    queue TEXT    NOT NULL,
    hours REAL    NOT NULL,
    at    INTEGER NOT NULL,
    PRIMARY KEY (owner, queue)
) STRICT, WITHOUT ROWID;

-- Has a row until an older croft's jobs, up to this id, and then its rentals have been entered in the accounts.
CREATE TABLE unaccounted (upto INTEGER NOT NULL) STRICT;

INSERT INTO unaccounted (upto) SELECT coalesce((SELECT max(id) FROM jobs), 0) WHERE EXISTS (SELECT 1 FROM jobs) OR EXISTS (SELECT 1 FROM rentals);

-- With the owner in it, one person's latest jobs are found without reading everyone else's.
DROP INDEX jobs_by_end;
CREATE INDEX jobs_by_end ON jobs (ended, state, owner);
