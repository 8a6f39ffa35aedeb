//! Shows the user what a long call is doing: a command's latest output, a job's count, or a script's `notify`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::conversation::{Conversation, Origin};
use crate::callback::{Callback, Cancel, Done, Returned};
use crate::events::Event;

const INTERVAL: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 2000;

/// The progress text that the host has not been given yet. Only the latest is kept, so nobody can flood the host.
#[derive(Default)]
pub struct Progress(Mutex<Option<String>>);

impl Progress {
    pub fn say(&self, text: &str) {
        *self.0.lock() = Some(text[..text.floor_char_boundary(MAX_BYTES)].into());
    }
}

impl Callback for Progress {
    fn call(&self, input: String, _: String, done: Done) -> Cancel {
        self.say(&serde_json::from_str::<String>(&input).unwrap_or_default());
        tokio::spawn(async { done(Ok(Returned::Text(String::new()))) });
        Box::new(|| {})
    }
}

/// The host hears of a call's progress until this is dropped.
pub struct Shown {
    ticker: AbortHandle,
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.ticker.abort();
    }
}

impl Conversation {
    /// Starts reporting a call's progress. If its input names a command or a cell, the progress is that one's.
    pub fn show_progress(&self, origin: &Origin, input: &Value) -> Option<Shown> {
        let listener = origin.on_progress.clone();
        let call_id = origin.call_id.clone().filter(|_| listener.is_some() || self.events.has_listener())?;
        let events = self.events.clone();
        let owner = self.owner.clone();
        let named = input["session_id"].as_str().and_then(|handle| self.exec.command(handle));
        let cell_id = input["cell_id"].to_string();
        let continued = self.cells().into_iter().find(|cell| cell.cell_id == cell_id.trim_matches('"'));
        let exec = self.exec.clone();
        let id = continued.and_then(|cell| cell.tool_call_id).unwrap_or(call_id);
        let progress = self.progress_of(Some(&id)).unwrap_or_default();
        let mut all = self.progress.lock();
        all.retain(|_, progress| progress.strong_count() > 0);
        all.insert(id.clone(), Arc::downgrade(&progress));
        let ticker = tokio::spawn(async move {
            let mut last = String::new();
            loop {
                tokio::time::sleep(INTERVAL).await;
                let output = || Some(named.clone().or_else(|| exec.started_by(&id))?.latest_output(MAX_BYTES));
                let said = progress.0.lock().take();
                if let Some(text) = said.or_else(output).filter(|text| !text.is_empty() && *text != last) {
                    events.emit(&owner, Some(&id), || Event::Output { text: &text });
                    if let Some(listener) = &listener {
                        drop(listener.call(json!(text).to_string(), "{}".into(), Box::new(drop)));
                    }
                    last = text;
                }
            }
        });
        Some(Shown { ticker: ticker.abort_handle() })
    }

    pub fn progress_of(&self, call_id: Option<&str>) -> Option<Arc<Progress>> {
        self.progress.lock().get(call_id?)?.upgrade()
    }
}
