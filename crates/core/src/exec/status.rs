//! The statuses that commands report. Their names, in snake case, are part of the public API.

use schemars::JsonSchema;
use serde::Serialize;
use ts_rs::TS;

/// The status in a result of `exec_command` or `write_stdin`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, strum::Display, JsonSchema, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PolledStatus {
    #[default]
    Running,
    /// The command exited by itself, with any code.
    Completed,
    Killed,
    /// The command could not be followed to its end.
    Error,
}

/// The status of a call of `bash`, or of its check or stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema, TS)]
#[serde(rename_all = "snake_case")]
pub enum BashStatus {
    #[default]
    Success,
    Running,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema, TS)]
#[serde(rename_all = "snake_case")]
pub enum BackgroundStatus {
    #[default]
    Running,
    /// The command exited with 0.
    Completed,
    Failed,
    Timeout,
    /// Only the reply to a stop says this. A snapshot calls a stopped command failed.
    Stopped,
    /// No command has the id.
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum PollingState {
    Waiting,
    /// The command has been silent through many polls.
    NeedsDiagnosis,
}
