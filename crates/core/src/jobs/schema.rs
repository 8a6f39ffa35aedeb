//! The database's format, and the checks that keep us from touching a file that we do not understand.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::error::{Code, Error, Result};

/// Marks a database as ours. It is "tack" in ASCII.
const APPLICATION_ID: i32 = 0x7461_636b;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// Entry `n` takes format `n` to format `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[
    "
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
        created_ms INTEGER NOT NULL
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
",
    "
    ALTER TABLE jobs ADD export_error TEXT;
    ALTER TABLE jobs ADD stopped_by_worker INTEGER NOT NULL DEFAULT 0;
    UPDATE jobs SET stopped_by_worker = 1 WHERE status = 'cancelled' AND error LIKE 'The worker of item %';
    UPDATE jobs SET
        export_error = substr(error, instr(error, 'The export failed.')),
        error = nullif(rtrim(substr(error, 1, instr(error, 'The export failed.') - 1)), '')
    WHERE instr(error, 'The export failed.') > 0;
",
];

pub fn open(path: &Path) -> Result<Connection> {
    open_with(path, MIGRATIONS).map_err(|error| Error {
        message: format!("The job database {} cannot be used: {error}", path.display()),
        ..error
    })
}

pub fn open_to_read(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

fn open_with(path: &Path, migrations: &[&str]) -> Result<Connection> {
    sys::private::create_dir_all(path.parent().unwrap_or(path))?;
    // `create_new` never opens a file that exists, which matters: closing any descriptor of a database drops the locks
    // that SQLite holds on it.
    if sys::private::file_options().write(true).create_new(true).open(path).is_err() {
        inspect(&open_to_read(path)?, migrations.len())?;
    } else {
        // SQLite syncs the database's own folder, but those above it may be new too.
        for folder in path.ancestors().skip(1) {
            let _ = std::fs::File::open(folder).and_then(|folder| folder.sync_all());
        }
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Retry the switch to WAL: if two processes make the file at once, SQLite can refuse both without waiting for the
    // busy timeout.
    for tries_left in (0..100).rev() {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if tries_left > 0 && error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(10))
            }
            done => {
                done?;
                break;
            }
        }
    }
    // Each commit is on the disk before it returns. On macOS only a full sync gets it past the drive's cache.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -16000; PRAGMA journal_size_limit = 16000000;",
    )?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let format = format_of(&transaction)?;
    if format < migrations.len() {
        migrations[format..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", migrations.len() as i64)?;
    }
    transaction.commit()?;
    Ok(connection)
}

fn format_of(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

/// Refuses a database that is another program's, of a newer format, or damaged. It writes nothing.
fn inspect(connection: &Connection, newest_format: usize) -> Result<()> {
    let snapshot = connection.unchecked_transaction()?;
    let application: i32 = snapshot.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let tables: i64 = snapshot.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    let problem = match format_of(&snapshot)? {
        _ if application != APPLICATION_ID && tables > 0 => "it belongs to another program".into(),
        format if format > newest_format => {
            format!("it has format {format}, from a newer agent-tack than this one (format {newest_format})")
        }
        _ => match snapshot.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => return Ok(()),
            verdict => format!("it is damaged ({})", verdict.replace('\n', " ")),
        },
    };
    Err(Code::Database.error(problem))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Code::Database.error(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::super::lease::Leases;
    use super::super::store::Store;
    use super::*;

    #[test]
    fn a_database_of_format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("jobs.db");
        Connection::open(&path).unwrap().execute_batch(include_str!("format-1.sql")).unwrap();
        let store = Store::open(&path).unwrap();
        let job = store.job("job-1", &Leases::beside(&path)).unwrap();
        assert_eq!(
            (<&str>::from(job.status), job.active, job.total_items, job.completed_items, job.failed_items),
            ("running", false, 3, 1, 1)
        );

        let exported =
            super::super::export::write(&store, "job-1", Some(folder.path().join("out.csv")), None, &path).unwrap();
        let expected = "\
name;job_id;item_id;row_index;source_id;status;attempt_count;last_error;result_json;reported_at;completed_at
a;job-1;a;0;a;completed;1;;\"{\"\"n\"\":1}\";2027-01-01T00:00:01Z;2027-01-01T00:00:01Z
b;job-1;b;1;b;failed;2;no luck;;;2027-01-01T00:00:02Z
c;job-1;c;2;c;running;1;;;;
";
        assert_eq!(std::fs::read_to_string(exported).unwrap(), expected);
    }

    #[test]
    fn format_1_kept_an_export_error_in_the_text_of_the_jobs_own() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("jobs.db");
        let error = "The job was cancelled. The export failed. No space.";
        let set_error = format!("UPDATE jobs SET status = 'cancelled', error = '{error}';");
        Connection::open(&path).unwrap().execute_batch(&[include_str!("format-1.sql"), &set_error].concat()).unwrap();
        let mut store = Store::open(&path).unwrap();
        let job_error = |store: &Store| store.job("job-1", &Leases::beside(&path)).unwrap().job_error.unwrap();
        assert_eq!(job_error(&store), error);
        store.set_export_error("job-1", None).unwrap();
        assert_eq!(job_error(&store), "The job was cancelled.");
    }

    #[test]
    fn a_database_of_format_2_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("jobs.db");
        Connection::open(&path).unwrap().execute_batch(include_str!("format-2.sql")).unwrap();
        let store = Store::open(&path).unwrap();
        let job = store.job("job-1", &Leases::beside(&path)).unwrap();
        assert_eq!(job.job_error.unwrap(), "The worker of item a stopped the job. The export failed. No space.");
        let exported = super::super::export::write(&store, "job-1", Some(folder.path().join("out.csv")), None, &path);
        let expected = "\u{feff}\
name|city|job_id|item_id|row_index|source_id|status|attempt_count|last_error|result_json|reported_at|completed_at
a|Köln|job-1|a|0|a|completed|1||{}|2027-01-01T00:00:01Z|2027-01-01T00:00:01Z
b||job-1|b|1|b|pending|0||||
";
        assert_eq!(std::fs::read_to_string(exported.unwrap()).unwrap(), expected);
    }

    #[test]
    fn every_commit_is_synced_in_full() {
        let folder = tempfile::tempdir().unwrap();
        let connection = open(&folder.path().join("jobs.db")).unwrap();
        let setting = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u8>(0)).unwrap();
        assert_eq!((setting("synchronous"), setting("fullfsync")), (2, 1));
    }

    #[test]
    fn a_migration_is_applied_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("jobs.db");
        let mut migrations = vec!["CREATE TABLE t (a); INSERT INTO t VALUES (7);"];
        open_with(&path, &migrations).unwrap();
        migrations.push("ALTER TABLE t ADD b DEFAULT 8; NOT SQL;");
        assert!(open_with(&path, &migrations).is_err());
        migrations[1] = "ALTER TABLE t ADD b DEFAULT 8;";
        let connection = open_with(&path, &migrations).unwrap();
        assert_eq!(connection.query_row("SELECT a + b FROM t", [], |row| row.get(0)), Ok(15));
        assert!(open_with(&path, &migrations[..1]).unwrap_err().message.contains("newer"));
    }
}
