//! How the core calls its host: JSON in, one outcome back, on whichever thread has it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

/// The value that a callback returned.
#[derive(Debug)]
pub enum Returned {
    Json(String),
    /// A string, without the cost of quoting it.
    Text(String),
    /// The end of a value whose long list was sent ahead in parts. The JSON is `[]` if the list was the whole value,
    /// and else `[the list's key, the rest of the object]`.
    AfterParts(String),
}

/// `Err` holds the message of what the callback threw.
pub type Outcome = Result<Returned, String>;
pub type Done = Box<dyn FnOnce(Outcome) + Send>;
pub type OnPart = Arc<dyn Fn(String) + Send + Sync>;
/// Asks a call to stop. The call may ignore that, so nobody may wait for it without a deadline.
pub type Cancel = Box<dyn FnOnce() + Send>;

pub trait Callback: Send + Sync {
    /// Starts a call with JSON `input` and a JSON object as its `context`.
    /// It neither blocks nor calls `done` before it returns, so it can be used under a lock.
    fn call(&self, input: String, context: String, done: Done) -> Cancel;

    /// Like [`Self::call`], but the host may send a long list ahead in parts, so that the caller can read its start
    /// while the rest is being written. Each part is a JSON array.
    fn call_in_parts(&self, input: String, context: String, _on_part: OnPart, done: Done) -> Cancel {
        self.call(input, context, done)
    }

    /// Ends once the host has begun the calls that were made so far. A caller with a burst of calls waits for this, so
    /// that other conversations do not queue behind all of them.
    fn caught_up(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

/// Calls `callback` and waits for it. The call is cancelled if it takes longer than `time_limit`, or the future is
/// dropped.
pub async fn call(callback: &dyn Callback, input: String, time_limit: Duration) -> Outcome {
    struct CancelOnDrop(Option<Cancel>);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|cancel| cancel());
        }
    }
    let (done, outcome) = oneshot::channel();
    let mut open = CancelOnDrop(Some(callback.call(input, "{}".into(), Box::new(|outcome| drop(done.send(outcome))))));
    let outcome = tokio::time::timeout(time_limit, outcome)
        .await
        .map_err(|_| format!("it timed out after {} ms", time_limit.as_millis()))?;
    open.0 = None;
    outcome.map_err(|_| "the host has gone")?
}

/// [`call`], with values in place of their JSON.
pub async fn ask(callback: &dyn Callback, input: &impl Serialize, time_limit: Duration) -> Result<Value, String> {
    match call(callback, serde_json::to_string(input).map_err(|error| error.to_string())?, time_limit).await? {
        Returned::Json(json) | Returned::AfterParts(json) => parse(&json).map_err(|error| error.to_string()),
        Returned::Text(text) => Ok(text.into()),
    }
}

/// Parses the output of `JSON.stringify`. That may have escaped lone surrogates, which serde refuses, so they become
/// U+FFFD.
pub fn parse(json: &str) -> serde_json::Result<Value> {
    static HALF: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"((?:\\\\)+)|\\ud[89a-f]..").expect("the pattern is valid"));
    serde_json::from_str(
        &HALF.replace_all(json, |found: &regex::Captures| {
            found.get(1).map_or("\u{FFFD}", |kept| kept.as_str()).to_owned()
        }),
    )
}
