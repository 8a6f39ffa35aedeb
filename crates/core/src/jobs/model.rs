//! A job and its items, as callers give and see them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use super::requests::CsvJob;
use super::status::{ItemStatus, JobStatus};

pub struct JobRequest {
    /// From [`new_id`].
    pub id: String,
    pub owner: Option<Owner>,
    /// If set, the input is read from here instead of from the local file at `csv_path`.
    pub input: Option<Arc<dyn JobFile>>,
    /// The job's options, with absolute paths.
    pub job: CsvJob,
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn default_output(csv_path: &Path, id: &str) -> PathBuf {
    let stem = csv_path.file_stem().unwrap_or_default().to_string_lossy();
    csv_path.with_file_name(format!("{stem}.agent-job-{}.csv", &id[..8]))
}

/// A job's input or export file, on this machine or another. Its methods block.
pub trait JobFile: Send + Sync {
    fn open(&self) -> io::Result<Box<dyn Read + '_>>;
    fn replace(&self, content: &mut dyn Read) -> io::Result<()>;
}

/// A path on this machine.
pub struct LocalFile(pub PathBuf);

impl JobFile for LocalFile {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        if !self.0.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        Ok(Box::new(std::fs::File::open(&self.0)?))
    }

    fn replace(&self, content: &mut dyn Read) -> io::Result<()> {
        crate::workspace::write_local_file(&self.0, content)
    }
}

/// The encoding of an export. Excel reads a file without a byte-order mark in the system's own encoding, so an input
/// that may come from Excel gets an export with one.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportEncoding {
    #[default]
    Utf8,
    MarkedUtf8,
    /// Only in this encoding does Excel split a `.csv` file at tabs.
    Utf16,
}

/// Where a model started a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub conversation: String,
    pub workspace: String,
}

/// What never changes about a job. It is stored as JSON, so a new field needs a default or a migration.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    #[serde(skip)]
    pub key: i64,
    pub id: String,
    pub csv_path: PathBuf,
    pub output_csv_path: PathBuf,
    pub headers: Vec<String>,
    pub separator: char,
    #[serde(default)]
    pub export_encoding: ExportEncoding,
    pub instruction: String,
    pub output_schema: Option<Value>,
    pub max_concurrency: u64,
    pub max_runtime_seconds: u64,
    pub max_attempts: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, Serialize, TS)]
#[ts(rename_all = "camelCase")]
pub struct Job {
    pub job_id: String,
    #[ts(inline)]
    pub status: JobStatus,
    /// A live process is working on it. A running job that is not active was interrupted, and can be resumed.
    pub active: bool,
    pub csv_path: PathBuf,
    pub output_csv_path: PathBuf,
    pub total_items: u64,
    pub pending_items: u64,
    pub running_items: u64,
    pub completed_items: u64,
    pub failed_items: u64,
    /// Why it stopped, or why its results could not be exported.
    pub job_error: Option<String>,
    /// The first five.
    pub failed_item_errors: Option<Vec<FailedItem>>,
    pub created_at: String,
    #[serde(skip)]
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, Serialize, JsonSchema, TS)]
#[ts(rename = "FailedJobItem", rename_all = "camelCase")]
pub struct FailedItem {
    pub item_id: String,
    pub source_id: Option<String>,
    pub last_error: Option<String>,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "JobItem")]
pub struct Item {
    pub item_id: String,
    pub row_index: u64,
    pub source_id: Option<String>,
    #[ts(type = "Record<string, string>")]
    pub row: IndexMap<String, String>,
    #[ts(inline)]
    pub status: ItemStatus,
    pub attempt_count: u64,
    pub last_error: Option<String>,
    #[ts(type = "Record<string, unknown> | null")]
    pub result: Option<Box<serde_json::value::RawValue>>,
    pub reported_at: Option<String>,
    pub completed_at: Option<String>,
}

/// An item that a runner has taken.
pub struct Claim {
    pub row_index: u64,
    pub item_id: String,
    /// The row's values, without the empty ones at the end.
    pub values: Vec<String>,
}

/// How one attempt at an item ended.
pub enum Attempt {
    /// `result` is a JSON object. `stop` cancels the job.
    Completed {
        result: String,
        stop: bool,
    },
    Failed {
        error: String,
        stop: bool,
    },
    /// The attempt was stopped from outside, which does not count as a failure of the item.
    Abandoned,
}
