//! Asks the host's `permit` callback whether a tool may be used. There is no time limit, because it may ask the user.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::in_cell::Context;
use crate::callback::{Callback, Cancel, Done, OnPart, Outcome, Returned};
use crate::cell::Tool;

/// The use of a tool that the host's `permit` callback is asked to allow.
#[serde_with::skip_serializing_none]
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct ToolUse<'a> {
    pub tool: &'a str,
    pub owner: &'a str,
    pub call_id: Option<&'a str>,
    /// When the question is about starting agents: what they will be.
    #[ts(inline)]
    pub child: Option<ChildUse>,
}

/// The subagent that a call would start.
#[derive(Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct ChildUse {
    pub agent_type: String,
    pub read_only: bool,
}

impl ToolUse<'_> {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a tool's use is plain data")
    }
}

/// Reads `permit`'s answer, of which only `true` allows the call. `Err` is the text of the refusal.
pub fn verdict(tool: &str, answer: Outcome) -> Result<(), String> {
    let cause = match answer {
        Ok(Returned::Json(json)) if json == "true" => return Ok(()),
        Ok(_) => "the user did not approve it".into(),
        Err(cause) => cause,
    };
    Err(format!("{tool} was refused: {cause}"))
}

/// Wraps one of the host's own tools, so that it runs only once `permit` has allowed the call.
pub fn guarded(tool: Tool, permit: &Arc<dyn Callback>) -> Tool {
    let guarded = Guarded { name: tool.script_name().into(), run: tool.run.clone(), permit: permit.clone() };
    Tool { run: Arc::new(guarded), ..tool }
}

struct Guarded {
    name: Arc<str>,
    run: Arc<dyn Callback>,
    permit: Arc<dyn Callback>,
}

/// How far a guarded call has come.
enum Stage {
    Asking,
    Running(Cancel),
    Cancelled,
}

impl Guarded {
    /// Asks `permit`, and calls the tool straight from its answer. With no task in between, the tool gets its calls in
    /// the order in which they were allowed.
    fn start(&self, input: String, context: String, on_part: Option<OnPart>, done: Done) -> Cancel {
        let Context { owner, tool_call_id, .. } = serde_json::from_str(&context).unwrap_or_default();
        let question = ToolUse { tool: &self.name, owner: &owner, call_id: tool_call_id.as_deref(), child: None };
        let stage = Arc::new(Mutex::new(Stage::Asking));
        let on_answer = {
            let name = self.name.clone();
            let run = self.run.clone();
            let stage = stage.clone();
            move |answer| {
                let mut stage = stage.lock();
                match (verdict(&name, answer), &*stage, on_part) {
                    (Err(refusal), ..) => done(Err(refusal)),
                    (_, Stage::Cancelled, _) => done(Err(crate::error::Error::aborted().message)),
                    (_, _, Some(on_part)) => *stage = Stage::Running(run.call_in_parts(input, context, on_part, done)),
                    (_, _, None) => *stage = Stage::Running(run.call(input, context, done)),
                }
            }
        };
        let cancel_question = self.permit.call(question.to_json(), "{}".into(), Box::new(on_answer));
        Box::new(move || match std::mem::replace(&mut *stage.lock(), Stage::Cancelled) {
            Stage::Running(cancel) => cancel(),
            _ => cancel_question(),
        })
    }
}

impl Callback for Guarded {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        self.start(input, context, None, done)
    }

    fn call_in_parts(&self, input: String, context: String, on_part: OnPart, done: Done) -> Cancel {
        self.start(input, context, Some(on_part), done)
    }

    fn caught_up(&self) -> BoxFuture<'static, ()> {
        self.permit.caught_up()
    }
}
