//! The task that serves one cell's worker from start to end, and the only reader of what that worker sends.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::calls::Calls;
use super::catalog::Catalog;
use super::failure;
use super::limits::{Limit, Limits};
use super::pool::Worker;
use super::response::LooseEnds;
use super::response::call_id;
use super::session::{LiveSlot, Shared};
use super::state::{Cell, Outcome, State};
use super::store::Draft;
use super::wire::{FromWorker, Question, ReplyKind, ToWorker};
use crate::callback::{self, Callback, Returned};

/// How long cancelled callbacks get to finish, and a terminated worker to send its last output and to go.
/// Together they let `terminate` answer within 250 ms.
const CANCEL_GRACE: Duration = Duration::from_millis(120);
const DRAIN_GRACE: Duration = Duration::from_millis(50);
/// How long a finished script waits for its notifications to be delivered.
const NOTIFY_GRACE: Duration = Duration::from_secs(1);
/// Past this many open notifications the script waits for the host.
const MAX_OPEN_NOTIFICATIONS: usize = 64;
/// An unhandled rejection is reported outside the response's budget.
const REJECTION_TOKENS: usize = 500;

pub struct Driver {
    pub session: Arc<Shared>,
    pub cell: Arc<Cell>,
    pub tools: Arc<Catalog>,
    pub owner: Option<Arc<str>>,
    pub on_notify: Option<Arc<dyn Callback>>,
    pub draft: Draft,
    pub calls: Calls,
    pub notifications: Calls,
    /// Cancelled when the worker has fallen a whole heap behind in reading replies.
    pub flooded: tokio_util::sync::CancellationToken,
}

/// Why the driver stopped reading.
enum End {
    Finished { error: Option<String>, loose_ends: LooseEnds, reusable: bool },
    Passed(Limit),
    BadMessage,
    WorkerGone,
    Terminated,
}

impl Driver {
    pub async fn run(mut self, mut worker: Worker, slot: LiveSlot) {
        let (cell, flooded) = (self.cell.clone(), self.flooded.clone());
        let end = tokio::select! {
            biased;
            () = cell.stop.cancelled() => End::Terminated,
            () = flooded.cancelled() => End::Passed(Limit::Heap),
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
            End::Passed(limit) => kill(worker, Outcome::failed(limits.passed(limit))).await,
            End::BadMessage => kill(worker, Outcome::failed(failure::BAD_MESSAGE.into())).await,
            End::Terminated => {
                drain_output(&mut worker, &cell, &limits).await;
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
            let message = match worker.receiver.next(max_bytes).await.map(postcard::from_bytes) {
                Ok(Ok(message)) => message,
                Ok(Err(_)) => return End::BadMessage,
                Err(error) if error.kind() == ErrorKind::InvalidData => return End::BadMessage,
                Err(_) => return End::WorkerGone,
            };
            if let Err(end) = self.handle(message).await {
                return end;
            }
        }
    }

    async fn handle(&mut self, message: FromWorker<'_>) -> Result<(), End> {
        match message {
            FromWorker::Text(_) | FromWorker::Image { .. } | FromWorker::Audio(_) => emit(&self.cell, message)?,
            FromWorker::Yield => self.cell.state.update(State::yield_control),
            FromWorker::Idle(step) => self.cell.state.update(|state| state.went_idle(step)),
            FromWorker::Store { key, json } => self.draft.set(key, json).map_err(|_| End::Passed(Limit::Stored))?,
            FromWorker::Call { call, tool, input } => self.call_tool(call, tool, input)?,
            FromWorker::Notify(text) => self.notify(text).await,
            FromWorker::Ask(question) => self.answer(question).await,
            FromWorker::Finished { thrown, succeeded, unanswered, reusable } => {
                let name = |tool| self.tools.get(tool).map(|entry| entry.script_name.clone()).ok_or(End::BadMessage);
                let open_calls = unanswered
                    .into_iter()
                    .map(|(call, tool)| Ok((call_id(call), name(tool)?)))
                    .collect::<Result<_, _>>()?;
                let thrown = thrown.map(|thrown| failure::thrown(thrown, &self.tools, &self.session.config.limits));
                let (error, unhandled_rejection) = if succeeded {
                    (None, thrown.map(|text| super::without_middle(text, REJECTION_TOKENS)))
                } else {
                    (thrown, None)
                };
                return Err(End::Finished {
                    error,
                    loose_ends: LooseEnds { open_calls, unhandled_rejection },
                    reusable,
                });
            }
        }
        Ok(())
    }

    fn call_tool(&self, call: u32, tool: u32, input: &str) -> Result<(), End> {
        let limits = self.session.config.limits;
        let tool = &self.tools.get(tool).ok_or(End::BadMessage)?.tool;
        let (open, open_bytes) = self.calls.load();
        if open >= limits.open_calls {
            return Err(End::Passed(Limit::OpenCalls));
        }
        if open_bytes + input.len() > limits.tool_input_bytes {
            return Err(End::Passed(Limit::ToolInput));
        }
        self.cell.state.lock().note_call(call);

        let context = Context {
            call_id: Some(call_id(call)),
            name: Some(&tool.name),
            namespace: tool.namespace.as_deref(),
            ..self.context()
        };
        let (cell, flooded) = (self.cell.clone(), self.flooded.clone());
        let send = Arc::new(move |(kind, body): (ReplyKind, String)| {
            if body.len() > limits.heap_bytes
                || cell.state.lock().send_with_body(&ToWorker::Settle { call, kind }, body) > limits.heap_bytes
            {
                flooded.cancel();
            }
        });
        let send_part = send.clone();
        let on_part = Arc::new(move |part| send_part((ReplyKind::Part, part)));
        self.calls.start(&*tool.run, input.into(), &context, Some(on_part), move |outcome| send(reply(outcome)));
        Ok(())
    }

    async fn notify(&self, text: &str) {
        if let Some(on_notify) = &self.on_notify {
            self.notifications.until_below(MAX_OPEN_NOTIFICATIONS, self.session.config.limits.tool_input_bytes).await;
            self.notifications.start(&**on_notify, json!(text).to_string(), &self.context(), None, drop);
        }
    }

    async fn answer(&self, question: Question<'_>) {
        let send = |answer| self.cell.state.lock().send(&ToWorker::Answer(answer));
        let backlog = match question {
            Question::Load(key) => send(self.draft.get(key)),
            Question::AllTools => send(Some(self.tools.listing())),
            Question::Intl(request) => send(Some(&super::intl::forward(&*self.session.config.intl, request).await)),
        };
        if backlog > self.session.config.limits.heap_bytes {
            self.flooded.cancel();
        }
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

fn reply(outcome: callback::Outcome) -> (ReplyKind, String) {
    match outcome {
        Ok(Returned::Json(json)) => (ReplyKind::Json, json),
        Ok(Returned::Text(text)) => (ReplyKind::Text, text),
        Ok(Returned::AfterParts(json)) => (ReplyKind::AfterParts, json),
        Err(message) => (ReplyKind::Error, message),
    }
}

/// Adds `message` to the cell's output, if it is output.
fn emit(cell: &Cell, message: FromWorker) -> Result<(), End> {
    let is_data = |url: &str| url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
    let output = &mut cell.state.lock().output;
    match message {
        FromWorker::Text(text) => output.push_text(text),
        FromWorker::Image { url, detail: detail @ ("auto" | "low" | "high" | "original") } if is_data(url) => {
            output.push_image(url, detail);
        }
        FromWorker::Audio(url) if is_data(url) => output.push_audio(url),
        _ => return Err(End::BadMessage),
    }
    Ok(())
}

/// Has the worker send what it has not yet sent, and leave.
async fn drain_output(worker: &mut Worker, cell: &Cell, limits: &Limits) {
    let drain = async {
        while let Ok(Ok(message)) = worker.receiver.next(max_frame_bytes(limits)).await.map(postcard::from_bytes) {
            let _ = emit(cell, message);
        }
    };
    if worker.process.terminate() {
        let _ = timeout(DRAIN_GRACE, drain).await;
    }
}

async fn kill(worker: Worker, outcome: Outcome) -> Outcome {
    let _ = worker.process.stop().await;
    outcome
}

/// No worker can hold more than this.
fn max_frame_bytes(limits: &Limits) -> usize {
    limits.heap_bytes.saturating_mul(2)
}
