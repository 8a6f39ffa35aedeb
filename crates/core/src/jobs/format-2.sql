-- A database as format 2 stored it, after a worker's stop and a failed export. It never changes: every later version must open it.
PRAGMA application_id = 1952539499;
PRAGMA user_version = 2;
CREATE TABLE jobs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    definition TEXT NOT NULL,
    status TEXT NOT NULL,
    importer TEXT,
    error TEXT,
    total INTEGER NOT NULL DEFAULT 0,
    completed INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    created_ms INTEGER NOT NULL,
    export_error TEXT,
    stopped_by_worker INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE items (
    job INTEGER NOT NULL,
    row INTEGER NOT NULL,
    id TEXT NOT NULL,
    source_id TEXT,
    cells TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    lease TEXT,
    not_before_ms INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    result TEXT,
    ended_ms INTEGER,
    PRIMARY KEY (job, row)
) WITHOUT ROWID;
CREATE UNIQUE INDEX item_ids ON items (job, id);
CREATE INDEX pending_items ON items (job, not_before_ms, row) WHERE status = 'pending';
CREATE INDEX running_items ON items (job, lease) WHERE status = 'running';
CREATE INDEX failed_items ON items (job, row) WHERE status = 'failed';

INSERT INTO jobs VALUES (1, 'job-1', '{"id":"job-1","csv_path":"/data/in.csv","output_csv_path":"/data/out.csv","headers":["name","city"],"separator":"|","export_encoding":"marked_utf8","instruction":"Greet {name}","output_schema":null,"max_concurrency":16,"max_runtime_seconds":1800,"max_attempts":1}', 'cancelled', NULL, 'The worker of item a stopped the job.', 2, 1, 0, 1798761600000, 'The export failed. No space.', 1);
INSERT INTO items VALUES
    (1, 0, 'a', 'a', '["a","Köln"]', 'completed', NULL, 0, 1, 0, NULL, '{}', 1798761601000),
    (1, 1, 'b', 'b', '["b"]', 'pending', NULL, 0, 0, 0, NULL, NULL, NULL);
