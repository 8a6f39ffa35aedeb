//! All that one conversation owns: its approvals, its commands and its cells.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::cell::{self, Caller};
use super::native::{self, Call};
use super::{Reply, Setup};
use crate::callback::{Callback, Cancel, Done};
use crate::cell::{Catalog, Item, Response, Session, SessionConfig, Status, Tool};
use crate::error::Result;
use crate::exec::Sessions;
use crate::workspace::Workspace;

pub struct Conversation {
    pub workspace: Arc<Workspace>,
    pub(super) exec: Arc<Sessions>,
    /// As it was at the latest call, for the commands that cells start afterwards.
    pub(super) host_env: Mutex<Arc<[u8]>>,
    tools: Result<Arc<Catalog>>,
    /// Made at the first script, because that starts a worker.
    cells: OnceLock<Arc<Session>>,
    cell_config: SessionConfig,
    pub(super) closing: CancellationToken,
}

/// What the host says about one call.
pub struct Origin {
    pub call_id: Option<String>,
    pub host_env: Arc<[u8]>,
    pub locale_env: Vec<(String, String)>,
    pub abort: CancellationToken,
    pub interrupt: CancellationToken,
}

impl Conversation {
    pub(super) fn new(setup: &Setup, owner: &str, closing: CancellationToken) -> Arc<Self> {
        let workspace = Arc::new(setup.workspace.for_owner(owner));
        let tell_owner =
            |tool: &Tool| Tool { run: Arc::new(WithOwner(tool.run.clone(), json!(owner))), ..tool.clone() };
        Arc::new_cyclic(|this| Self {
            exec: Sessions::new(setup.exec.clone(), workspace.clone(), owner, &closing),
            workspace,
            host_env: Mutex::default(),
            tools: Catalog::new(native::for_cells(this).chain(setup.tools.iter().map(tell_owner))).map(Arc::new),
            cells: OnceLock::new(),
            cell_config: setup.cells.clone(),
            closing,
        })
    }

    /// Answers a model. Its mistakes are replies too.
    pub async fn call(self: Arc<Self>, name: &str, input: Value, origin: Origin) -> Reply {
        let Some(tool) = native::ALL.iter().find(|tool| tool.definition.name == name) else {
            let response = self.on_cells(origin, |caller| caller.call(name, input)).await;
            return response.map_or_else(Reply::from, cell::reply);
        };
        *self.host_env.lock() = origin.host_env;
        let call = Call { conversation: self, id: origin.call_id, cell_id: None, cancel: origin.abort };
        tool.run(call, input).await.map_or_else(Reply::from, native::reply)
    }

    pub async fn run(&self, source: String, origin: Origin) -> Result<Response> {
        self.on_cells(origin, |caller| caller.run(source)).await
    }

    /// A cell that is terminated takes its commands with it. One that ends leaves them, and says so.
    async fn on_cells<F>(&self, origin: Origin, observe: impl FnOnce(Caller) -> F) -> Result<Response>
    where
        F: Future<Output = Result<Response>>,
    {
        let Origin { call_id, host_env, locale_env: env, abort, interrupt } = origin;
        *self.host_env.lock() = host_env;
        let session =
            self.cells.get_or_init(|| Session::new(self.cell_config.clone(), env.clone(), &self.closing)).clone();
        let mut response =
            observe(Caller { session, tools: self.tools.clone()?, env, call_id, abort, interrupt }).await?;
        let scope = self.exec.scope(&response.cell_id);
        match (&response.status, self.exec.running_in(&scope).join(", ")) {
            (Status::Terminated, _) => self.exec.close_scope(scope).await,
            (Status::Result { .. }, left) if !left.is_empty() => {
                response.items.push(Item::Text(format!("[Commands that are still running: {left}.]")))
            }
            _ => {}
        }
        Ok(response)
    }

    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let cells = futures_util::future::OptionFuture::from(self.cells.get().map(|cells| cells.close()));
        futures_util::future::join(cells, self.exec.close()).map(drop)
    }
}

/// One of the host's tools, which finds the conversation in its context.
struct WithOwner(Arc<dyn Callback>, Value);

impl Callback for WithOwner {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        let mut context: Value = serde_json::from_str(&context).unwrap_or_default();
        context["owner"] = self.1.clone();
        self.0.call(input, context.to_string(), done)
    }
}
