//! Checks a job's request against its CSV file, and copies the rows into the store, as a stream.

use encoding_rs::Encoding;

use super::columns::Columns;
use super::model::{Definition, JobFile, JobRequest, LocalFile, default_output};
use super::store::NewItem;
use super::table::Table;
use super::template::Template;
use super::{Jobs, export};
use crate::error::{Code, Error, Result};
use crate::size::MIB;

const MAX_INSTRUCTION_BYTES: usize = MIB;
/// Each batch is a transaction, so that other jobs get their turn during a long import.
const BATCH_ROWS: usize = 5000;
const BATCH_BYTES: usize = 4 * MIB;

/// Copies the CSV's rows into a new job and returns its id. After an error, nothing of the job is left. Blocks.
pub fn import(
    request: JobRequest,
    output: Option<&dyn JobFile>,
    jobs: &Jobs,
    is_cancelled: impl Fn() -> bool,
) -> Result<String> {
    if request.job.instruction.trim().is_empty() {
        return Err(Code::InvalidArguments.error("The instruction must not be blank."));
    }
    if request.job.instruction.len() > MAX_INSTRUCTION_BYTES {
        return Err(Code::InvalidArguments.error("The instruction is over the limit of 1 MiB."));
    }
    let encoding = request.job.encoding.as_deref().map(find_encoding).transpose()?;
    let input = LocalFile(request.job.csv_path.clone());
    let refuse =
        |problem: String| Code::InvalidCsv.error(format!("{}: {}.", input.0.display(), problem.trim_end_matches('.')));
    let names = [Template::names(&request.job.instruction), Vec::from_iter(request.job.id_column.clone())].concat();
    let mut table = Table::open(request.input.as_deref().unwrap_or(&input).open(), encoding, &names).map_err(refuse)?;
    let UsedColumns { id_column, mut width } = used_columns(&request, &table).map_err(refuse)?;

    let mut definition = define(&request, &table);
    let target = LocalFile(definition.output_csv_path.clone());
    export::check_target(&target.0, output.unwrap_or(&target), &input.0, &jobs.path)?;
    let lease = jobs.leases.take(&definition.id)?;
    definition.key = jobs.store.lock().as_mut().ok_or_else(super::closed)?.begin_import(&definition, &lease.id)?;
    let mut copy_rows = || loop {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(values) = table.next_row().map_err(refuse)? else { break };
            bytes += values.iter().map(|value| value.len() + size_of::<String>()).sum::<usize>();
            width = width.max(values.len());
            let source_id = id_column.and_then(|at| values.get(at).cloned()).filter(|id| !id.trim().is_empty());
            batch.push(NewItem { source_id, values });
        }
        match batch.is_empty() {
            _ if is_cancelled() => return Err(Error::aborted()),
            true => return Ok(()),
            false => jobs.store.lock().as_mut().ok_or_else(super::closed)?.add_items(definition.key, &batch)?,
        }
    };
    let copied = copy_rows();
    // Drop the header's trailing blank cells that have no values below them, which is known only after the last row.
    definition.headers.truncate(width);
    let ended = jobs.store.lock().as_mut().ok_or_else(super::closed)?.end_import(&definition, copied.is_ok());
    copied.and(ended).map(|()| definition.id)
}

fn find_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Code::InvalidArguments.error(format!(
            "{label:?} is not a known encoding. Use a name such as windows-1252, shift_jis or utf-16le."
        ))
    })
}

struct UsedColumns {
    id_column: Option<usize>,
    /// How many columns there are, up to the last that has a name in the header or in the request.
    width: usize,
}

fn used_columns(request: &JobRequest, table: &Table) -> Result<UsedColumns, String> {
    let columns = Columns::new(&table.header.names);
    let find_id = |name: &str| columns.find(name)?.ok_or_else(|| columns.unknown(&format!("The id column {name:?}")));
    let template = Template::new(&request.job.instruction, &columns)?;
    let id_column = request.job.id_column.as_deref().map(find_id).transpose()?;
    let mut width = table.header.named_count;
    for column in template.columns().chain(id_column) {
        table.header.check_is_the_only(column)?;
        width = width.max(column + 1);
    }
    Ok(UsedColumns { id_column, width })
}

fn define(request: &JobRequest, table: &Table) -> Definition {
    let default_output = || default_output(&request.job.csv_path, &request.id);
    Definition {
        key: 0,
        id: request.id.clone(),
        owner: request.owner.clone(),
        csv_path: request.job.csv_path.clone(),
        output_csv_path: request.job.output_csv_path.clone().unwrap_or_else(default_output),
        headers: table.header.names.clone(),
        separator: table.separator.into(),
        export_encoding: table.export_encoding,
        instruction: request.job.instruction.clone(),
        output_schema: request.job.output_schema.clone(),
        max_concurrency: request.job.max_concurrency.unwrap_or(16).clamp(1, 64),
        max_runtime_seconds: request.job.max_runtime_seconds.unwrap_or(1800).max(1),
        max_attempts: request.job.max_attempts.unwrap_or(1).clamp(1, 100),
    }
}
