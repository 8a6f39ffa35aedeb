//! Shows the user what a long call is doing: a command's latest output, a job's count, or a script's `notify`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::AbortHandle;

use super::conversation::{Conversation, Origin};
use crate::callback::{Callback, Cancel, Done, Returned};

const INTERVAL: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 2000;

/// What has been said since the host was last told. Only the latest counts, so nobody can flood the host.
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
    conversation: Arc<Conversation>,
    call_id: String,
    ticker: AbortHandle,
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.ticker.abort();
        self.conversation.progress.lock().remove(&self.call_id);
    }
}

impl Conversation {
    /// `handle` is the command that the call names, if any.
    pub fn show_progress(self: &Arc<Self>, origin: &Origin, handle: Option<&str>) -> Option<Shown> {
        let (listener, call_id) = origin.on_progress.clone().zip(origin.call_id.clone())?;
        let (progress, named) = (Arc::new(Progress::default()), handle.and_then(|handle| self.exec.command(handle)));
        self.progress.lock().insert(call_id.clone(), progress.clone());
        let (exec, id) = (self.exec.clone(), call_id.clone());
        let ticker = tokio::spawn(async move {
            let mut last = String::new();
            loop {
                tokio::time::sleep(INTERVAL).await;
                let output = || Some(named.clone().or_else(|| exec.started_by(&id))?.latest_output(MAX_BYTES));
                let said = progress.0.lock().take();
                if let Some(text) = said.or_else(output).filter(|text| !text.is_empty() && *text != last) {
                    drop(listener.call(json!(text).to_string(), "{}".into(), Box::new(drop)));
                    last = text;
                }
            }
        });
        Some(Shown { conversation: self.clone(), call_id, ticker: ticker.abort_handle() })
    }

    pub fn progress_of(&self, call_id: Option<&str>) -> Option<Arc<Progress>> {
        self.progress.lock().get(call_id?).cloned()
    }
}
