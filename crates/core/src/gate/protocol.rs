//! What the gate is told, and what it asks for. Times are in milliseconds.

use serde::{Deserialize, Serialize};

use super::history::Verdict;

/// The id that the driver gives to one call of `dispatch`.
pub type PromptId = u64;
/// Names one timer or one check, so that a late answer to an old one is ignored.
pub type Token = u64;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Dispatch(Prompt),
    Cancel {
        id: PromptId,
    },
    Release {
        holders: Vec<String>,
        prefixes: Vec<String>,
    },
    Timer {
        token: Token,
    },
    /// The answer to `CheckStatus`. `busy` is `None` if the check failed or timed out.
    Status {
        token: Token,
        busy: Option<bool>,
    },
    History {
        token: Token,
        verdict: Verdict,
    },
    Sent {
        id: PromptId,
        outcome: SendOutcome,
    },
    Busy,
    Idle,
    Error,
    Deleted,
    /// Forgets the session, failing what it has queued.
    Clear,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    pub id: PromptId,
    pub source: String,
    /// Prompts with the same key are duplicates.
    #[serde(deserialize_with = "digest")]
    pub key: u128,
    pub behavior: Behavior,
    /// Whether a busy session blocks this prompt. `asks_status` is whether the host can be asked if the session is
    /// busy.
    pub respects_busy: bool,
    pub asks_status: bool,
    pub reads_history: bool,
    pub has_listener: bool,
    pub times: Times,
}

fn digest<'de, D: serde::Deserializer<'de>>(key: D) -> Result<u128, D::Error> {
    Ok(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, String::deserialize(key)?.as_bytes()).as_u128())
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Behavior {
    Enqueue,
    /// Gives up if the session is reserved, or other prompts are queued.
    Defer,
    /// Makes one attempt, even if other prompts are queued.
    Once,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Times {
    pub settle_ms: f64,
    pub post_dispatch_hold_ms: f64,
    pub dispatch_timeout_ms: f64,
    pub history_timeout_ms: f64,
    pub queue_retry_ms: f64,
    pub semantic_dedupe_hold_ms: Option<f64>,
    pub stale_history_ms: f64,
    pub turn_start_timeout_ms: f64,
}

const CHECK_TIMEOUT_MS: f64 = 5000.0;

impl Default for Times {
    fn default() -> Self {
        Self {
            settle_ms: 150.0,
            post_dispatch_hold_ms: 2000.0,
            dispatch_timeout_ms: 30_000.0,
            history_timeout_ms: CHECK_TIMEOUT_MS,
            queue_retry_ms: 250.0,
            semantic_dedupe_hold_ms: None,
            stale_history_ms: 10_000.0,
            turn_start_timeout_ms: 15_000.0,
        }
    }
}

impl Times {
    pub fn send_timeout(&self) -> Option<f64> {
        Some(self.dispatch_timeout_ms).filter(|ms| *ms > 0.0)
    }

    pub fn status_timeout(&self) -> f64 {
        self.send_timeout().map_or(CHECK_TIMEOUT_MS, |ms| ms.min(CHECK_TIMEOUT_MS))
    }

    pub fn history_timeout(&self) -> f64 {
        self.send_timeout().map_or(self.history_timeout_ms, |ms| ms.min(self.history_timeout_ms))
    }

    pub fn dedupe_hold(&self) -> f64 {
        self.semantic_dedupe_hold_ms.unwrap_or(if self.post_dispatch_hold_ms > 0.0 { 15_000.0 } else { 0.0 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SendOutcome {
    Accepted,
    /// The prompt certainly did not arrive.
    Refused,
    /// The send failed or timed out, but the prompt may have arrived all the same.
    Unknown,
    /// At the last moment, there was nothing to send.
    Withdrawn,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    /// Replaces the session's one timer.
    SetTimer {
        token: Token,
        ms: f64,
        keep_alive: bool,
    },
    ClearTimer,
    KeepAlive {
        keep_alive: bool,
    },
    CheckStatus {
        id: PromptId,
        token: Token,
        timeout_ms: f64,
    },
    ReadHistory {
        id: PromptId,
        token: Token,
        timeout_ms: f64,
    },
    Send {
        id: PromptId,
        timeout_ms: Option<f64>,
    },
    /// Answers the caller of `dispatch`, unless it has had an answer already. The prompt has not ended yet.
    Reply {
        id: PromptId,
        result: Outcome,
    },
    /// Reports the prompt's final outcome, exactly once. This is also the caller's answer, if it has had none.
    Settle {
        id: PromptId,
        result: Outcome,
    },
    /// The prompt `id` is a duplicate of `into`, and ends when that does.
    Merge {
        id: PromptId,
        into: PromptId,
    },
    Released,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Outcome {
    Dispatched,
    Queued {
        queued_by: String,
        position: usize,
    },
    Reserved {
        reserved_by: String,
    },
    Active,
    /// `reason` is `None` when the driver has the error itself.
    Failed {
        reason: Option<&'static str>,
        dispatch_attempted: bool,
    },
}
