//! The settings and callbacks of a tree of agents, and the profile of one agent.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;
use ts_rs::TS;

use super::hooks::Hook;
use super::host::Host;
use super::mail::Waker;
use super::roles::{Model, Role};
use super::{Agents, Info};
use crate::callback::Callback;
use crate::error::{Code, Result};

#[derive(Clone, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(rename = "AgentSettings")]
pub struct Config {
    /// With none, any model and effort is passed on to the host.
    pub models: Vec<Model>,
    /// These shadow `default`, `explorer` and `worker`. A role's model and effort cannot be overridden.
    pub roles: IndexMap<String, Role>,
    /// Running turns in the whole tree, the root's included. Default: 8.
    pub max_threads: usize,
    /// Levels below the root. Default: 2.
    pub max_depth: usize,
    /// For `create`, `fork` and each hook. Default: 30,000.
    pub host_timeout_ms: u64,
    /// Default: 2 hours.
    pub turn_timeout_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            roles: IndexMap::new(),
            max_threads: 8,
            max_depth: 2,
            host_timeout_ms: 30_000,
            turn_timeout_ms: 7_200_000,
        }
    }
}

impl Config {
    pub(super) fn host_timeout(&self) -> Duration {
        Duration::from_millis(self.host_timeout_ms)
    }
}

pub struct Callbacks {
    /// Runs the children's threads. Without a host, the tree is only the root's mailbox.
    pub host: Option<Host>,
    pub hooks: Vec<Hook>,
    pub waker: Option<Arc<dyn Waker>>,
    /// Returns a guard that keeps the host's process from exiting while it is held.
    pub keep_alive: Box<dyn Fn() -> Box<dyn Send> + Send + Sync>,
    pub on_event: Option<Arc<dyn Callback>>,
    pub on_thread: Option<Box<OnThread>>,
}

/// Called with a child's new thread before its first turn. An error refuses the thread. The token is cancelled when the
/// child is shut down.
pub type OnThread = dyn Fn(&Arc<Agents>, &Info, CancellationToken) -> Result<(), String> + Send + Sync;

/// What an agent runs with, and hands down.
#[derive(Clone, Default, Deserialize, Serialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(rename = "AgentProfile", optional_fields)]
pub struct Profile {
    /// Also the session that the gate wakes. Default: `root`.
    pub thread_id: Option<String>,
    pub transcript_path: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub instructions: String,
    pub skill_instructions: String,
    pub include_skill_instructions: Option<bool>,
    pub read_only: bool,
    /// Such as `cwd`, `approvalPolicy`, `sandbox` and `environments`. A read-only child's `sandbox` is `read-only`.
    #[ts(type = "Record<string, unknown>")]
    pub settings: Map<String, Value>,
}

impl Profile {
    pub(super) fn change(&mut self, changes: Map<String, Value>) -> Result<()> {
        let mut fields = json!(self);
        changes.into_iter().for_each(|(name, value)| fields[name] = value);
        *self = serde_path_to_error::deserialize(fields)
            .map_err(|error| Code::InvalidArguments.error(format!("root is not valid: {error}")))?;
        Ok(())
    }

    pub(super) fn all_instructions(&self) -> String {
        let skills = if self.include_skill_instructions == Some(false) { "" } else { &self.skill_instructions };
        [&self.instructions, skills].join("\n\n").trim().into()
    }
}
