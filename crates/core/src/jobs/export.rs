//! Writes a job's rows and results as CSV, as a stream. It replaces an earlier export, and no other file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;

use super::is_same_file;
use super::model::{Definition, ExportEncoding, JobFile, LocalFile};
use super::quotes::MAX_ROW_BYTES;
use super::store::Store;
use crate::error::{Code, Error, Result};
use crate::head_tail::unfinished_character;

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

/// Refuses a target that an export must not overwrite. `file` is the file at `target`. Blocks.
pub fn check_target(target: &Path, file: &dyn JobFile, input: &Path, database: &Path) -> Result<()> {
    let is_database = |suffix: &str| {
        let mut part = database.as_os_str().to_owned();
        part.push(suffix);
        is_same_file(target, part.as_ref())
    };
    let refuse = |what: &str| {
        Err(Code::InvalidArguments.error(format!("The output cannot go to {}, which is {what}.", target.display())))
    };
    if target.is_dir() {
        return refuse("a folder");
    }
    if is_same_file(target, input) {
        return refuse("the job's input");
    }
    if ["", "-wal", "-shm"].into_iter().any(is_database) {
        return refuse("the job database");
    }
    match file.open().and_then(is_an_export) {
        Ok(true) => Ok(()),
        Ok(false) => refuse("a file that is no export of a job. Name a new file, or delete that one first"),
        // There is no file to overwrite. If none can be made there either, the export reports that.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Err(error) => Err(not_written(target, &format!("what is there cannot be read ({error})"))),
    }
}

/// Whether the file's header ends with the `COLUMNS` that an export adds. An empty file has nothing to lose, so it
/// counts too.
fn is_an_export(file: Box<dyn Read + '_>) -> io::Result<bool> {
    let mut start = Vec::new();
    DecodeReaderBytes::new(file).take(MAX_ROW_BYTES as u64).read_to_end(&mut start)?;
    let has_our_header = |at: usize| {
        let mut reader = csv::ReaderBuilder::new().delimiter(start[at]).has_headers(false).from_reader(&start[..]);
        let Some(Ok(header)) = reader.records().next() else { return false };
        let is_ours = |(name, ours): (&str, &str)| {
            let number = name.strip_prefix(ours).map(|rest| rest.strip_prefix('_').unwrap_or(rest));
            number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
        };
        header.len() > COLUMNS.len() && header.iter().rev().zip(COLUMNS.into_iter().rev()).all(is_ours)
    };
    // The file's separator is unknown, so try the byte that comes before the name of one of our columns.
    let separators = memchr::memmem::find_iter(&start, "attempt_count").take(8).filter_map(|at| at.checked_sub(1));
    Ok(start.is_empty() || separators.into_iter().any(has_our_header))
}

/// Writes the export to `to`, or else to the job's output path, and returns the path. If `output` is set, it is used
/// instead of the local file there. Blocks.
pub fn write(
    store: &Store,
    id: &str,
    to: Option<PathBuf>,
    output: Option<&dyn JobFile>,
    database: &Path,
) -> Result<PathBuf> {
    let job = store.definition(id)?;
    let target = LocalFile(to.unwrap_or_else(|| job.output_csv_path.clone()));
    let output = output.unwrap_or(&target);
    let failed = |error: io::Error| not_written(&target.0, &error);
    let mut draft = tempfile::tempfile_in(database.parent().unwrap_or(database)).map_err(failed)?;
    write_rows(store, &job, &draft, &target.0)?;
    // Check again, because the user may have saved a file there while the job ran.
    check_target(&target.0, output, &job.csv_path, database)?;
    draft.rewind().and_then(|()| output.replace(&mut draft)).map_err(failed)?;
    Ok(target.0)
}

/// Takes UTF-8, cut anywhere, and writes it in the export's encoding.
struct Encoder<'a> {
    file: &'a File,
    encoding: ExportEncoding,
    unfinished: Vec<u8>,
}

impl Write for Encoder<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.encoding != ExportEncoding::Utf16 {
            return self.file.write(bytes);
        }
        self.unfinished.extend(bytes);
        let whole = self.unfinished.len() - unfinished_character(&self.unfinished);
        let encoded: Vec<u8> =
            String::from_utf8_lossy(&self.unfinished[..whole]).encode_utf16().flat_map(u16::to_le_bytes).collect();
        self.unfinished.drain(..whole);
        self.file.write_all(&encoded).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn not_written(target: &Path, error: &dyn std::fmt::Display) -> Error {
    Code::Io.error(format!("The results could not be written to {}: {error}.", target.display()))
}

fn write_rows(store: &Store, job: &Definition, file: &File, target: &Path) -> Result<()> {
    let mut encoder = Encoder { file, encoding: job.export_encoding, unfinished: Vec::new() };
    if job.export_encoding != ExportEncoding::Utf8 {
        encoder.write_all("\u{feff}".as_bytes()).map_err(|error| not_written(target, &error))?;
    }
    let mut writer = csv::WriterBuilder::new().delimiter(job.separator as u8).from_writer(encoder);
    let mut write_row = |cells: &mut dyn Iterator<Item = &str>| {
        writer
            .write_record(cells.map(as_text).map(|cell| cell.into_owned()))
            .map_err(|error| not_written(target, &error))
    };
    write_row(&mut headers(&job.headers).iter().map(String::as_str))?;
    store.each_item(job, 0, u64::MAX, |item| {
        let row_index = item.row_index.to_string();
        let attempts = item.attempt_count.to_string();
        let ours = [
            Some(&*job.id),
            Some(&item.item_id),
            Some(&row_index),
            item.source_id.as_deref(),
            Some(item.status.into()),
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

/// The export's header: the input's columns, then ours. If a name is in both, ours gets a number.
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

/// Puts an apostrophe before a cell that starts like a formula, so that a spreadsheet does not run it.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_number = || {
        cell.starts_with(['+', '-'])
            && cell[1..].trim_end_matches('%').replace([',', '.'], "").parse::<f64>().is_ok_and(f64::is_finite)
    };
    let is_formula = cell.starts_with(['\t', '\r'])
        || (cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.trim().len() > 1 && !is_number());
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}
