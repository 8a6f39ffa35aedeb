//! The task that serves one cell's worker from start to end, and the only reader of what that worker sends.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::SetOnce;
use tokio::time::timeout;
use wire::cell::{FromWorker, MAX_FIELD_BYTES, PART_BYTES, Question, ReplyKind, ToWorker};

use super::calls::{CALL_BYTES, Calls};
use super::catalog::Catalog;
use super::failure;
use super::inbox::{self, Inbox};
use super::limits::{Limit, Limits};
use super::pool::Worker;
use super::response::{LooseEnds, OpenToolCall, call_id};
use super::session::Shared;
use super::slots::LiveSlot;
use super::state::{Cell, Outcome, State};
use super::store::{self, Draft};
use crate::budget::OverBudget;
use crate::callback::{self, Callback, Returned};
use crate::head_tail::without_middle;

/// How long cancelled callbacks get to finish. `DRAIN_GRACE` is how long a terminated worker gets to send its last
/// output, and again to exit. Together they let `terminate` answer within 250 ms.
const CANCEL_GRACE: Duration = Duration::from_millis(120);
const DRAIN_GRACE: Duration = Duration::from_millis(50);
/// How long a finished script waits for its notifications to be delivered.
const NOTIFY_GRACE: Duration = Duration::from_secs(1);
/// Past this many open notifications the script waits for the host.
const MAX_OPEN_NOTIFICATIONS: usize = 64;
/// An unhandled rejection has a limit of its own, because it is reported outside the response's token budget.
const REJECTION_TOKENS: usize = 500;
/// After this many tool calls in a row, other conversations get a turn.
const BURST_CALLS: usize = 512;

pub struct Driver {
    pub session: Arc<Shared>,
    pub cell: Arc<Cell>,
    pub tools: Arc<Catalog>,
    pub owner: Option<Arc<str>>,
    pub on_notify: Option<Arc<dyn Callback>>,
    pub draft: Draft,
    pub calls: Calls,
    pub notifications: Calls,
    pub inbox: Inbox,
    /// Set to the cell's error when a reply cannot be delivered: it is too large, or the worker has fallen too far
    /// behind in reading.
    pub flooded: Arc<SetOnce<String>>,
    pub burst: Burst,
}

/// How many bytes and calls the driver has handled since other conversations last had a turn.
#[derive(Default)]
pub struct Burst {
    bytes: usize,
    calls: usize,
    /// Ends once the host has begun the calls of the burst before this one.
    previous: Option<BoxFuture<'static, ()>>,
}

/// Why the driver stopped reading.
enum End {
    Finished {
        error: Option<String>,
        loose_ends: LooseEnds,
        reusable: bool,
    },
    /// The script passed a limit, or the worker sent a bad message. The worker is killed, and this is the cell's error.
    Failed(String),
    WorkerGone,
    Terminated,
}

impl Driver {
    pub async fn run(mut self, mut worker: Worker, slot: LiveSlot) {
        let cell = self.cell.clone();
        let flooded = self.flooded.clone();
        let end = tokio::select! { biased;
            () = cell.stop.cancelled() => End::Terminated,
            error = flooded.wait() => End::Failed(error.clone()),
            end = self.serve(&mut worker) => end,
        };
        cell.state.lock().worker = None;

        let limits = self.session.config.limits;
        let outcome = match end {
            End::Finished { error, loose_ends, reusable } => {
                if reusable {
                    self.session.pool.put_back(worker);
                }
                let refusal = self.session.store.commit(self.draft).err().map(|_| limits.passed(Limit::Stored));
                Outcome::Finished { error: refusal.or(error), loose_ends }
            }
            End::WorkerGone => Outcome::failed(failure::worker_gone(worker.process.stop().await, &limits)),
            End::Failed(error) => {
                let _ = worker.process.stop().await;
                Outcome::failed(error)
            }
            End::Terminated => {
                drain_output(&mut worker, &mut self.inbox, &cell, &limits).await;
                let _ = timeout(DRAIN_GRACE, worker.process.stop()).await;
                Outcome::Terminated
            }
        };
        drop(slot);

        tokio::join!(self.calls.cancel_and_wait(CANCEL_GRACE), async {
            cell.stop.run_until_cancelled(self.notifications.wait(NOTIFY_GRACE)).await;
            self.notifications.cancel_and_wait(CANCEL_GRACE).await;
        });
        cell.end(outcome);
    }

    async fn serve(&mut self, worker: &mut Worker) -> End {
        let max_bytes = max_frame_bytes(&self.session.config.limits);
        loop {
            let frame = match worker.receiver.next(max_bytes).await {
                Ok(frame) => frame,
                Err(error) if error.kind() == ErrorKind::InvalidData => return End::bad_message(),
                Err(_) => return End::WorkerGone,
            };
            let Ok(message) = postcard::from_bytes(frame) else { return End::bad_message() };
            self.burst.bytes += frame.len();
            if let Err(end) = self.handle(message).await {
                return end;
            }
            if self.burst.bytes >= PART_BYTES {
                self.burst.bytes = 0;
                self.session.budget.take_turn().await;
            }
        }
    }

    async fn handle(&mut self, message: FromWorker<'_>) -> Result<(), End> {
        match message {
            FromWorker::Part(_)
            | FromWorker::Text(_)
            | FromWorker::MoreText(_)
            | FromWorker::Image { .. }
            | FromWorker::Audio(_) => self.inbox.accept(message, &self.cell)?,
            FromWorker::Yield => self.cell.state.update(State::yield_control),
            FromWorker::Idle(step) => self.cell.state.update(|state| state.went_idle(step)),
            FromWorker::Store { key, json } => self.store(key, json)?,
            FromWorker::Call { call, tool, input } => self.call_tool(call, tool, input).await?,
            FromWorker::Notify(text) => self.notify(text).await?,
            FromWorker::Ask(question) => self.answer(question).await,
            FromWorker::Finished { thrown, succeeded, unanswered, pending_timers, reusable } => {
                let name =
                    |tool| self.tools.get(tool).map(|entry| entry.script_name.clone()).ok_or_else(End::bad_message);
                let open_calls = unanswered
                    .into_iter()
                    .map(|(call, tool)| Ok(OpenToolCall { call_id: call_id(call), name: name(tool)? }))
                    .collect::<Result<_, End>>()?;
                let thrown = thrown.map(|thrown| failure::thrown(thrown, &self.tools, &self.session.config.limits));
                let (error, unhandled_rejection) = if succeeded {
                    (None, thrown.map(|text| without_middle(text, REJECTION_TOKENS)))
                } else {
                    (thrown, None)
                };
                return Err(End::Finished {
                    error,
                    loose_ends: LooseEnds { open_calls, unhandled_rejection, pending_timers },
                    reusable,
                });
            }
        }
        Ok(())
    }

    fn passed(&self, limit: Limit) -> End {
        End::Failed(self.session.config.limits.passed(limit))
    }

    fn store(&mut self, key: &str, json: &str) -> Result<(), End> {
        let json = self.inbox.body(json).into_owned();
        self.draft.set(key, json, &self.session.budget).map_err(|refusal| match refusal {
            store::Refusal::Full => self.passed(Limit::Stored),
            store::Refusal::OverBudget(over) => over.into(),
        })
    }

    async fn call_tool(&mut self, call: u32, tool: u32, input: &str) -> Result<(), End> {
        let limits = self.session.config.limits;
        let input = self.inbox.body(input).into_owned();
        let tool = &self.tools.get(tool).ok_or_else(End::bad_message)?.tool;
        let (open, open_bytes) = self.calls.load();
        if open >= limits.open_calls {
            return Err(self.passed(Limit::OpenCalls));
        }
        if open_bytes + input.len() > limits.tool_input_bytes {
            return Err(self.passed(Limit::ToolInput));
        }
        self.cell.state.lock().note_call(call);

        let context = Context {
            call_id: Some(call_id(call)),
            name: Some(&tool.name),
            namespace: tool.namespace.as_deref(),
            ..self.context()
        };
        let replies = self.replies();
        let send = Arc::new(move |Reply { kind, body }| replies.send(&ToWorker::Settle { call, kind }, body));
        let send_part = send.clone();
        let on_part = Arc::new(move |part| send_part(Reply { kind: ReplyKind::Part, body: part }));
        self.calls.start(&*tool.run, input, &context, Some(on_part), move |outcome| send(reply(outcome)))?;

        self.burst.calls = if open == 0 { 1 } else { self.burst.calls + 1 };
        if self.burst.calls >= BURST_CALLS {
            self.burst.calls = 0;
            self.session.budget.take_turn().await;
            if let Some(previous) = self.burst.previous.replace(tool.run.caught_up()) {
                previous.await;
            }
        }
        Ok(())
    }

    async fn notify(&mut self, text: &str) -> Result<(), End> {
        let Some(on_notify) = &self.on_notify else { return Ok(()) };
        self.notifications.until_below(MAX_OPEN_NOTIFICATIONS, self.session.config.limits.tool_input_bytes).await;
        self.notifications.start(&**on_notify, json!(text).to_string(), &self.context(), None, drop)?;
        Ok(())
    }

    async fn answer(&mut self, question: Question<'_>) {
        let budget = &self.session.budget;
        let mut _in_flight = None;
        let answer = match question {
            Question::Load(key) => match self.draft.get(key) {
                Some(stored) if stored.json.len() > PART_BYTES => {
                    _in_flight = Some(budget.queue_for(stored.json.len()).await);
                    let stored = stored.clone();
                    match budget.blocking(move || stored.json.clone()).await {
                        Ok(json) => Some(json),
                        Err(error) => return drop(self.flooded.set(error.to_string())),
                    }
                }
                stored => stored.map(|stored| stored.json.clone()),
            },
            Question::AllTools => Some(self.tools.listing().to_owned()),
            Question::Intl(request) => Some(super::intl::forward(&*self.session.config.intl, request).await),
        };
        self.replies().send(&ToWorker::Answer { exists: answer.is_some() }, answer.unwrap_or_default());
    }

    fn replies(&self) -> Replies {
        Replies { session: self.session.clone(), cell: self.cell.clone(), flooded: self.flooded.clone() }
    }

    fn context(&self) -> Context<'_> {
        Context {
            cell_id: self.cell.id.to_string(),
            tool_call_id: self.cell.tool_call_id.as_deref(),
            owner: self.owner.as_deref(),
            ..Context::default()
        }
    }
}

/// Sends replies to the worker, from whichever thread has them.
struct Replies {
    session: Arc<Shared>,
    cell: Arc<Cell>,
    flooded: Arc<SetOnce<String>>,
}

impl Replies {
    fn send(&self, message: &ToWorker, body: String) {
        if let Err(error) = self.try_send(message, body) {
            let _ = self.flooded.set(error);
        }
    }

    fn try_send(&self, message: &ToWorker, body: String) -> Result<(), String> {
        let limits = &self.session.config.limits;
        if body.len() > limits.heap_bytes {
            return Err(limits.passed(Limit::Heap));
        }
        // A short reply needs no room of its own: its call's charge, which is at least as large, has just been given
        // back.
        if body.len() > CALL_BYTES {
            self.session.budget.check_has_room(body.len()).map_err(|over| over.to_string())?;
        }
        let backlog = self.cell.state.lock().send_with_body(message, body);
        if backlog > limits.heap_bytes { Err(limits.passed(Limit::Heap)) } else { Ok(()) }
    }
}

impl End {
    fn bad_message() -> Self {
        Self::Failed(failure::BAD_MESSAGE.into())
    }
}

impl From<OverBudget> for End {
    fn from(over: OverBudget) -> Self {
        Self::Failed(over.to_string())
    }
}

impl From<inbox::Refusal> for End {
    fn from(refusal: inbox::Refusal) -> Self {
        match refusal {
            inbox::Refusal::OverBudget(over) => over.into(),
            inbox::Refusal::BadMessage => Self::bad_message(),
        }
    }
}

/// The second argument of a tool or of the notification callback.
#[serde_with::skip_serializing_none]
#[derive(Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Context<'a> {
    cell_id: String,
    tool_call_id: Option<&'a str>,
    owner: Option<&'a str>,
    call_id: Option<String>,
    name: Option<&'a str>,
    namespace: Option<&'a str>,
}

/// A tool's outcome, or a part of it, as the worker gets it.
struct Reply {
    kind: ReplyKind,
    body: String,
}

fn reply(outcome: callback::Outcome) -> Reply {
    let (kind, body) = match outcome {
        Ok(Returned::Json(json)) => (ReplyKind::Json, json),
        Ok(Returned::Text(text)) => (ReplyKind::Text, text),
        Ok(Returned::AfterParts(json)) => (ReplyKind::AfterParts, json),
        Err(message) => (ReplyKind::Error, message),
    };
    Reply { kind, body }
}

/// Tells the worker to exit, and collects the output that it had not yet sent.
async fn drain_output(worker: &mut Worker, inbox: &mut Inbox, cell: &Cell, limits: &Limits) {
    let drain = async {
        while let Ok(Ok(message)) = worker.receiver.next(max_frame_bytes(limits)).await.map(postcard::from_bytes) {
            let _ = inbox.accept(message, cell);
        }
    };
    if worker.process.terminate() {
        let _ = timeout(DRAIN_GRACE, drain).await;
    }
}

/// The size limit of a worker's message. The longest is `Finished`, with an exception's three texts and the calls that
/// are still open.
fn max_frame_bytes(limits: &Limits) -> usize {
    limits.open_calls.saturating_mul(2 * size_of::<u64>()).saturating_add(4 * MAX_FIELD_BYTES)
}
