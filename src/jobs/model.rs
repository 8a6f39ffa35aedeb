//! A job and its items, as callers give and see them.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub struct JobRequest {
    /// Both paths are absolute.
    pub csv_path: PathBuf,
    pub output_csv_path: Option<PathBuf>,
    pub instruction: String,
    pub id_column: Option<String>,
    pub output_schema: Option<Value>,
    pub max_concurrency: Option<u64>,
    pub max_runtime_seconds: Option<u64>,
    pub max_attempts: Option<u64>,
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
    pub instruction: String,
    pub output_schema: Option<Value>,
    pub max_concurrency: u64,
    pub max_runtime_seconds: u64,
    pub max_attempts: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub job_id: String,
    pub status: String,
    /// A live process is working on it. A running job without one was interrupted.
    pub active: bool,
    pub csv_path: PathBuf,
    pub output_csv_path: PathBuf,
    pub total_items: u64,
    pub pending_items: u64,
    pub running_items: u64,
    pub completed_items: u64,
    pub failed_items: u64,
    pub job_error: Option<String>,
    pub failed_item_errors: Option<Vec<FailedItem>>,
    pub created_at: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct FailedItem {
    pub item_id: String,
    pub source_id: Option<String>,
    pub last_error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub item_id: String,
    pub row_index: u64,
    pub source_id: Option<String>,
    pub row: IndexMap<String, String>,
    pub status: String,
    pub attempt_count: u64,
    pub last_error: Option<String>,
    pub result: Option<Box<serde_json::value::RawValue>>,
    pub reported_at: Option<String>,
    pub completed_at: Option<String>,
}

/// An item that a runner has taken.
pub struct Claim {
    pub row_index: u64,
    pub item_id: String,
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
    /// It was stopped from outside, which is not the item's failure.
    Abandoned,
}
