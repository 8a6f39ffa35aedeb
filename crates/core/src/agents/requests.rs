//! What an agent asks of its tree. Each type is both the options of a method and the input of a tool.
//!
//! A field's comment goes to `index.d.ts` and to the model. A field that `schemars` skips is only for the host.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use ts_rs::TS;

use super::Profile;

#[derive(Default, Deserialize, JsonSchema, TS)]
#[ts(rename = "SpawnAgentOptions", rename_all = "camelCase", optional_fields)]
pub struct SpawnRequest {
    /// The whole task.
    pub message: String,
    /// Reaches the child as a block of its own, unread.
    #[schemars(skip)]
    pub encrypted: Option<String>,
    /// Its name in paths: a-z, 0-9 and _.
    pub task_name: Option<String>,
    pub agent_type: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// Let it see this conversation so far.
    pub fork_context: Option<bool>,
    /// The profile that the child inherits, if not its parent's present one.
    #[serde(skip)]
    pub inherited: Option<Arc<Profile>>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "SendMessageOptions", optional_fields)]
pub struct SendMessage {
    /// An agent's id or path.
    pub target: String,
    pub message: String,
    /// Reaches the agent as a block of its own, unread.
    #[schemars(skip)]
    pub encrypted: Option<String>,
    /// Stop its turn first.
    pub interrupt: Option<bool>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "WaitAgentOptions", rename_all = "camelCase", optional_fields)]
pub struct WaitAgent {
    /// Ids or paths. Default: all of your children.
    pub targets: Option<Vec<String>>,
    /// Default 30000; at most an hour.
    pub timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "CloseAgentOptions")]
pub struct CloseAgent {
    /// An agent's id or path.
    pub target: String,
}
