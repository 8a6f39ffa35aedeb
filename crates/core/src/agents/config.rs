//! What a tree is set up with. `header.d.ts` documents each field.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::hooks::Hooks;
use super::mail::Waker;
use super::roles::{Model, Role};
use super::{Agents, Info};
use crate::callback::Callback;
use crate::error::{Code, Result};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// With none listed, any name is passed on to the host.
    pub models: Vec<Model>,
    pub roles: IndexMap<String, Role>,
    /// Running turns in the whole tree. The root always counts as one.
    pub max_threads: usize,
    pub max_depth: usize,
    pub host_timeout_ms: u64,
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
    /// Without one, the tree is only the root's mailbox.
    pub host: Option<Host>,
    pub hooks: Hooks,
    pub waker: Option<Arc<dyn Waker>>,
    /// The host does not exit while what this returns is held.
    pub keep_alive: Box<dyn Fn() -> Box<dyn Send> + Send + Sync>,
    pub on_event: Option<Arc<dyn Callback>>,
    pub on_thread: Option<Box<OnThread>>,
}

/// Hears of a child's thread before its first turn, and can refuse it. The token is cancelled when the child is shut down.
pub type OnThread = dyn Fn(&Arc<Agents>, &Info, CancellationToken) -> Result<(), String> + Send + Sync;

pub struct Host {
    pub create: Arc<dyn Callback>,
    pub prompt: Arc<dyn Callback>,
    pub abort: Option<Arc<dyn Callback>>,
    pub fork: Option<Arc<dyn Callback>>,
}

/// What an agent runs with, and hands down.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    pub thread_id: Option<String>,
    pub transcript_path: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub instructions: String,
    pub skill_instructions: String,
    pub include_skill_instructions: Option<bool>,
    pub read_only: bool,
    /// The folder, sandbox, approval policy and environments, in the host's own terms.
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
