//! The stream of events that says what each conversation does. Nothing waits for its listener.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use ts_rs::TS;

use crate::callback::Callback;
use crate::size::MIB;
use crate::workspace::Operation;

/// What one conversation's events may hold until the listener has finished with them. Further ones are only counted.
const MAX_BACKLOG_BYTES: usize = 8 * MIB;
/// What an event holds beyond its JSON.
const EVENT_BYTES: usize = 1024;
/// A longer diff or command keeps its two ends.
pub const MAX_TEXT_TOKENS: usize = 16_000;

#[serde_with::skip_serializing_none]
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct ConversationEvent<'a> {
    owner: &'a str,
    /// The model's call. What a script does has the id of its `exec`.
    call_id: Option<&'a str>,
    /// How many earlier events were dropped, because the listener fell behind.
    lost: Option<u64>,
    #[serde(flatten)]
    event: Event<'a>,
}

#[derive(Serialize, TS)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    CallBegan {
        /// The call's `call_ended` has the same number.
        number: u64,
        tool: &'a str,
        /// The cell whose script made the call, or null for the model itself.
        cell_id: Option<&'a str>,
    },
    CallEnded {
        number: u64,
        is_error: bool,
    },
    Output {
        /// The latest output, count of rows or `notify()`, as `onProgress` gets it.
        text: &'a str,
    },
    Diff {
        /// A patch that has been applied, as a unified diff. Its line numbers mean nothing.
        diff: String,
    },
    ApprovalAsked {
        /// The question's `approval_answered` has the same number.
        number: u64,
        #[ts(inline)]
        kind: Operation,
        command: Option<String>,
    },
    ApprovalAnswered {
        number: u64,
        is_approved: bool,
    },
}

/// Without a listener, emitting costs nothing.
#[derive(Clone, Default)]
pub struct Events(Option<Arc<Stream>>);

struct Stream {
    listener: Arc<dyn Callback>,
    last_number: AtomicU64,
    /// By owner, while it has a backlog or has lost events.
    backlogs: Mutex<HashMap<String, Backlog>>,
}

#[derive(Default)]
struct Backlog {
    bytes: usize,
    lost: u64,
}

impl Events {
    pub fn new(listener: Option<Arc<dyn Callback>>) -> Self {
        let stream = |listener| Stream { listener, last_number: AtomicU64::new(0), backlogs: Mutex::default() };
        Self(listener.map(stream).map(Arc::new))
    }

    pub fn has_listener(&self) -> bool {
        self.0.is_some()
    }

    /// Ends once the listener has been given the events so far.
    pub fn caught_up(&self) -> Option<BoxFuture<'static, ()>> {
        Some(self.0.as_ref()?.listener.caught_up())
    }

    pub fn emit<'a>(&self, owner: &'a str, call_id: Option<&'a str>, event: impl FnOnce() -> Event<'a>) {
        let Some(stream) = &self.0 else { return };
        let mut backlogs = stream.backlogs.lock();
        let backlog = backlogs.entry(owner.into()).or_default();
        if backlog.bytes >= MAX_BACKLOG_BYTES {
            backlog.lost += 1;
            return;
        }
        let lost = Some(std::mem::take(&mut backlog.lost)).filter(|lost| *lost > 0);
        let json = serde_json::json!(ConversationEvent { owner, call_id, lost, event: event() }).to_string();
        let bytes = EVENT_BYTES + json.len();
        backlog.bytes += bytes;
        let release = {
            let stream = stream.clone();
            let owner = owner.to_owned();
            move |_| stream.release(&owner, bytes)
        };
        drop(stream.listener.call(json, "{}".into(), Box::new(release)));
    }

    /// Emits `begin` now, and `end` when the result is dropped. Both get the same new number.
    pub fn span<'a>(
        &self,
        owner: &'a str,
        call_id: Option<&'a str>,
        begin: impl FnOnce(u64) -> Event<'a>,
        end: fn(u64, bool) -> Event<'static>,
    ) -> Option<Span> {
        let number = self.0.as_ref()?.last_number.fetch_add(1, Relaxed) + 1;
        self.emit(owner, call_id, || begin(number));
        let call_id = call_id.map(Into::into);
        Some(Span { events: self.clone(), owner: owner.into(), call_id, number, has_succeeded: false, end })
    }

    pub fn call(&self, owner: &str, call_id: Option<&str>, tool: &str, cell_id: Option<&str>) -> Option<Span> {
        let end = |number, has_succeeded: bool| Event::CallEnded { number, is_error: !has_succeeded };
        self.span(owner, call_id, |number| Event::CallBegan { number, tool, cell_id }, end)
    }
}

impl Stream {
    fn release(&self, owner: &str, bytes: usize) {
        let mut backlogs = self.backlogs.lock();
        let Some(backlog) = backlogs.get_mut(owner) else { return };
        backlog.bytes -= bytes;
        if backlog.bytes == 0 && backlog.lost == 0 {
            backlogs.remove(owner);
        }
    }
}

/// A call or a question that has begun. One that is dropped without an outcome, as by an abort, ends as a failure.
pub struct Span {
    events: Events,
    owner: String,
    call_id: Option<String>,
    number: u64,
    has_succeeded: bool,
    end: fn(u64, bool) -> Event<'static>,
}

pub fn end(span: Option<Span>, has_succeeded: bool) {
    if let Some(mut span) = span {
        span.has_succeeded = has_succeeded;
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.events.emit(&self.owner, self.call_id.as_deref(), || (self.end)(self.number, self.has_succeeded));
    }
}
