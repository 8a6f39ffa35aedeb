//! One cell, as its driver and its observers share it. Every change happens under one short lock.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wire::cell::ToWorker;

use super::output::{Output, Reader};
use super::response::{LooseEnds, Report, Status, call_id};
use crate::callback::Callback;
use crate::head_tail::without_middle;
use crate::program::Sender;
use crate::watched::Watched;

const OPEN_CALL_BYTES: usize = 128;
/// What is kept of an error, and of the list of open calls, when the conversation has no room for all.
const SHORT_ERROR_TOKENS: usize = 2000;
const SHORT_LIST: usize = 16;

pub struct Cell {
    pub id: u64,
    pub tool_call_id: Option<String>,
    pub started: Instant,
    pub stop: CancellationToken,
    pub on_closed: Option<Arc<dyn Callback>>,
    pub state: Watched<State>,
}

pub struct State {
    /// The channel to the worker. `None` once the script has ended, because the worker may then belong to another cell.
    pub worker: Option<Sender>,
    pub output: Output,
    /// The report for the observer, fixed when the script yielded or finished a step. Later output does not join it.
    pub sealed: Option<Report>,
    pub observed: bool,
    /// How many `terminate` calls are waiting for the final report.
    pub terminations: usize,
    pub stepping: Option<Step>,
    steps: u32,
    pub ending: Option<Ending>,
}

#[derive(Default)]
pub struct Step {
    number: u32,
    calls: Vec<u32>,
}

pub struct Ending {
    pub outcome: Outcome,
    /// When the result began to wait for an observer. `None` if one was already waiting.
    pub unobserved_since: Option<Instant>,
}

#[derive(Clone)]
pub enum Outcome {
    Finished { error: Option<String>, loose_ends: LooseEnds },
    Terminated,
}

impl Outcome {
    pub fn failed(error: String) -> Self {
        Self::Finished { error: Some(error), loose_ends: LooseEnds::default() }
    }
}

impl Cell {
    pub fn new(
        id: u64,
        tool_call_id: Option<String>,
        stop: CancellationToken,
        on_closed: Option<Arc<dyn Callback>>,
        output: Output,
    ) -> Self {
        let state = State {
            worker: None,
            output,
            sealed: None,
            observed: false,
            terminations: 0,
            stepping: None,
            steps: 0,
            ending: None,
        };
        Self { id, tool_call_id, started: Instant::now(), stop, on_closed, state: Watched::new(state) }
    }

    pub fn end(&self, mut outcome: Outcome) {
        self.state.update(|state| {
            if let Outcome::Finished { error, loose_ends } = &mut outcome {
                let bytes = error.as_ref().map_or(0, String::len) + loose_ends.open_calls.len() * OPEN_CALL_BYTES;
                if state.output.hold(bytes).is_err() {
                    *error = error.take().map(|error| without_middle(error, SHORT_ERROR_TOKENS));
                    loose_ends.open_calls.truncate(SHORT_LIST);
                    loose_ends.open_calls.shrink_to_fit();
                }
            }
            state.ending = Some(Ending {
                outcome,
                unobserved_since: (!state.observed || state.sealed.is_some()).then(Instant::now),
            })
        });
    }
}

impl State {
    /// Sends to the worker, and returns how many bytes were already waiting for it. A failure is ignored, because the
    /// driver notices a worker that is gone.
    pub fn send(&self, message: &ToWorker) -> usize {
        self.send_with_body(message, String::new())
    }

    pub fn send_with_body(&self, message: &ToWorker, body: String) -> usize {
        self.worker.as_ref().and_then(|worker| worker.send_with_body(message, body.into()).ok()).unwrap_or(0)
    }

    pub fn begin_step(&mut self) {
        self.steps += 1;
        // Keep the previous step's calls: if that step was interrupted, they have not been reported yet.
        self.stepping.get_or_insert_default().number = self.steps;
        self.send(&ToWorker::Step(self.steps));
    }

    pub fn run_freely(&mut self) {
        if self.stepping.take().is_some() {
            self.send(&ToWorker::Resume);
        }
    }

    pub fn note_call(&mut self, call: u32) {
        if let Some(step) = &mut self.stepping {
            step.calls.push(call);
        }
    }

    /// The script called `yield_control()`.
    pub fn yield_control(&mut self) {
        if self.stepping.is_none() && self.output.reader() == Reader::Model {
            self.seal(Status::Yielded);
        }
    }

    /// Records that the worker has finished step `number`. It is ignored if a later step has begun, or nobody is
    /// waiting.
    pub fn went_idle(&mut self, number: u32) {
        if let Some(step) = self.stepping.as_mut().filter(|step| step.number == number && self.observed) {
            let call_ids = step.calls.drain(..).map(call_id).collect();
            self.seal(Status::Pending { call_ids });
        }
    }

    fn seal(&mut self, status: Status) {
        if self.observed && self.sealed.is_none() {
            self.sealed = Some(Report { status, output: self.output.take(), error: None });
        }
    }

    pub fn has_update(&self) -> bool {
        self.sealed.is_some() || self.ending.is_some()
    }

    /// What the observer gets now. It is final unless its status is `Yielded` or `Pending`.
    pub fn take_report(&mut self) -> Report {
        let is_last_reader = self.terminations == 0;
        (self.sealed.take().or_else(|| self.final_report(is_last_reader))).unwrap_or_else(|| Report {
            status: Status::Yielded,
            output: self.output.take(),
            error: None,
        })
    }

    /// The report of a cell that has ended. `terminate` calls and a waiting observer all get it, so each reader but the
    /// last gets a copy of the output.
    pub fn final_report(&mut self, is_last_reader: bool) -> Option<Report> {
        let Ending { outcome, unobserved_since } = self.ending.as_ref()?;
        let (status, error) = match outcome.clone() {
            Outcome::Terminated => (Status::Terminated, None),
            Outcome::Finished { error, loose_ends } => {
                let buffered_for = unobserved_since.map_or(Duration::ZERO, |since| since.elapsed());
                (Status::Result { buffered_for, loose_ends }, error)
            }
        };
        let output = if is_last_reader { self.output.take() } else { self.output.copy() };
        Some(Report { status, output, error })
    }
}
