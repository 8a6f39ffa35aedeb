//! The stream of events that tells the host what each conversation does. Emitting never waits for the listener.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use ts_rs::TS;
use wire::tokens::BYTES_PER_TOKEN;

use crate::callback::Callback;
use crate::size::MIB;
use crate::workspace::Operation;

/// The most memory that one conversation's events may hold while the listener has not finished with them. Further
/// events are dropped, and counted as lost.
const MAX_BACKLOG_BYTES: usize = 8 * MIB;
/// The memory that each event is assumed to take on top of its JSON.
const EVENT_BYTES: usize = 1024;
/// A diff or a command that is longer than this keeps only its start and its end in an event.
pub const MAX_TEXT_TOKENS: usize = 16_000;
/// A call's input or error keeps only its start and end past this size.
/// It is small, as a script can make thousands of calls.
const MAX_CALL_TOKENS: usize = 500;
/// How many of a question's paths its event lists.
pub const MAX_PATHS: usize = 100;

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
        /// The input as JSON text. Past 2,000 bytes, its two ends.
        input: String,
    },
    CallEnded {
        number: u64,
        is_error: bool,
        /// Why the call failed. Past 2,000 bytes, its two ends.
        error: Option<String>,
    },
    /// A script that had outlasted its `exec` has finished, or was terminated.
    CellEnded {
        cell_id: &'a str,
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
        /// The first 100 paths that the question is about.
        paths: Vec<String>,
        /// For `network`: the host and its port.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[ts(optional)]
        host: Option<String>,
    },
    ApprovalAnswered {
        number: u64,
        is_approved: bool,
    },
}

/// The handle through which events are emitted. Without a listener, emitting costs nothing.
#[derive(Clone, Default)]
pub struct Events(Option<Arc<Stream>>);

struct Stream {
    listener: Arc<dyn Callback>,
    last_number: AtomicU64,
    /// Each conversation's backlog, by owner. An entry lasts while events are pending or a loss
    /// is still to be reported.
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

    /// Returns a future that ends once the listener has been given the events so far, or `None` without a listener.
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
        end: fn(u64, Option<String>) -> Event<'static>,
    ) -> Option<Span> {
        let number = self.0.as_ref()?.last_number.fetch_add(1, Relaxed) + 1;
        self.emit(owner, call_id, || begin(number));
        let call_id = call_id.map(Into::into);
        Some(Span {
            events: self.clone(),
            owner: owner.into(),
            call_id,
            number,
            error: Some("The call was cancelled.".into()),
            end,
        })
    }

    pub fn call(&self, call: ReportedCall) -> Option<Span> {
        let ReportedCall { owner, call_id, tool, cell_id, input } = call;
        let begin = |number| Event::CallBegan { number, tool, cell_id, input: shortened(input) };
        let end = |number, error: Option<String>| Event::CallEnded { number, is_error: error.is_some(), error };
        self.span(owner, call_id, begin, end)
    }
}

pub struct ReportedCall<'a> {
    pub owner: &'a str,
    pub call_id: Option<&'a str>,
    pub tool: &'a str,
    pub cell_id: Option<&'a str>,
    /// The call's input, as JSON text.
    pub input: &'a str,
}

/// Keeps the start and the end of a long text. It copies only those, because a text can have many megabytes.
fn shortened(text: &str) -> String {
    let half = MAX_CALL_TOKENS * BYTES_PER_TOKEN / 2;
    if text.len() <= 2 * half {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(half)];
    let tail = &text[text.ceil_char_boundary(text.len() - half)..];
    format!("{head}…{tail}")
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

/// A call or an approval question that has begun. Dropping the span emits its end event, as a failure if no outcome was
/// set, such as after an abort.
pub struct Span {
    events: Events,
    owner: String,
    call_id: Option<String>,
    number: u64,
    /// The error that the end event will report, or `None` for a success.
    error: Option<String>,
    end: fn(u64, Option<String>) -> Event<'static>,
}

pub fn end(span: Option<Span>, error: Option<&str>) {
    if let Some(mut span) = span {
        span.error = error.map(shortened);
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let error = self.error.take();
        self.events.emit(&self.owner, self.call_id.as_deref(), || (self.end)(self.number, error));
    }
}
