//! A session: starts cells, hands them to observers, and closes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use ts_rs::TS;
use wire::cell::{Run, ToWorker};

use super::calls::Calls;
use super::catalog::Catalog;
use super::driver::Driver;
use super::inbox::Inbox;
use super::limits::{Limit, Limits, MAX_UNCOLLECTED_CELLS};
use super::observer::{Observation, Observer, Until};
use super::output::{Output, Reader};
use super::pool::{self, Engine, Pool, WorkerSpec};
use super::response::{Report, Response, Status};
use super::slots::LiveSlot;
use super::state::{Cell, Outcome, Step};
use super::store::Store;
use super::{failure, pragma};
use crate::budget::{Budget, INLINE_BYTES};
use crate::callback::Callback;
use crate::error::{Code, Result};

#[derive(Clone)]
pub struct SessionConfig {
    pub engine: Engine,
    pub limits: Limits,
    /// The size of each conversation's [`Budget`].
    pub held_bytes: usize,
    pub intl: Arc<dyn Callback>,
    /// Whether scripts and arguments are taken as models write them.
    pub is_forgiving: bool,
}

pub struct CellRequest {
    pub source: String,
    pub reader: Reader,
    /// The conversation that runs the cell. Its tools get this in their context.
    pub owner: Option<Arc<str>>,
    pub tool_call_id: Option<String>,
    pub tools: Arc<Catalog>,
    /// The values of [`super::LOCALE_VARIABLES`].
    pub env: Vec<(String, String)>,
    pub on_notify: Option<Arc<dyn Callback>>,
    pub on_closed: Option<Arc<dyn Callback>>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct CellInfo {
    pub cell_id: String,
    pub tool_call_id: Option<String>,
    /// `pending`: stepping. `finished`: its result waits to be collected, and it holds no worker.
    #[ts(inline)]
    pub status: CellPhase,
    pub elapsed_ms: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum CellPhase {
    Running,
    Pending,
    Finished,
}

/// Dropping the session stops its cells. Every call that it returns keeps it alive.
pub struct Session {
    shared: Arc<Shared>,
    cells: Mutex<BTreeMap<u64, Arc<Cell>>>,
    last_id: AtomicU64,
    closing: CancellationToken,
}

/// The part of a session that its drivers use.
pub(super) struct Shared {
    pub config: SessionConfig,
    pub store: Store,
    pub pool: Pool,
    pub budget: Arc<Budget>,
}

impl Session {
    /// Makes a session. Cancelling `parent` stops its cells and closes it to new ones.
    pub fn new(
        config: SessionConfig,
        budget: Arc<Budget>,
        env: Vec<(String, String)>,
        parent: &CancellationToken,
    ) -> Arc<Self> {
        let shared =
            Arc::new(Shared { store: Store::new(config.limits.stored_bytes), pool: Pool::new(), config, budget });
        pool::warm_spare(&shared.worker_spec(env));
        Arc::new(Self { shared, cells: Mutex::default(), last_id: AtomicU64::new(0), closing: parent.child_token() })
    }

    pub fn is_forgiving(&self) -> bool {
        self.shared.config.is_forgiving
    }

    /// Starts a cell, and returns the future of its first response. The cell has its id, its snapshot of the stored
    /// values and its worker by the time this returns.
    pub fn execute(
        self: &Arc<Self>,
        mut request: CellRequest,
        mut observation: Observation,
    ) -> Result<impl Future<Output = Response> + use<>> {
        if self.closing.is_cancelled() {
            return Err(Code::Closed.error("code mode session is shutting down"));
        }
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let output = Output::new(request.reader, &self.shared.budget);
        let cell = Arc::new(Cell::new(
            id,
            request.tool_call_id.take(),
            self.closing.child_token(),
            request.on_closed.take(),
            output,
        ));
        self.cells.lock().insert(id, cell.clone());
        let observer = Observer::attach(cell.clone())?;
        if observation.abort.is_cancelled() {
            cell.end(Outcome::Terminated);
        } else if let Err(error) = self.start(&cell, request, &mut observation) {
            cell.end(Outcome::failed(error));
        }
        Ok(self.observe(id.to_string(), Some(observer), observation))
    }

    pub fn wait(
        self: &Arc<Self>,
        cell_id: String,
        observation: Observation,
    ) -> Result<impl Future<Output = Response> + use<>> {
        let cell = self.find(&cell_id);
        let observer = cell.clone().map(Observer::attach).transpose()?;
        if let Some(cell) = cell {
            match observation.until {
                Until::Yield(_) | Until::End => cell.state.lock().run_freely(),
                Until::Idle => cell.state.lock().begin_step(),
            }
        }
        Ok(self.observe(cell_id, observer, observation))
    }

    pub fn terminate(
        self: &Arc<Self>,
        cell_id: String,
        max_tokens: Option<u64>,
    ) -> impl Future<Output = Response> + use<> {
        let session = self.clone();
        let started = Instant::now();
        let cell = self.find(&cell_id).inspect(|cell| {
            cell.state.lock().terminations += 1;
            cell.stop.cancel();
        });
        async move {
            let mut report = None;
            if let Some(cell) = cell {
                session.collect(&cell).await;
                let mut state = cell.state.lock();
                state.terminations -= 1;
                let is_last_reader = state.terminations == 0 && !state.observed;
                report = state.final_report(is_last_reader);
            }
            let report = report.unwrap_or_else(|| Report::missing(&cell_id, &session.shared.budget));
            session.respond(report, cell_id, max_tokens, started).await
        }
    }

    /// Like [`Self::terminate`], for a caller that has no use for the output.
    pub fn stop(self: &Arc<Self>, cell_id: &str) -> impl Future<Output = ()> + use<> {
        let session = self.clone();
        let cell = self.find(cell_id).inspect(|cell| cell.stop.cancel());
        async move {
            if let Some(cell) = cell {
                session.collect(&cell).await;
            }
        }
    }

    /// Waits until the cell ends. Returns false if it was stopped or does not exist.
    pub fn finishes(&self, cell_id: &str) -> impl Future<Output = bool> + use<> {
        let cell = self.find(cell_id);
        async move {
            let Some(cell) = cell else { return false };
            cell.state.until(|state| state.ending.is_some()).await;
            !cell.stop.is_cancelled()
        }
    }

    /// The cells that are running or whose result has not been collected.
    pub fn list(&self) -> Vec<CellInfo> {
        let describe = |cell: &Arc<Cell>| {
            let state = cell.state.lock();
            CellInfo {
                cell_id: cell.id.to_string(),
                tool_call_id: cell.tool_call_id.clone(),
                status: match (&state.ending, &state.stepping) {
                    (Some(_), _) => CellPhase::Finished,
                    (None, Some(_)) => CellPhase::Pending,
                    (None, None) => CellPhase::Running,
                },
                elapsed_ms: cell.started.elapsed().as_secs_f64() * 1000.0,
            }
        };
        self.cells.lock().values().map(describe).collect()
    }

    pub fn close(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let session = self.clone();
        async move {
            let cells: Vec<_> = session.cells.lock().values().cloned().collect();
            for cell in cells {
                session.collect(&cell).await;
            }
            session.shared.pool.clear().await;
        }
    }

    /// `Err` is the error text of a cell that could not start.
    fn start(&self, cell: &Arc<Cell>, request: CellRequest, observation: &mut Observation) -> Result<(), String> {
        let limits = &self.shared.config.limits;
        if request.source.len() > limits.source_bytes {
            return Err(limits.passed(Limit::Source));
        }
        let split = match self.is_forgiving() {
            true => pragma::split_as_written(&request.source),
            false => pragma::split(&request.source).map(|(pragma, code)| (pragma, code.into())),
        };
        let (pragma, source) = split.map_err(|error| error.to_string())?;
        observation.max_output_tokens = observation.max_output_tokens.or(pragma.max_output_tokens);
        if let Until::Yield(requested) = &mut observation.until {
            *requested = requested.or(pragma.yield_time_ms);
        }
        let budget = &self.shared.budget;
        let slot =
            LiveSlot::take(limits, budget).map_err(|limit| self.name_live_cells(limits.passed(limit), limit, cell))?;
        if self.cells.lock().len() > MAX_UNCOLLECTED_CELLS + budget.live_cells.load(Relaxed) {
            return Err(limits.passed(Limit::Uncollected));
        }

        let stepping = matches!(observation.until, Until::Idle);
        let run =
            ToWorker::Run(Run { source: &source, tools: request.tools.table(), limits: limits.for_script(), stepping });
        let worker = self.shared.pool.dispatch(&self.shared.worker_spec(request.env), &run, budget);
        let worker = worker.map_err(|error| failure::no_worker(&error))?;
        cell.state.update(|state| {
            state.worker = Some(worker.sender.clone());
            state.stepping = stepping.then(Step::default);
            if self.timeout(observation).is_zero() {
                // With a timeout of zero, yield at once, so that the response does not depend on how fast the script
                // is.
                state.yield_control();
            }
        });
        let driver = Driver {
            session: self.shared.clone(),
            cell: cell.clone(),
            tools: request.tools,
            owner: request.owner,
            on_notify: request.on_notify,
            draft: self.shared.store.draft(),
            calls: Calls::new(budget),
            notifications: Calls::new(budget),
            inbox: Inbox::new(budget),
            flooded: Default::default(),
            burst: Default::default(),
        };
        tokio::spawn(driver.run(worker, slot));
        Ok(())
    }

    /// Adds the ids of the conversation's live cells to a refusal, so that a model that has lost track of them can
    /// terminate one.
    fn name_live_cells(&self, refusal: String, limit: Limit, refused: &Cell) -> String {
        let others = self
            .list()
            .into_iter()
            .filter(|cell| cell.status != CellPhase::Finished && cell.cell_id != refused.id.to_string());
        let ids: Vec<_> = others.take(100).map(|cell| cell.cell_id).collect();
        if matches!(limit, Limit::ConversationCells(_)) && !ids.is_empty() {
            format!("{refusal} Yours are {}.", ids.join(", "))
        } else {
            refusal
        }
    }

    fn observe(
        self: &Arc<Self>,
        cell_id: String,
        observer: Option<Observer>,
        observation: Observation,
    ) -> impl Future<Output = Response> + use<> {
        let session = self.clone();
        let started = Instant::now();
        async move {
            let report = match observer {
                Some(observer) => observer.wait(session.timeout(&observation), &observation).await,
                None => Report::missing(&cell_id, &session.shared.budget),
            };
            if matches!(report.status, Status::Result { .. } | Status::Terminated)
                && let Some(cell) = session.find(&cell_id)
            {
                session.forget(&cell);
            }
            session.respond(report, cell_id, observation.max_output_tokens, started).await
        }
    }

    async fn respond(&self, report: Report, cell_id: String, max_tokens: Option<u64>, started: Instant) -> Response {
        let is_long = report.output.text_bytes() > 16 * INLINE_BYTES;
        let id = cell_id.clone();
        let convert = move || report.into_response(id, max_tokens, started.elapsed());
        self.shared.budget.blocking_if(is_long, convert).await.unwrap_or_else(|error| {
            let error = Some(format!("The cell's output was lost: {error}"));
            let lost =
                Report { status: Status::Terminated, output: Output::new(Reader::Model, &self.shared.budget), error };
            lost.into_response(cell_id, None, started.elapsed())
        })
    }

    fn timeout(&self, observation: &Observation) -> Duration {
        match observation.until {
            Until::Yield(requested) => self.shared.config.limits.yield_after(requested),
            Until::Idle | Until::End => Duration::MAX,
        }
    }

    /// Waits for a cell that has been told to stop, and closes it.
    async fn collect(&self, cell: &Cell) {
        cell.state.until(|state| state.ending.is_some()).await;
        self.forget(cell);
    }

    fn forget(&self, cell: &Cell) {
        if self.cells.lock().remove(&cell.id).is_some()
            && let Some(on_closed) = &cell.on_closed
        {
            drop(on_closed.call(json!(cell.id.to_string()).to_string(), "{}".into(), Box::new(drop)));
        }
    }

    fn find(&self, cell_id: &str) -> Option<Arc<Cell>> {
        let id = cell_id.parse().ok().filter(|id: &u64| id.to_string() == cell_id)?;
        self.cells.lock().get(&id).cloned()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Shared {
    fn worker_spec(&self, env: Vec<(String, String)>) -> WorkerSpec {
        WorkerSpec {
            engine: self.config.engine,
            heap_bytes: self.config.limits.heap_bytes,
            is_forgiving: self.config.is_forgiving,
            env,
        }
    }
}
