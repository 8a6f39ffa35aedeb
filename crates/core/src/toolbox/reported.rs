//! Wraps a tool so that each call that a script makes to it emits `call_began` and `call_ended`.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::in_cell::Context;
use crate::callback::{Callback, Cancel, Done, OnPart, Outcome};
use crate::cell::Tool;
use crate::events::{self, Events, ReportedCall};

pub fn reported(tool: Tool, events: &Events) -> Tool {
    if !events.has_listener() {
        return tool;
    }
    let reported = Reported { name: tool.script_name(), run: tool.run.clone(), events: events.clone() };
    Tool { run: Arc::new(reported), ..tool }
}

struct Reported {
    name: String,
    run: Arc<dyn Callback>,
    events: Events,
}

impl Reported {
    /// Runs a call between its two events. Cancelling emits the end at once, because the tool may ignore the
    /// cancellation and never finish.
    fn report(
        &self,
        input: String,
        context: String,
        done: Done,
        start: impl FnOnce(String, String, Done) -> Cancel,
    ) -> Cancel {
        let Context { owner, cell_id, tool_call_id } = serde_json::from_str(&context).unwrap_or_default();
        let call = ReportedCall {
            owner: &owner,
            call_id: tool_call_id.as_deref(),
            tool: &self.name,
            cell_id: Some(&cell_id),
            input: &input,
        };
        let span = Arc::new(Mutex::new(self.events.call(call)));
        let finished = span.clone();
        let end_then_done = move |outcome: Outcome| {
            events::end(finished.lock().take(), outcome.as_ref().err().map(String::as_str));
            done(outcome);
        };
        let cancel = start(input, context, Box::new(end_then_done));
        Box::new(move || {
            span.lock().take();
            cancel();
        })
    }
}

impl Callback for Reported {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        self.report(input, context, done, |input, context, done| self.run.call(input, context, done))
    }

    fn call_in_parts(&self, input: String, context: String, on_part: OnPart, done: Done) -> Cancel {
        self.report(input, context, done, |input, context, done| self.run.call_in_parts(input, context, on_part, done))
    }

    fn caught_up(&self) -> BoxFuture<'static, ()> {
        self.events.caught_up().unwrap_or_else(|| self.run.caught_up())
    }
}
