//! The host's hooks around a child's turns. Their inputs and replies are in the usual hook protocol, so in snake_case.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::callback::{self, Callback};
use crate::error::{Code, Result};

#[derive(Clone, Copy, Default, PartialEq, Serialize, TS, strum::Display, strum::EnumString, strum::VariantNames)]
pub enum HookEvent {
    #[default]
    SubagentStart,
    UserPromptSubmit,
    SubagentStop,
}

#[derive(Clone)]
pub struct Hook {
    event: HookEvent,
    matcher: Option<Regex>,
    run: Arc<dyn Callback>,
}

#[derive(Clone, Default, Serialize, TS)]
pub struct HookInput {
    #[ts(inline)]
    pub hook_event_name: HookEvent,
    pub agent_id: String,
    pub agent_type: String,
    /// The parent's thread.
    pub session_id: Option<String>,
    /// The parent's transcript.
    pub transcript_path: Option<String>,
    pub agent_transcript_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub last_assistant_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub stop_hook_active: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookReply {
    decision: Option<String>,
    reason: Option<String>,
    hook_specific_output: Option<SpecificOutput>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpecificOutput {
    additional_context: Option<String>,
}

impl Hook {
    /// `matcher` is a regular expression for the whole agent type. An empty one, or `*`, matches every type.
    pub fn new(event: HookEvent, matcher: Option<&str>, run: Arc<dyn Callback>) -> Result<Self> {
        let pattern = matcher.filter(|pattern| !matches!(*pattern, "" | "*"));
        let matcher = pattern.map(|pattern| Regex::new(&format!("^(?:{pattern})$"))).transpose();
        let invalid = |error| Code::InvalidArguments.error(format!("A matcher of {event} is not valid: {error}"));
        Ok(Self { event, matcher: matcher.map_err(invalid)?, run })
    }
}

/// Runs the hooks of the input's event in turn. A hook that fails, times out or returns no valid reply is ignored.
pub async fn run(hooks: &[Hook], input: HookInput, time_limit: Duration) -> Vec<HookReply> {
    let mut replies = Vec::new();
    for Hook { event, matcher, run } in hooks {
        if *event == input.hook_event_name && matcher.as_ref().is_none_or(|it| it.is_match(&input.agent_type)) {
            let returned = callback::ask(&**run, &input, time_limit).await.unwrap_or_default();
            replies.extend(serde_json::from_value(returned));
        }
    }
    replies
}

pub fn added_context(replies: Vec<HookReply>) -> Vec<String> {
    replies.into_iter().filter_map(|reply| reply.hook_specific_output?.additional_context).collect()
}

pub fn block_reason(replies: Vec<HookReply>) -> Option<String> {
    let blocking = replies.into_iter().filter(|reply| reply.decision.as_deref() == Some("block"));
    let reasons: Vec<_> =
        blocking.filter_map(|reply| reply.reason).filter(|reason| !reason.trim().is_empty()).collect();
    (!reasons.is_empty()).then(|| reasons.join("\n\n"))
}
