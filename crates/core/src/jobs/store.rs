//! The queries on the job database. Every method blocks.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, Transaction, TransactionBehavior, params};
use serde::de::DeserializeOwned;

use super::lease::Leases;
use super::model::{Attempt, Claim, Definition, FailedItem, Item, Job};
use super::schema;
use super::status::JobStatus;
use crate::error::{Code, Result};

const FIRST_BACKOFF_MS: i64 = 250;

pub struct Store(Connection);

/// A row that is being imported.
pub struct NewItem {
    pub source_id: Option<String>,
    pub values: Vec<String>,
}

/// What a runner does in one transaction: record what has ended, and take more.
pub struct Round<'a> {
    pub lease: &'a str,
    pub ended: &'a [(u64, Attempt)],
    pub wanted: usize,
}

#[derive(PartialEq)]
pub enum Phase {
    Running,
    /// Nothing more is to start. A worker stopped the job, or all its items have ended.
    Ending,
    Cancelled,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        schema::open(path).map(Self)
    }

    pub fn reader(path: &Path) -> Result<Self> {
        schema::open_to_read(path).map(Self)
    }

    fn write<T>(&mut self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    // Importing. A job is hidden until all its rows are in.

    pub fn begin_import(&mut self, job: &Definition, lease: &str) -> Result<i64> {
        let definition = to_json(job)?;
        self.write(|db| {
            db.execute(
                "CREATE TEMP TABLE IF NOT EXISTS suffixes (job, base, last, PRIMARY KEY (job, base)) WITHOUT ROWID",
                [],
            )?;
            let insert =
                "INSERT INTO jobs (id, definition, status, importer, created_ms) VALUES (?, ?, 'pending', ?, ?)";
            db.execute(insert, params![job.id, definition, lease, now_ms()])?;
            Ok(db.last_insert_rowid())
        })
    }

    pub fn add_items(&mut self, job: i64, items: &[NewItem]) -> Result<()> {
        self.write(|db| {
            let first: i64 = db.query_row(
                "UPDATE jobs SET total = total + ?2 WHERE key = ?1 RETURNING total - ?2",
                params![job, items.len() as i64],
                |row| row.get(0),
            )?;
            let mut insert = db.prepare_cached(
                "INSERT OR IGNORE INTO items (job, row, id, source_id, cells) VALUES (?, ?, ?, ?, ?)",
            )?;
            // The last suffix of each id is stored, so that a million equal ids do not each count up from 2.
            let mut next_suffix = db.prepare_cached(
                "INSERT INTO suffixes VALUES (?, ?, 2) ON CONFLICT DO UPDATE SET last = last + 1 RETURNING last",
            )?;
            for (row, NewItem { source_id, values }) in (first..).zip(items) {
                let base = source_id.as_deref().map_or_else(|| format!("row-{}", row + 1), |id| id.trim().to_owned());
                let mut id = base.clone();
                let cells = serde_json::json!(values).to_string();
                while insert.execute(params![job, row, id, source_id, cells])? == 0 {
                    id = format!("{base}-{}", next_suffix.query_row(params![job, base], |row| row.get::<_, i64>(0))?);
                }
            }
            Ok(())
        })
    }

    pub fn end_import(&mut self, job: &Definition, succeeded: bool) -> Result<()> {
        self.write(|db| {
            db.execute("DELETE FROM suffixes WHERE job = ?", [job.key])?;
            if !succeeded {
                return delete(db, job.key);
            }
            db.execute(
                "UPDATE jobs SET importer = NULL, definition = ? WHERE key = ?",
                params![to_json(job)?, job.key],
            )?;
            Ok(())
        })
    }

    pub fn discard_broken_imports(&mut self, leases: &Leases) -> Result<()> {
        self.write(|db| {
            let imports = all(db, "SELECT key, importer FROM jobs WHERE importer IS NOT NULL", [], |row| {
                Ok((row.get(0)?, row.get::<_, String>(1)?))
            })?;
            imports.into_iter().filter(|(_, lease)| !leases.is_held(lease)).try_for_each(|(job, _)| delete(db, job))
        })
    }

    // Running

    pub fn reopen(&mut self, id: &str) -> Result<Definition> {
        let definition = self.definition(id)?;
        let update = "UPDATE jobs SET status = 'running', error = NULL, export_error = NULL, stopped_by_worker = 0 WHERE key = ?";
        self.0.execute(update, [definition.key])?;
        Ok(definition)
    }

    pub fn cancel(&mut self, id: &str) -> Result<()> {
        let key = self.definition(id)?.key;
        let update = "UPDATE jobs SET status = 'cancelled', error = 'The job was cancelled.', stopped_by_worker = 0
            WHERE key = ? AND status != 'completed'";
        self.0.execute(update, [key])?;
        Ok(())
    }

    /// Marks a job as failed, for an error that is not one item's.
    pub fn fail(&mut self, job: i64, error: &str) -> Result<()> {
        let update = "UPDATE jobs SET error = concat_ws(' ', error, ?), status = 'failed' WHERE key = ?";
        self.0.execute(update, params![error, job])?;
        Ok(())
    }

    /// Records or clears the error of the job's export. The job keeps its status.
    pub fn set_export_error(&mut self, id: &str, error: Option<&str>) -> Result<()> {
        let error = error.map(|error| format!("The export failed. {error}"));
        self.0.execute(
            "UPDATE jobs SET export_error = ?1 WHERE id = ?2 AND export_error IS NOT ?1",
            params![error, id],
        )?;
        Ok(())
    }

    /// Makes the items of dead runners pending again.
    pub fn reclaim(&mut self, job: i64, leases: &Leases) -> Result<()> {
        for lease in self.leases(job)?.iter().filter(|lease| !leases.is_held(lease)) {
            let update = "UPDATE items INDEXED BY running_items SET status = 'pending', lease = NULL WHERE job = ? AND lease = ? AND status = 'running'";
            self.0.execute(update, params![job, lease])?;
        }
        Ok(())
    }

    pub fn round(&mut self, job: &Definition, round: Round) -> Result<(Phase, Vec<Claim>)> {
        let key = job.key;
        let now = now_ms();
        self.write(|db| {
            round
                .ended
                .iter()
                .try_for_each(|(row, attempt)| record(db, job, round.lease, *row as i64, attempt, now))?;
            let finish = "UPDATE jobs SET status = 'completed'
                WHERE key = ? AND status = 'running' AND completed + failed = total";
            db.prepare_cached(finish)?.execute([key])?;
            let mut select = db.prepare_cached("SELECT status, stopped_by_worker FROM jobs WHERE key = ?")?;
            let (status, stopped_by_worker): (JobStatus, bool) = select.query_row([key], |row| row.try_into())?;
            match status {
                JobStatus::Running => Ok((Phase::Running, claim(db, key, &round, now)?)),
                JobStatus::Cancelled if !stopped_by_worker => Ok((Phase::Cancelled, Vec::new())),
                _ => Ok((Phase::Ending, Vec::new())),
            }
        })
    }

    /// Deletes a conversation's jobs, except those that a live process is running.
    pub fn delete_owned(&mut self, conversation: &str, leases: &Leases) -> Result<()> {
        self.write(|db| {
            let select = "SELECT key, id FROM jobs WHERE definition ->> '$.owner.conversation' = ?";
            let owned = all(db, select, [conversation], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
            owned.into_iter().filter(|(_, id)| !leases.any_held_for(id)).try_for_each(|(job, _)| delete(db, job))
        })
    }

    // Reading

    pub fn ids(&self, workspace: Option<String>, limit: u32) -> Result<Vec<String>> {
        let select =
            "SELECT id FROM jobs WHERE importer IS NULL AND (?1 IS NULL OR definition ->> '$.owner.workspace' = ?1)
            ORDER BY key DESC LIMIT ?2";
        all(&self.0, select, params![workspace, limit], |row| Ok(row.get(0)?))
    }

    pub fn definition(&self, id: &str) -> Result<Definition> {
        let select = "SELECT key, definition FROM jobs WHERE id = ? AND importer IS NULL";
        let found = self.0.query_row(select, [id], |row| Ok((row.get(0)?, row.get::<_, String>(1)?))).optional()?;
        let (key, json) = found.ok_or_else(|| Code::NotFound.error(format!("There is no job {id:?}.")))?;
        Ok(Definition { key, ..parse(&json)? })
    }

    pub fn job(&self, id: &str, leases: &Leases) -> Result<Job> {
        let _snapshot = self.0.unchecked_transaction()?;
        let Definition { key, csv_path, output_csv_path, owner, .. } = self.definition(id)?;
        let select = "SELECT lease, count(*) FROM items INDEXED BY running_items WHERE job = ? AND status = 'running' GROUP BY lease";
        let running = all(&self.0, select, [key], |row| Ok((row.get::<_, String>(0)?, count(row, 1)?)))?;
        // The items of a dead runner count as pending, although the database still says that they are running.
        let running_items = running.iter().filter(|(lease, _)| leases.is_held(lease)).map(|(_, count)| count).sum();
        let select = "SELECT id, source_id, error FROM items INDEXED BY failed_items WHERE job = ? AND status = 'failed' ORDER BY row LIMIT 5";
        let failed = all(&self.0, select, [key], |row| {
            Ok(FailedItem { item_id: row.get(0)?, source_id: row.get(1)?, last_error: row.get(2)? })
        })?;
        Ok(self.0.query_row(
            "SELECT status, nullif(concat_ws(' ', error, export_error), ''), total, completed, failed, created_ms
                FROM jobs WHERE key = ?",
            [key],
            |row| {
                let total_items = count(row, 2)?;
                let completed_items = count(row, 3)?;
                let failed_items = count(row, 4)?;
                Ok(Job {
                    job_id: id.into(),
                    status: row.get(0)?,
                    active: leases.any_held_for(id),
                    csv_path,
                    output_csv_path,
                    total_items,
                    pending_items: total_items.saturating_sub(completed_items + failed_items + running_items),
                    running_items,
                    completed_items,
                    failed_items,
                    job_error: row.get(1)?,
                    failed_item_errors: Some(failed).filter(|failed| !failed.is_empty()),
                    created_at: rfc3339(row.get(5)?),
                    owner,
                })
            },
        )?)
    }

    /// Visits the job's items in the input's order, one at a time.
    pub fn each_item(
        &self,
        job: &Definition,
        offset: u64,
        limit: u64,
        mut visit: impl FnMut(Item) -> Result<()>,
    ) -> Result<()> {
        let mut select = self.0.prepare("SELECT id, row, source_id, cells, status, attempts, error, result, ended_ms FROM items WHERE job = ? AND row >= ? ORDER BY row LIMIT ?")?;
        let mut rows =
            select.query([job.key, offset.min(i64::MAX as u64) as i64, limit.min(i64::MAX as u64) as i64])?;
        while let Some(row) = rows.next()? {
            let result = row.get::<_, Option<String>>(7)?.map(|json| parse(&json)).transpose()?;
            let values: Vec<String> = parse(&row.get::<_, String>(3)?)?;
            let completed_at = row.get::<_, Option<i64>>(8)?.map(rfc3339);
            visit(Item {
                item_id: row.get(0)?,
                row_index: count(row, 1)?,
                source_id: row.get(2)?,
                row: job
                    .headers
                    .iter()
                    .cloned()
                    .zip(values.into_iter().chain(std::iter::repeat(String::new())))
                    .collect(),
                status: row.get(4)?,
                attempt_count: count(row, 5)?,
                last_error: row.get(6)?,
                reported_at: completed_at.clone().filter(|_| result.is_some()),
                result,
                completed_at,
            })?;
        }
        Ok(())
    }

    fn leases(&self, job: i64) -> Result<Vec<String>> {
        all(
            &self.0,
            "SELECT DISTINCT lease FROM items INDEXED BY running_items WHERE job = ? AND status = 'running'",
            [job],
            |row| Ok(row.get(0)?),
        )
    }
}

/// Stores how an attempt ended. Changes nothing unless `lease` still holds the item.
fn record(db: &Transaction, job: &Definition, lease: &str, row: i64, attempt: &Attempt, now: i64) -> Result<()> {
    const MINE: &str = "lease = NULL WHERE job = ?1 AND row = ?2 AND lease = ?3 RETURNING status";
    let update = |set: &str, values: &[&dyn rusqlite::ToSql]| {
        let values = [&[&job.key as _, &row as _, &lease as _], values].concat();
        db.prepare_cached(&format!("UPDATE items SET {set}, {MINE}"))?
            .query_row(&*values, |row| row.get::<_, String>(0))
            .optional()
    };
    let status = match attempt {
        Attempt::Completed { result, .. } => {
            update("status = 'completed', error = NULL, result = ?4, ended_ms = ?5", &[result, &now])?
        }
        Attempt::Abandoned => update("status = 'pending'", &[])?,
        Attempt::Failed { error, .. } => update(
            "error = ?4, failures = failures + 1, not_before_ms = ?5 + (?7 << min(failures, 7)),
             status = iif(failures + 1 < ?6, 'pending', 'failed'), ended_ms = iif(failures + 1 < ?6, NULL, ?5)",
            &[error, &now, &(job.max_attempts as i64), &FIRST_BACKOFF_MS],
        )?,
    };
    let count = "UPDATE jobs SET completed = completed + (?2 IS 'completed'), failed = failed + (?2 IS 'failed') WHERE key = ?1";
    db.prepare_cached(count)?.execute(params![job.key, status])?;
    if matches!(attempt, Attempt::Completed { stop: true, .. } | Attempt::Failed { stop: true, .. }) && status.is_some()
    {
        let stop = "UPDATE jobs SET status = 'cancelled', stopped_by_worker = 1,
            error = 'The worker of item ' || (SELECT id FROM items WHERE job = ?1 AND row = ?2) || ' stopped the job.'
                    WHERE key = ?1 AND status = 'running'";
        db.execute(stop, [job.key, row])?;
    }
    Ok(())
}

fn claim(db: &Transaction, job: i64, round: &Round, now: i64) -> Result<Vec<Claim>> {
    // Items that are backing off are kept apart until they are due, so that no claim has to step over them.
    let due = "UPDATE items INDEXED BY pending_items SET not_before_ms = 0 WHERE job = ? AND status = 'pending' AND not_before_ms BETWEEN 1 AND ?";
    db.prepare_cached(due)?.execute([job, now])?;
    let next = "SELECT row, id, cells FROM items INDEXED BY pending_items WHERE job = ? AND status = 'pending' AND not_before_ms = 0 ORDER BY row LIMIT ?";
    let claims = all(db, next, [job, round.wanted as i64], |row| {
        Ok(Claim { row_index: count(row, 0)?, item_id: row.get(1)?, values: parse(&row.get::<_, String>(2)?)? })
    })?;
    let mut take = db.prepare_cached(
        "UPDATE items SET status = 'running', lease = ?, attempts = attempts + 1 WHERE job = ? AND row = ?",
    )?;
    claims.iter().try_for_each(|claim| take.execute(params![round.lease, job, claim.row_index as i64]).map(drop))?;
    Ok(claims)
}

fn delete(db: &Transaction, job: i64) -> Result<()> {
    db.execute("DELETE FROM items WHERE job = ?", [job])?;
    db.execute("DELETE FROM jobs WHERE key = ?", [job])?;
    Ok(())
}

fn all<T>(
    db: &Connection,
    select: &str,
    values: impl rusqlite::Params,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(select)?.query_and_then(values, read)?.collect()
}

fn count(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(i64::unsigned_abs)
}

fn to_json(job: &Definition) -> Result<String> {
    serde_json::to_string(job).map_err(|error| Code::InvalidArguments.error(error.to_string()))
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Code::Database.error(format!("The job database is damaged: {error}")))
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

fn rfc3339(ms: i64) -> String {
    Timestamp::from_millisecond(ms).unwrap_or_default().to_string()
}
