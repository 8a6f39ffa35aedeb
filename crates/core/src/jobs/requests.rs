//! What a caller asks of CSV jobs. Each type is the options of a method, and most are also the input of a tool.
//!
//! A field's comment goes to `index.d.ts`. A model is told the same, unless `schemars` has another text for it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use ts_rs::TS;

use crate::error::{Code, Result};

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "CsvJobOptions", rename_all = "camelCase", optional_fields)]
pub struct CsvJob {
    pub csv_path: PathBuf,
    /// `{column}` becomes the row's value. `{{` and `}}` are literal braces.
    #[schemars(description = "The task for one row. {column} becomes its value.")]
    pub instruction: String,
    /// The input's encoding, such as `windows-1252`. Default: UTF-8. A byte-order mark overrides it.
    #[schemars(description = "If not UTF-8, such as windows-1252.")]
    pub encoding: Option<String>,
    /// The column that names each item. Default: items are `row-1`, `row-2`, …
    #[schemars(description = "")]
    pub id_column: Option<String>,
    /// Default: `<stem>.agent-job-<start of the job's id>.csv`, beside the input. A file there is replaced only if it is an export.
    #[schemars(description = "")]
    pub output_csv_path: Option<PathBuf>,
    /// A JSON Schema for each result.
    #[schemars(with = "Option<Map<String, Value>>")]
    #[ts(optional, type = "object")]
    pub output_schema: Option<Value>,
    /// How many workers run at once, from 1 to 64. Default: 16.
    #[schemars(description = "")]
    pub max_concurrency: Option<u64>,
    /// For each row. Default 1800
    pub max_runtime_seconds: Option<u64>,
    /// How often a row is tried. Default: 1.
    #[schemars(description = "")]
    pub max_attempts: Option<u64>,
    /// Resolve as soon as the job has started. `wait` gives its end.
    #[schemars(description = "Return at once. Its end reaches you by itself.")]
    pub background: Option<bool>,
}

impl CsvJob {
    /// Makes the paths absolute, for files on this machine. A relative path starts at the host's working folder.
    pub fn with_local_paths(self) -> Result<Self> {
        let csv_path = local_path("csvPath", &self.csv_path)?;
        let output_csv_path = self.output_csv_path.map(|path| local_path("outputCsvPath", &path)).transpose()?;
        Ok(Self { csv_path, output_csv_path, ..self })
    }
}

/// The absolute form of the path that `option` names.
pub fn local_path(option: &str, path: &Path) -> Result<PathBuf> {
    if path.to_string_lossy().trim().is_empty() {
        return Err(Code::InvalidArguments.error(format!("{option} must not be blank")));
    }
    Ok(std::path::absolute(path)?)
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "JobResult", rename_all = "camelCase", optional_fields)]
pub struct Report {
    pub job_id: String,
    pub item_id: String,
    #[schemars(with = "Map<String, Value>")]
    #[ts(type = "unknown")]
    pub result: Value,
    /// Start no more rows.
    pub stop: Option<bool>,
}

#[derive(Deserialize, TS)]
#[ts(optional_fields)]
pub struct ItemRange {
    /// For `items`: the first row. Default: 0.
    pub offset: Option<u64>,
    /// For `items`: how many rows. Default: 1,000.
    pub limit: Option<u64>,
}
