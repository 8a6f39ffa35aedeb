//! The host's hooks around a child's turns. Their inputs and replies are in the usual hook protocol, so in snake_case.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use crate::callback::{self, Callback};

#[derive(Clone)]
pub struct Hook {
    /// Tested against the whole agent type.
    pub matcher: Option<Regex>,
    pub run: Arc<dyn Callback>,
}

/// Each with the name of its event.
pub type Hooks = Vec<(&'static str, Hook)>;

/// Runs the hooks of `event` in turn. One that fails or hangs says nothing.
pub async fn run(hooks: &Hooks, event: &str, mut input: Value, time_limit: Duration) -> Vec<Value> {
    input["hook_event_name"] = json!(event);
    let agent_type = input["agent_type"].as_str().unwrap_or_default();
    let mut replies = Vec::new();
    for (name, hook) in hooks {
        if *name == event && hook.matcher.as_ref().is_none_or(|matcher| matcher.is_match(agent_type)) {
            replies.extend(callback::ask(&*hook.run, &input, time_limit).await);
        }
    }
    replies
}

pub fn added_context(replies: &[Value]) -> impl Iterator<Item = String> {
    replies.iter().filter_map(|reply| Some(reply["hookSpecificOutput"]["additionalContext"].as_str()?.to_owned()))
}

pub fn block_reason(replies: &[Value]) -> Option<String> {
    let blocking = replies.iter().filter(|reply| reply["decision"] == "block");
    let reasons: Vec<_> =
        blocking.filter_map(|reply| reply["reason"].as_str()).filter(|reason| !reason.trim().is_empty()).collect();
    (!reasons.is_empty()).then(|| reasons.join("\n\n"))
}
