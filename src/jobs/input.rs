//! Reads a job's CSV file into the store, as a stream. Values stay exactly as they were typed.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::model::{Definition, JobRequest, default_output};
use super::store::NewItem;
use super::template::{Template, find_column, unknown_column};
use super::{Jobs, dialect, export, quotes, worker};
use crate::error::{Code, Error, Result};

const SAMPLE_BYTES: u64 = 1 << 20;
const MAX_COLUMNS: usize = 16_384;
/// Each batch is a transaction, so that other jobs get their turn during a long import.
const BATCH_ROWS: usize = 5000;
const BATCH_BYTES: usize = 4 << 20;

/// Returns the new job's id. After an error, nothing of it is left. Blocks.
pub fn import(request: JobRequest, jobs: &Jobs, is_cancelled: impl Fn() -> bool) -> Result<String> {
    if request.instruction.trim().is_empty() {
        return Err(Code::InvalidArguments.error("The instruction must not be blank."));
    }
    request.output_schema.as_ref().map(worker::validator).transpose()?;
    let path = request.csv_path.clone();
    let refuse =
        |problem: String| Code::InvalidCsv.error(format!("{}: {}.", path.display(), problem.trim_end_matches('.')));
    let names = [Template::names(&request.instruction), Vec::from_iter(request.id_column.clone())].concat();
    let input = request.input.clone();
    let file = input.as_ref().map_or_else(|| open(&path), |input| input.open());
    let mut table = Table::open(file, &names).map_err(refuse)?;
    Template::new(&request.instruction, &table.headers).map_err(refuse)?;
    let id_column = |name: &str| {
        find_column(&table.headers, name)?
            .ok_or_else(|| unknown_column(&format!("The id column {name:?}"), &table.headers))
    };
    let id_column = request.id_column.as_deref().map(id_column).transpose().map_err(refuse)?;

    let definition = define(request, &table);
    export::check_target(&definition.output_csv_path, &path, &jobs.path)?;
    let lease = jobs.leases.take(&definition.id)?;
    let key = jobs.store.lock().as_mut().ok_or_else(super::closed)?.begin_import(&definition, &lease.id)?;
    let mut copy_rows = || loop {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(values) = table.next_row().map_err(refuse)? else { break };
            bytes += values.iter().map(|value| value.len() + size_of::<String>()).sum::<usize>();
            batch.push(NewItem {
                source_id: id_column.map(|at| values[at].clone()).filter(|id| !id.trim().is_empty()),
                values,
            });
        }
        match batch.is_empty() {
            _ if is_cancelled() => return Err(Error::aborted()),
            true => return Ok(()),
            false => jobs.store.lock().as_mut().ok_or_else(super::closed)?.add_items(key, &batch)?,
        }
    };
    let copied = copy_rows();
    let ended = jobs.store.lock().as_mut().ok_or_else(super::closed)?.end_import(key, copied.is_ok());
    copied.and(ended).map(|()| definition.id)
}

fn define(request: JobRequest, table: &Table) -> Definition {
    Definition {
        key: 0,
        output_csv_path: request.output_csv_path.unwrap_or_else(|| default_output(&request.csv_path, &request.id)),
        id: request.id,
        owner: request.owner,
        headers: table.headers.clone(),
        separator: table.separator.into(),
        instruction: request.instruction,
        output_schema: request.output_schema,
        max_concurrency: request.max_concurrency.unwrap_or(16).clamp(1, 64),
        max_runtime_seconds: request.max_runtime_seconds.unwrap_or(1800).max(1),
        max_attempts: request.max_attempts.unwrap_or(1).clamp(1, 100),
        csv_path: request.csv_path,
    }
}

fn open<'a>(path: &Path) -> io::Result<Box<dyn Read + 'a>> {
    if path.metadata()?.is_file() { Ok(Box::new(File::open(path)?)) } else { Err(io::Error::other("it is not a file")) }
}

struct Table<'a> {
    reader: csv::Reader<quotes::Checked<Box<dyn Read + 'a>>>,
    record: csv::ByteRecord,
    headers: Vec<String>,
    separator: u8,
    /// How many lines come before the header.
    skipped: u64,
    is_fenced: bool,
}

impl<'a> Table<'a> {
    fn open(file: io::Result<Box<dyn Read + 'a>>, names: &[String]) -> Result<Self, String> {
        let cannot_read = |error: io::Error| format!("it cannot be read: {error}");
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file.map_err(cannot_read)?);
        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(cannot_read)?;
        let dialect::Dialect { separator, offset } = dialect::detect(&sample, names)?;
        let is_fenced = sample[..offset].starts_with(dialect::FENCE.as_bytes());
        let skipped = sample.drain(..offset).filter(|byte| *byte == b'\n').count() as u64;

        let checked =
            quotes::Checked::new(Box::new(Cursor::new(sample).chain(text)) as Box<dyn Read>, separator, skipped + 1);
        let reader =
            csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(checked);
        let mut table =
            Self { reader, record: csv::ByteRecord::new(), headers: Vec::new(), separator, skipped, is_fenced };
        let (_, mut cells) = table.next_cells()?.ok_or("it has no header row")?;
        while cells.pop_if(|cell| cell.trim().is_empty()).is_some() {}
        let name = |(number, cell): (usize, &String)| {
            if cell.trim().is_empty() { format!("column_{number}") } else { cell.trim().into() }
        };
        table.headers = (1..).zip(&cells).map(name).collect();

        let mut seen = HashSet::new();
        match table.headers.iter().find(|header| !seen.insert(*header)) {
            Some(repeated) => Err(format!("the header {repeated:?} is repeated")),
            None if table.headers.len() > MAX_COLUMNS => Err("it has over 16,384 columns".into()),
            None => Ok(table),
        }
    }

    /// As many values as there are headers.
    fn next_row(&mut self) -> Result<Option<Vec<String>>, String> {
        let Some((line, mut values)) = self.next_cells()? else { return Ok(None) };
        let (count, columns) =
            (values.iter().rposition(|value| !value.trim().is_empty()).map_or(0, |last| last + 1), self.headers.len());
        if count > columns {
            let (separator, header) = (char::from(self.separator), self.skipped + 1);
            return Err(format!(
                "row {line} has {count} values, but the header in row {header} has {columns}. Quote any value that contains {separator:?}"
            ));
        }
        values.resize(columns, String::new());
        Ok(Some(values))
    }

    /// The next row that is not empty, and its line.
    fn next_cells(&mut self) -> Result<Option<(u64, Vec<String>)>, String> {
        while self.reader.read_byte_record(&mut self.record).map_err(|error| error.to_string())? {
            let line = self.reader.get_mut().next_row_line();
            let cells: Result<Vec<String>, _> =
                self.record.iter().map(|cell| str::from_utf8(cell).map(str::to_owned)).collect();
            match cells {
                Err(_) => return Err(format!("row {} is not valid UTF-8. Save the file as CSV UTF-8", line)),
                Ok(cells) if cells.iter().all(|cell| cell.trim().is_empty()) => {}
                Ok(cells) if self.is_fenced && cells == [dialect::FENCE] => {}
                Ok(cells) => return Ok(Some((line, cells))),
            }
        }
        Ok(None)
    }
}
