PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 15:54:10');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 15:54:10');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-25 15:54:10');
INSERT INTO goose_db_version VALUES(4,3,1,'2026-12-25 15:54:10');
INSERT INTO goose_db_version VALUES(5,4,1,'2026-12-25 15:54:10');
INSERT INTO goose_db_version VALUES(6,5,1,'2026-12-25 15:54:10');
CREATE TABLE jobs (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    owner   INTEGER NOT NULL,
    name    TEXT    NOT NULL,
    state   TEXT    NOT NULL,
    ended   INTEGER,          -- null until the state is final
    summary TEXT    NOT NULL, -- ledger.Summary
    books   TEXT    NOT NULL  -- ledger.Books
) STRICT;
INSERT INTO jobs VALUES(1,0,'sweep','failed',1798214050438915631,'{"id":1,"owner":0,"name":"sweep","command":"sh -c ''echo $lr $seed $TOKEN; [ $CROFT_TASK$CROFT_ATTEMPT != 21 ]''","queue":"default","fleet":"here","request":{"gpu":{"memory_bytes":4294967296}},"state":"failed","cause":"exit","exit_code":1,"message":"it exited with status 1","tasks":{"total":4,"queued":0,"running":0,"succeeded":3,"failed":1,"cancelled":0},"submitted":"2026-12-25T15:54:10.210252944Z","started":"2026-12-25T15:54:10.428926776Z","ended":"2026-12-25T15:54:10.438915631Z","attempts":4,"usage":{"wall_seconds":0.006835191,"cpu_seconds":0.004979,"peak_memory_bytes":0}}','{"succeeded":"OjAAAAEAAAAAAAIAEAAAAAAAAQADAA==","failed":"OjAAAAEAAAAAAAAAEAAAAAIA","attempts":{"1":"OjAAAAEAAAAAAAAAEAAAAAIA"},"failures":{"1":"OjAAAAEAAAAAAAAAEAAAAAIA"},"verdict":{"state":"failed","cause":"exit","exit_code":1,"message":"it exited with status 1"}}');
INSERT INTO jobs VALUES(2,0,'unread','running',NULL,'{"id":2,"owner":0,"name":"unread","command":"sh -c ''sleep 4; echo ended unwatched''","queue":"default","fleet":"here","request":{},"state":"running","tasks":{"total":1,"queued":0,"running":1,"succeeded":0,"failed":0,"cancelled":0},"submitted":"2026-12-25T15:54:10.455977232Z","started":"2026-12-25T15:54:10.462212829Z"}','{}');
INSERT INTO jobs VALUES(3,0,'waiting','queued',NULL,'{"id":3,"owner":0,"name":"waiting","command":"echo ran later","queue":"default","request":{},"state":"queued","tasks":{"total":1,"queued":1,"running":0,"succeeded":0,"failed":0,"cancelled":0},"submitted":"2026-12-25T15:54:10.473108393Z"}','{"pending":"OjAAAAEAAAAAAAAAEAAAAAAA","waiting_on":[2]}');
CREATE TABLE contexts (
    id      INTEGER PRIMARY KEY,
    owner   INTEGER NOT NULL,
    digest  BLOB    NOT NULL, -- SHA-256 of context
    context TEXT    NOT NULL, -- job.Context
    UNIQUE (owner, digest)
) STRICT;
INSERT INTO contexts VALUES(1,0,X'729fb1e66f12fa87d44a03b6c2b6bc61d4e768ea1c5310f5dc47918817c8e9f9','{"dir":"/","umask":18,"inherited":["PATH=/usr/bin:/bin","CROFT_CGROUPS=none","AWS_EC2_METADATA_DISABLED=true"],"variables":[{"name":"TOKEN","value":"","masked":true,"secret":"TOKEN"}]}');
INSERT INTO contexts VALUES(2,0,X'3ee54840b6ed3505a7dee1cb8563d6287d6324be0ea08ee46f91b36495539f13','{"dir":"/","umask":18,"inherited":["PATH=/usr/bin:/bin","CROFT_CGROUPS=none","AWS_EC2_METADATA_DISABLED=true"]}');
CREATE TABLE specs (
    job     INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    token   TEXT UNIQUE,      -- owner:token, by which a repeated submission is known
    context INTEGER NOT NULL REFERENCES contexts,
    spec    TEXT    NOT NULL  -- job.Spec without its context
) STRICT;
INSERT INTO specs VALUES(1,'0:GXQT5CKTYS6TPJYXYPSNESR44F',1,'{"name":"sweep","max_parallel":1,"steps":[{"name":"run","space":{"axes":[{"name":"lr","values":["1e-4","3e-4"]},{"name":"seed","range":{"first":1,"step":1,"count":2}}]},"request":{"gpu":{"memory_bytes":4294967296}},"action":{"command":[[{"text":"sh"}],[{"text":"-c"}],[{"text":"echo $lr $seed $TOKEN; [ $CROFT_TASK$CROFT_ATTEMPT != 21 ]"}]]},"stop":{"signal":"TERM","grace_seconds":30}}],"context":{"dir":"","umask":0}}');
INSERT INTO specs VALUES(2,'0:SIA24D5V5MAWQGJOYHKH3IOBA2',2,'{"name":"unread","steps":[{"name":"run","request":{},"action":{"command":[[{"text":"sh"}],[{"text":"-c"}],[{"text":"sleep 4; echo ended unwatched"}]]},"stop":{"signal":"TERM","grace_seconds":30}}],"context":{"dir":"","umask":0}}');
INSERT INTO specs VALUES(3,'0:6UADVSGFUPRJ2WUPULY5JYRLW7',2,'{"name":"waiting","after":["2"],"steps":[{"name":"run","request":{},"action":{"command":[[{"text":"echo"}],[{"text":"ran"}],[{"text":"later"}]]},"stop":{"signal":"TERM","grace_seconds":30}}],"context":{"dir":"","umask":0}}');
CREATE TABLE allocations (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    job      INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    owner    INTEGER NOT NULL,
    closed   INTEGER NOT NULL,           -- its end has been recorded
    released INTEGER NOT NULL DEFAULT 0, -- and its backend has tidied up
    record   TEXT    NOT NULL            -- ledger.Allocation
) STRICT;
INSERT INTO allocations VALUES(1,1,0,1,1,'{"id":1,"job":1,"owner":0,"step":0,"fleet":"here","backend":"local","key":"b2c8c6449f7a4","handle":{"version":1,"mark":3145206233429924,"boot":"an-earlier-boot","site":{}},"placement":{"node":"localhost","cpus":1,"cards":[{"uuid":"GPU-0866aeb0-4266-528c-8daa-9fd8da50f0de","index":0,"vendor":"nvidia","model":"NVIDIA A100-SXM4-40GB","memory_bytes":42949672960,"usable_memory_bytes":42406510592,"nominal_memory_bytes":42949672960,"units":108,"selector":"GPU-0866aeb0-4266-528c-8daa-9fd8da50f0de","pretend":true,"share_bytes":5100273664,"slice":{"profile":"1g.5gb","memory_bytes":5100273664,"units":14,"start":6,"size":1}}],"performance":0.14285714285714285},"opened":"2026-12-25T15:54:10.210252944Z","closed":"2026-12-25T15:54:10.438915631Z","request":{"gpu":{"memory_bytes":4294967296}},"cursor":1192,"seq":2,"lent_at":"2026-12-25T15:54:10.432348033Z","finishing":true,"last":{"task":3,"attempt":1,"at":"2026-12-25T15:54:10.437314804Z","log":99},"ended":4,"pace":1708798,"meter":{"first":"2026-12-25T15:54:10.428926776Z","last":"2026-12-25T15:54:10.43887757Z"}}');
INSERT INTO allocations VALUES(2,2,0,0,0,'{"id":2,"job":2,"owner":0,"step":0,"fleet":"here","backend":"local","key":"ce76827c2b771","handle":{"version":1,"mark":3632134250215281,"boot":"an-earlier-boot","site":{}},"placement":{"node":"localhost","cpus":1},"opened":"2026-12-25T15:54:10.455977232Z","request":{},"cursor":95,"seq":1,"lent_at":"2026-12-25T15:54:10.455977232Z","running":[{"task":0,"attempt":1,"at":"2026-12-25T15:54:10.462212829Z"}],"finishing":true}');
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
INSERT INTO attempts VALUES(1,0,1,1,1798214050428926776,1798214050431788936,0,33,'succeeded','',0,'',2495133,1435000,0,NULL);
INSERT INTO attempts VALUES(1,1,1,1,1798214050433725102,1798214050435572581,33,66,'succeeded','',0,'',1745429,1268000,0,NULL);
INSERT INTO attempts VALUES(1,2,1,1,1798214050435594703,1798214050437217842,66,99,'failed','exit',1,'it exited with status 1',1255531,1150000,0,NULL);
INSERT INTO attempts VALUES(1,3,1,1,1798214050437314804,1798214050438877570,99,132,'succeeded','',0,'',1339098,1126000,0,NULL);
CREATE TABLE farm (
    id   INTEGER PRIMARY KEY CHECK (id = 1),
    farm TEXT NOT NULL -- farm.Farm
) STRICT;
INSERT INTO farm VALUES(1,'{"fleets":[{"name":"here","backend":"local","declared":true,"cards":[{"uuid":"GPU-0866aeb0-4266-528c-8daa-9fd8da50f0de","index":0,"vendor":"nvidia","model":"NVIDIA A100-SXM4-40GB","memory_bytes":42949672960,"usable_memory_bytes":42406510592,"nominal_memory_bytes":42949672960,"units":108,"selector":"GPU-0866aeb0-4266-528c-8daa-9fd8da50f0de","pretend":true}],"cpus":2,"sharing":"mig"}],"queues":[{"name":"default","fleets":["here"],"fair_share":{"half_life_seconds":172800},"per_person":{"gpus":1}}]}');
CREATE TABLE measurements (
    job     INTEGER NOT NULL,
    task    INTEGER NOT NULL,
    number  INTEGER NOT NULL,
    metrics TEXT,             -- an object of names and numbers
    note    TEXT    NOT NULL, -- on the metric lines that were left out
    series  TEXT,             -- lease.Series
    PRIMARY KEY (job, task, number)
) STRICT;
CREATE TABLE drains (
    id     INTEGER PRIMARY KEY CHECK (id = 1),
    places TEXT NOT NULL -- farm.Places
) STRICT;
CREATE TABLE rentals (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL -- rent.Rental
) STRICT;
CREATE TABLE mark (
    id   INTEGER PRIMARY KEY CHECK (id = 1),
    mark TEXT NOT NULL
) STRICT;
INSERT INTO mark VALUES(1,'4622c4ffc5');
CREATE TABLE secrets (
    owner   INTEGER NOT NULL,
    name    TEXT    NOT NULL,
    key_id  TEXT    NOT NULL,
    sealed  BLOB    NOT NULL,
    updated INTEGER NOT NULL,
    PRIMARY KEY (owner, name)
) STRICT;
INSERT INTO secrets VALUES(0,'TOKEN','b3f12af7b4a09008',X'9e4f79f06b4b564c4b43ab29b1325ca08222f8473caba73d3e65d591dd69d782442357faf294bf8d61fe',1798214050);
CREATE TABLE tokens (
    id     TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE, -- SHA-256 of the secret, which is not kept
    record TEXT NOT NULL         -- team.Token
) STRICT;
INSERT INTO tokens VALUES('5b73452bb249',X'5b73452bb24976659ff94a8960cea1eb93d545457448aad6f1eda4dfd54a8c63','{"id":"5b73452bb249","name":"laptop","uid":0,"user":"root","role":"viewer","created_by":"root","created_at":"2026-12-25T15:54:10.198041096Z","expires_at":null,"last_used_at":null}');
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
INSERT INTO uses VALUES(1798214050438915631,1,0,0,1798214050210252944,1,0,'sweep','default','here',0.1202710000000000029,1000,0,0,0);
CREATE TABLE recent_use (
    owner INTEGER NOT NULL,
    queue TEXT    NOT NULL,
    hours REAL    NOT NULL,
    at    INTEGER NOT NULL,
    PRIMARY KEY (owner, queue)
) STRICT, WITHOUT ROWID;
INSERT INTO recent_use VALUES(0,'default',7.6392992821168325288e-06,1798214050438915631);
CREATE TABLE unaccounted (upto INTEGER NOT NULL) STRICT;
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('goose_db_version',6);
INSERT INTO sqlite_sequence VALUES('jobs',3);
INSERT INTO sqlite_sequence VALUES('allocations',2);
CREATE INDEX jobs_by_name ON jobs (name);
CREATE INDEX specs_by_context ON specs (context);
CREATE INDEX allocations_by_job ON allocations (job);
CREATE INDEX allocations_unreleased ON allocations (id) WHERE NOT released;
CREATE INDEX jobs_listed ON jobs (id, state, owner, name);
CREATE INDEX deliveries_by_job ON deliveries (job);
CREATE INDEX deliveries_pending ON deliveries (number) WHERE url IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended, state, owner);
COMMIT;
