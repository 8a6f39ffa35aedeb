//! Writes a job's rows and results as CSV: as a stream, and atomically.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::is_same_file;
use super::model::{Definition, JobFile};
use super::store::Store;
use crate::error::{Code, Error, Result};

const COLUMNS: [&str; 10] = [
    "job_id",
    "item_id",
    "row_index",
    "source_id",
    "status",
    "attempt_count",
    "last_error",
    "result_json",
    "reported_at",
    "completed_at",
];

pub fn check_target(target: &Path, input: &Path, database: &Path) -> Result<()> {
    let is_database = |suffix: &str| {
        let mut part = database.as_os_str().to_owned();
        part.push(suffix);
        is_same_file(target, part.as_ref())
    };
    let refuse = |what| {
        Err(Code::InvalidArguments.error(format!("The output cannot go to {}, which is {what}.", target.display())))
    };
    if target.is_dir() {
        return refuse("a folder");
    }
    if is_same_file(target, input) {
        return refuse("the job's input");
    }
    if ["", "-wal", "-shm"].into_iter().any(is_database) { refuse("the job database") } else { Ok(()) }
}

/// Blocks.
pub fn write(store: &Store, id: &str, to: Option<PathBuf>, database: &Path) -> Result<PathBuf> {
    let job = store.definition(id)?;
    let target = to.unwrap_or_else(|| job.output_csv_path.clone());
    let failed = |error: io::Error| not_written(&target, &error);
    let place = target.canonicalize().unwrap_or(target.clone());
    let folder = place.parent().unwrap_or(&place);
    std::fs::create_dir_all(folder).map_err(failed)?;
    check_target(&target, &job.csv_path, database)?;
    let temporary = tempfile::Builder::new()
        .prefix(".agent-tack-")
        .suffix(".tmp")
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)
        .map_err(failed)?;
    write_rows(store, &job, temporary.as_file(), &target)?;
    let put_in_place = || -> io::Result<()> {
        target.metadata().iter().try_for_each(|old| temporary.as_file().set_permissions(old.permissions()))?;
        temporary.as_file().sync_all()?;
        temporary.persist(&place)?;
        Ok(())
    };
    put_in_place().map_err(failed).map(|()| target.clone())
}

/// Blocks.
pub fn deliver(store: &Store, id: &str, output: &dyn JobFile, database: &Path) -> Result<()> {
    let job = store.definition(id)?;
    let failed = |error: io::Error| not_written(&job.output_csv_path, &error);
    let mut draft = tempfile::tempfile_in(database.parent().unwrap_or(database)).map_err(failed)?;
    write_rows(store, &job, &draft, &job.output_csv_path)?;
    draft.rewind().and_then(|()| output.replace(&mut draft)).map_err(failed)
}

fn not_written(target: &Path, error: &dyn std::fmt::Display) -> Error {
    Code::Io.error(format!("The results could not be written to {}: {error}.", target.display()))
}

fn write_rows(store: &Store, job: &Definition, file: &File, target: &Path) -> Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(job.separator as u8).from_writer(file);
    let mut write_row = |cells: &mut dyn Iterator<Item = &str>| {
        writer
            .write_record(cells.map(as_text).map(|cell| cell.into_owned()))
            .map_err(|error| not_written(target, &error))
    };
    write_row(&mut headers(&job.headers).iter().map(String::as_str))?;
    store.each_item(job, 0, u64::MAX, |item| {
        let (row_index, attempts) = (item.row_index.to_string(), item.attempt_count.to_string());
        let ours = [
            Some(&*job.id),
            Some(&item.item_id),
            Some(&row_index),
            item.source_id.as_deref(),
            Some(&item.status),
            Some(&attempts),
            item.last_error.as_deref(),
            item.result.as_deref().map(|result| result.get()),
            item.reported_at.as_deref(),
            item.completed_at.as_deref(),
        ];
        write_row(&mut item.row.values().map(String::as_str).chain(ours.map(Option::unwrap_or_default)))
    })?;
    writer.flush().map_err(|error| not_written(target, &error))
}

/// The input's columns keep their names. One of ours gives way, with a number.
fn headers(input: &[String]) -> Vec<String> {
    let taken: HashSet<_> = input.iter().map(|header| header.to_lowercase()).collect();
    let free = |name: &str| {
        [name.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}_{number}")))
            .find(|name| !taken.contains(name))
    };
    input.iter().cloned().chain(COLUMNS.into_iter().filter_map(free)).collect()
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_number = || {
        cell.starts_with(['+', '-'])
            && cell[1..].trim_end_matches('%').replace([',', '.'], "").parse::<f64>().is_ok_and(f64::is_finite)
    };
    let is_formula = cell.starts_with(['\t', '\r'])
        || (cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.trim().len() > 1 && !is_number());
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}
