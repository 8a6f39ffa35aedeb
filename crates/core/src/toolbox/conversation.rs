//! All that one conversation owns: its approvals, its commands, its cells and its place among the agents.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock, Weak};

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join, join_all, join3};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::cell::Caller;
use super::progress::Progress;
use super::{ReplyLimit, Toolbox};
use crate::agents::{Agents, ROOT};
use crate::budget::Budget;
use crate::callback::Callback;
use crate::cell::{Catalog, CellInfo, CellPhase, CellStatus, Item, Response, Session, SessionConfig};
use crate::error::Result;
use crate::events::{Event, Events};
use crate::exec::{Handover, Sessions};
use crate::jobs::Run;
use crate::workspace::Workspace;

pub const MAX_RUNNING_JOBS: usize = 16;

pub struct Conversation {
    pub owner: Arc<str>,
    pub member: Member,
    pub events: Events,
    /// The limits on what the conversation may cost. A subagent shares the budget of the top conversation.
    pub budget: Arc<Budget>,
    pub workspace: Arc<Workspace>,
    pub exec: Arc<Sessions>,
    /// The host's environment variables at the latest call, for the commands that cells start afterwards.
    pub host_env: Mutex<Arc<[u8]>>,
    /// The ids of the cells, commands and jobs whose end the conversation has yet to be told of. `None` if the host
    /// cannot wake a conversation.
    pub awaited: Option<Mutex<HashSet<String>>>,
    /// The progress reporter of each call that has a listener, by call id, for as long as that call or its cell lasts.
    pub progress: Mutex<HashMap<String, Weak<Progress>>>,
    /// The ids of the running cells for which `cell_ended` will be emitted.
    reported_cells: Mutex<HashSet<String>>,
    /// The latest run of each of the conversation's jobs, by job id.
    pub jobs: Mutex<HashMap<String, Run>>,
    pub job_places: Arc<Semaphore>,
    /// The token that the conversation's next abort will cancel. Each abort puts a new one in its place.
    next_abort: Mutex<CancellationToken>,
    pub closing: CancellationToken,
    /// The session of cells. It is made at the first script, because making it starts a worker.
    cells: OnceLock<Arc<Session>>,
    cell_config: SessionConfig,
}

pub struct Member {
    pub tree: Arc<Agents>,
    pub agent: String,
    pub read_only: bool,
}

/// What the host says about one call.
pub struct Origin {
    pub call_id: Option<String>,
    pub host_env: Arc<[u8]>,
    pub locale_env: Vec<(String, String)>,
    pub abort: CancellationToken,
    pub interrupt: CancellationToken,
    pub on_progress: Option<Arc<dyn Callback>>,
    pub reply_limit: ReplyLimit,
    pub handover: Handover,
}

impl Conversation {
    pub fn new(toolbox: &Toolbox, owner: &str, member: Member, closing: CancellationToken) -> Arc<Self> {
        let budget = member.tree.budget();
        let events = toolbox.setup.events.clone();
        let workspace =
            Arc::new(toolbox.setup.workspace.for_owner(owner, member.read_only, budget.clone(), events.clone()));
        Arc::new(Self {
            owner: owner.into(),
            member,
            events,
            exec: Sessions::new(toolbox.setup.exec.clone(), workspace.clone(), owner, budget.clone(), &closing),
            budget,
            job_places: Arc::new(Semaphore::new(MAX_RUNNING_JOBS)),
            next_abort: Mutex::default(),
            workspace,
            host_env: Mutex::default(),
            awaited: toolbox.callbacks.waker.is_some().then(Mutex::default),
            progress: Mutex::default(),
            reported_cells: Mutex::default(),
            jobs: Mutex::default(),
            closing,
            cells: OnceLock::new(),
            cell_config: toolbox.setup.cells.clone(),
        })
    }

    pub fn next_abort(&self) -> CancellationToken {
        self.next_abort.lock().clone()
    }

    pub fn abort_file_calls(&self) {
        std::mem::take(&mut *self.next_abort.lock()).cancel();
    }

    pub fn is_root(&self) -> bool {
        self.member.agent == ROOT
    }

    /// Runs `observe`, a call that starts or waits for a cell. If the cell was terminated, its commands are killed. If
    /// it ended by itself, they keep running, and the response lists them.
    pub async fn on_cells<F>(
        self: &Arc<Self>,
        tools: Arc<Catalog>,
        origin: Origin,
        observe: impl FnOnce(Caller) -> F,
    ) -> Result<Response>
    where
        F: Future<Output = Result<Response>>,
    {
        let on_notify = self.progress_of(origin.call_id.as_deref()).map(|progress| progress as _);
        let Origin { call_id, host_env, locale_env: env, abort, interrupt, .. } = origin;
        *self.host_env.lock() = host_env;
        let session = self
            .cells
            .get_or_init(|| Session::new(self.cell_config.clone(), self.budget.clone(), env.clone(), &self.closing))
            .clone();
        let owner = Some(self.owner.clone());
        let caller = Caller {
            session: session.clone(),
            tools,
            env,
            owner,
            call_id: call_id.clone(),
            on_notify,
            abort,
            interrupt,
        };
        let mut response = observe(caller).await?;
        match response.status {
            CellStatus::Yielded => {
                self.tell_of_cell(&response.cell_id, session.finishes(&response.cell_id));
                self.report_end_of_cell(&session, &response.cell_id, call_id);
            }
            // No cell has this id. It may be a command's, whose end still needs a notification.
            CellStatus::Missing => {}
            _ => self.has_heard(&response.cell_id),
        }
        let scope = self.exec.scope(&response.cell_id);
        match (&response.status, self.exec.running_in(&scope).join(", ")) {
            (CellStatus::Terminated, _) => self.exec.close_scope(scope).await,
            (CellStatus::Result, left) if !left.is_empty() => {
                response.items.push(Item::text(format!("[Commands that are still running: {left}.]")))
            }
            _ => {}
        }
        Ok(response)
    }

    /// Emits `cell_ended` once for a cell that has yielded, with the id of the call that first saw it yield.
    fn report_end_of_cell(self: &Arc<Self>, session: &Arc<Session>, cell_id: &str, call_id: Option<String>) {
        if !self.events.has_listener() || !self.reported_cells.lock().insert(cell_id.into()) {
            return;
        }
        let finishes = session.finishes(cell_id);
        let this = self.clone();
        let cell_id = cell_id.to_owned();
        tokio::spawn(async move {
            finishes.await;
            this.reported_cells.lock().remove(&cell_id);
            this.events.emit(&this.owner, call_id.as_deref(), || Event::CellEnded { cell_id: &cell_id });
        });
    }

    pub fn cells(&self) -> Vec<CellInfo> {
        self.cells.get().map(|cells| cells.list()).unwrap_or_default()
    }

    /// Terminates the cells that the call `call_id` started, or else all cells.
    /// A cell that has finished keeps its result.
    pub fn terminate_cells(&self, call_id: Option<&str>) -> impl Future<Output = ()> + use<> {
        let is_chosen = |cell: &CellInfo| {
            cell.status != CellPhase::Finished && (call_id.is_none() || cell.tool_call_id.as_deref() == call_id)
        };
        let terminate = |cell: CellInfo| {
            // Stop the script before its commands, or it could see a command fail and carry on.
            let scope = self.exec.scope(&cell.cell_id);
            let script = self.cells.get()?.stop(&cell.cell_id);
            Some(join(script, self.exec.close_scope(scope)))
        };
        join_all(self.cells().into_iter().filter(is_chosen).filter_map(terminate).collect::<Vec<_>>()).map(drop)
    }

    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let cells = OptionFuture::from(self.cells.get().map(|cells| cells.close()));
        let agents = OptionFuture::from(self.is_root().then(|| self.member.tree.close()));
        let workspace = self.workspace.clone();
        join3(cells, self.exec.close(), agents).then(async move |_| workspace.clear_scratch().await)
    }

    pub fn delete(&self) -> impl Future<Output = ()> + use<> {
        let artifacts = self.exec.artifacts.clone();
        self.close().then(async move |()| artifacts.purge().await)
    }
}
