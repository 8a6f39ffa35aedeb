//! What the tree says to the host that runs its threads, and what the host may answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ts_rs::TS;

use super::mail::Message;
use super::tree::Info;
use crate::callback::Callback;

pub struct Host {
    pub create: Arc<dyn Callback>,
    pub prompt: Arc<dyn Callback>,
    pub abort: Option<Arc<dyn Callback>>,
    pub fork: Option<Arc<dyn Callback>>,
}

/// The argument of `create`.
#[serde_with::skip_serializing_none]
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "NewAgentThread")]
pub struct NewThread {
    #[serde(flatten)]
    #[ts(skip)]
    pub agent: Info,
    pub parent_thread_id: String,
    /// The agent works on a row of a CSV job, and needs the tool to report with.
    pub worker: bool,
    pub instructions: String,
    #[ts(type = "Record<string, unknown>")]
    pub settings: Map<String, Value>,
    #[ts(type = "HistoryItem[]", optional)]
    pub history: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub thread_id: String,
    pub transcript_path: Option<String>,
}

/// The argument of `fork`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parent<'a> {
    pub thread_id: &'a str,
}

/// The argument of `prompt`.
#[derive(Serialize, TS)]
#[ts(rename = "AgentPrompt")]
pub struct Prompt {
    #[serde(flatten)]
    #[ts(skip)]
    pub agent: Info,
    /// `context` and `messages` as one user message.
    pub text: String,
    pub messages: Vec<Message>,
    /// What hooks have added.
    pub context: Vec<String>,
}

/// A turn's final answer.
#[derive(Default, Deserialize)]
pub struct Answer {
    pub text: String,
    pub encrypted: Option<String>,
}

impl Thread {
    /// Reads what `create` returned: a thread's id alone, or an object.
    pub fn read(returned: Value) -> Result<Self, String> {
        let thread = match returned {
            Value::String(thread_id) => Ok(Self { thread_id, transcript_path: None }),
            object => serde_json::from_value(object),
        };
        thread
            .ok()
            .filter(|thread| !thread.thread_id.is_empty())
            .ok_or("create did not return the id of a thread".into())
    }
}

impl Answer {
    /// Reads what `prompt` returned: nothing, a text alone, or an object.
    pub fn read(returned: Value) -> Result<Self, String> {
        match returned {
            Value::Null => Ok(Self::default()),
            Value::String(text) => Ok(Self { text, encrypted: None }),
            object @ Value::Object(_) => serde_json::from_value(object).map_err(drop),
            _ => Err(()),
        }
        .map_err(|()| "prompt returned neither a string nor { text }".into())
    }
}
