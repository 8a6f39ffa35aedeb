//! Tells whether a conversation's newest messages show a turn that has not finished. A message of an unknown shape
//! blocks no prompt.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Every key of a message that this module reads, so that the driver need not pass on the rest.
pub const KEYS: [&str; 16] = [
    "info",
    "parts",
    "id",
    "role",
    "finish",
    "time",
    "completed",
    "error",
    "type",
    "text",
    "synthetic",
    "name",
    "tool",
    "toolName",
    "state",
    "status",
];
const TOOL_TYPES: [&str; 4] = ["tool", "tool_use", "tool-call", "tool-invocation"];
const QUESTION_TOOLS: [&str; 3] = ["question", "ask_user_question", "askuserquestion"];

static INITIATOR: LazyLock<Regex> = LazyLock::new(|| marker("INITIATOR"));
static NO_REPLY: LazyLock<Regex> = LazyLock::new(|| marker("NOREPLY"));

fn marker(name: &str) -> Regex {
    Regex::new(&format!(r"<!--\s*OMO_INTERNAL_{name}\s*-->")).expect("the pattern is valid")
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Clear,
    /// A turn is unfinished. Holds a fingerprint of the message that shows it, small enough for a JavaScript number.
    Blocked(u64),
}

/// The verdict from one message. Pass the messages newest first: `None` means that the next older one decides.
pub fn read(message: &Value) -> Option<Verdict> {
    let field = |name: &str| Some(&message["info"][name]).filter(|value| !value.is_null()).unwrap_or(&message[name]);
    let parts = message["parts"].as_array().map_or(&[][..], Vec::as_slice);
    let blocks = match field("role").as_str()? {
        "user" => user_blocks(parts)?,
        "assistant" => {
            assistant_blocks(parts, field("finish"), !field("time")["completed"].is_null(), !field("error").is_null())
        }
        _ => return None,
    };
    Some(if blocks {
        Verdict::Blocked(BuildHasherDefault::<DefaultHasher>::new().hash_one(message) >> 12)
    } else {
        Verdict::Clear
    })
}

/// Whether a user message blocks prompts. `None` for one that a plugin injected and that is not waiting for an answer.
fn user_blocks(parts: &[Value]) -> Option<bool> {
    let texts = || parts.iter().filter(|part| part["type"] == "text");
    let has = |marker: &Regex, part: &Value| part["text"].as_str().is_some_and(|text| marker.is_match(text));
    if texts().count() == 0 || !texts().all(|part| part["synthetic"] == true || has(&INITIATOR, part)) {
        return Some(false);
    }
    (!texts().any(|part| has(&INITIATOR, part) || has(&NO_REPLY, part))).then_some(true)
}

fn assistant_blocks(parts: &[Value], finish: &Value, completed: bool, has_error: bool) -> bool {
    let tools = || parts.iter().filter(|part| part["type"].as_str().is_some_and(|kind| TOOL_TYPES.contains(&kind)));
    let is_done = |tool: &Value| tool["state"]["status"] == "completed";
    let is_question = |tool: &Value| {
        ["name", "tool", "toolName"]
            .iter()
            .filter_map(|key| tool[key].as_str())
            .any(|name| QUESTION_TOOLS.contains(&&*name.to_lowercase()))
    };
    let is_content = |part: &Value| match part["type"].as_str() {
        Some("step-start" | "step-finish") => false,
        Some("text") => part["text"].as_str().is_some_and(|text| !text.trim().is_empty()),
        _ => true,
    };
    let is_unfinished = finish.is_null() || finish == "unknown" || finish == false;

    if tools().any(|tool| is_question(tool) && !is_done(tool)) {
        true
    } else if finish == "tool-calls" {
        tools().count() == 0 || !tools().all(is_done)
    } else if is_unfinished && !parts.iter().any(is_content) {
        !(completed && has_error)
    } else if completed || finish == true {
        false
    } else {
        is_unfinished || tools().any(|tool| matches!(tool["state"]["status"].as_str(), Some("pending" | "running")))
    }
}
