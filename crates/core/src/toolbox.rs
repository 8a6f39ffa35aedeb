//! The tools that a model sees, each defined once: its description, its input, and the text of its reply.

pub mod agents;
mod arguments;
mod call;
pub mod cell;
mod command_reply;
mod commands;
mod conversation;
mod files;
mod in_cell;
mod jobs;
mod native;
mod notices;
mod offer;
mod overview;
mod owners;
mod permit;
mod progress;
mod reply;
mod reported;
mod search_tools;

use std::sync::{Arc, Weak};

use call::Call;
pub use conversation::Origin;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use native::Native;
use offer::Offer;
pub use offer::{Audience, Definition};
use owners::Owners;
use parking_lot::Mutex;
pub use permit::{ChildUse, ToolUse};
pub use reply::{Reply, ReplyLimit, ReplyOptions};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::agents::{Callbacks, Config};
use crate::callback::Callback;
use crate::cell::{Catalog, Response, SessionConfig, Tool};
use crate::eager::eagerly;
use crate::error::{Code, Result};
use crate::events::{self, Events, ReportedCall, Span};
use crate::exec;
use crate::exec::unattended::{self, UserPath};
use crate::jobs::Jobs;
use crate::workspace::Workspace;

/// The settings and services from which each new conversation is made.
pub struct Setup {
    pub workspace: Arc<Workspace>,
    pub exec: exec::Settings,
    pub cells: SessionConfig,
    pub agents: Config,
    /// The host's callback that is asked before a script uses a tool, and before a subagent is started.
    pub permit: Option<Arc<dyn Callback>>,
    pub events: Events,
}

/// The tools and the conversations that use them. Dropping it ends every conversation. Each open call keeps it alive.
pub struct Toolbox {
    setup: Setup,
    callbacks: Arc<Callbacks>,
    natives: Vec<Native>,
    pub offer: Mutex<Offer>,
    user_path: UserPath,
    /// The tools that scripts can call.
    catalog: Mutex<Arc<Catalog>>,
    owners: Mutex<Owners>,
    /// The job database, which is opened when it is first needed.
    jobs: OnceCell<Arc<Jobs>>,
    closing: CancellationToken,
}

impl Toolbox {
    /// `shown` names the tools to offer a model. Cancelling `parent` also ends the toolbox.
    pub fn new(
        mut setup: Setup,
        callbacks: Callbacks,
        shown: Option<Vec<String>>,
        parent: &CancellationToken,
    ) -> Result<Arc<Self>> {
        setup.cells.limits = setup.cells.limits.shared_by_conversations();
        let mut natives = commands::tools(&setup.workspace, callbacks.waker.is_some());
        natives.extend(files::tools());
        natives.push(search_tools::tool());
        if callbacks.host.is_some() {
            natives.extend(agents::tools(&setup.agents).into_iter().chain(jobs::tools()));
        }
        if setup.workspace.environments().len() == 1 {
            let is_sandboxed = setup.workspace.describe_sandbox().is_some();
            let useless: &[&str] = if is_sandboxed { &["environment_id"] } else { &["environment_id", "escalate"] };
            natives.iter_mut().for_each(|tool| tool.definition.leave_out(useless));
        }
        // The host's own variables come later, and so count over these.
        setup.exec.variables = setup.exec.variables.map(|own| [unattended::variables(), own].concat());
        let offer = Offer::new(&natives, shown, setup.cells.is_forgiving)?;
        let no_tools = Catalog::new([])?;
        Ok(Arc::new_cyclic(|this: &Weak<Self>| Self {
            setup,
            callbacks: Arc::new(Callbacks { on_thread: Some(owners::adopter(this.clone())), ..callbacks }),
            natives,
            offer: Mutex::new(offer),
            user_path: UserPath::default(),
            catalog: Mutex::new(Arc::new(no_tools)),
            owners: Mutex::default(),
            jobs: OnceCell::new(),
            closing: parent.child_token(),
        }))
    }

    /// Sets the tools of the scripts that start from now on: the native tools, and the host's `own`.
    pub fn set_tools(self: &Arc<Self>, own: Vec<Tool>) -> Result<()> {
        let guard = |tool| match &self.setup.permit {
            Some(permit) => permit::guarded(tool, permit),
            None => tool,
        };

        let toolbox = Arc::downgrade(self);
        let all = in_cell::for_cells(&self.natives, &toolbox).chain(own.iter().cloned().map(guard));
        let catalog = Catalog::new(all.map(|tool| reported::reported(tool, &self.setup.events)))?;
        *self.catalog.lock() = Arc::new(catalog);
        self.offer.lock().name_own_tools(&own);
        Ok(())
    }

    /// Answers a model's tool call. A mistake in the call becomes a reply that the model can read, and not an `Err`.
    pub fn call(
        self: &Arc<Self>,
        owner: &str,
        name: String,
        input: Value,
        origin: Origin,
    ) -> Result<impl Future<Output = Reply> + use<>> {
        self.check_open(owner)?;
        let toolbox = self.clone();
        let offered = self.offer.lock().check(&name);
        let conversation = offered.and_then(|()| self.conversation(owner));
        let limit = origin.reply_limit;
        let is_script = name == "exec";
        let tool = Some(name.as_str()).filter(|_| conversation.is_ok());
        let span = tracing::info_span!("call", owner, tool, call_id = origin.call_id);
        tracing::info!(parent: &span, "a call began");
        let reported = tool.and_then(|tool| self.report(owner, &origin, tool, || input.to_string()));
        let aborted = conversation.as_ref().map(|conversation| conversation.next_abort()).unwrap_or_default();
        let answer = async move {
            let conversation = conversation?;
            let _shown = conversation.show_progress(&origin, &input);
            let Some(tool) = toolbox.natives.iter().find(|tool| tool.definition.name == name) else {
                let tools = toolbox.catalog.lock().clone();
                return conversation.on_cells(tools, origin, |caller| caller.call(&name, input)).await.map(cell::reply);
            };
            *conversation.host_env.lock() = origin.host_env;
            let call = Call {
                toolbox: toolbox.clone(),
                conversation,
                id: origin.call_id,
                cell_id: None,
                cancel: origin.abort,
                aborted,
                reply_limit: limit,
                in_flight: Default::default(),
                handover: origin.handover,
            };
            tool.run(call, input).await.map(Reply::from)
        };
        // Start a script before returning, so that an abort which follows this call finds its cell.
        let answer = if is_script { eagerly(answer).left_future() } else { answer.right_future() };
        Ok(async move {
            let answer = answer.await;
            let code = answer.as_ref().err().map(|error| <&str>::from(error.code));
            let reply = answer.unwrap_or_else(Reply::from).within(limit);
            tracing::info!(parent: &span, is_error = reply.is_error, code, "a call ended");
            events::end(reported, reply.error());
            reply
        })
    }

    pub fn run(
        self: &Arc<Self>,
        owner: &str,
        source: String,
        origin: Origin,
    ) -> Result<impl Future<Output = Result<Response>> + use<>> {
        let toolbox = self.clone();
        let conversation = self.conversation(owner)?;
        let reported = self.report(owner, &origin, "exec", || json!({ "source": source }).to_string());
        Ok(eagerly(async move {
            let tools = toolbox.catalog.lock().clone();
            let response = conversation.on_cells(tools, origin, |caller| caller.run(source)).await;
            let error = response.as_ref().map_or_else(|error| Some(&*error.message), |done| done.error_text.as_deref());
            events::end(reported, error);
            response
        }))
    }

    /// Emits `call_began` for a call that a model made directly. `input` is evaluated only if there is a listener.
    fn report(&self, owner: &str, origin: &Origin, tool: &str, input: impl FnOnce() -> String) -> Option<Span> {
        let events = &self.setup.events;
        let input = events.has_listener().then(input)?;
        events.call(ReportedCall { owner, call_id: origin.call_id.as_deref(), tool, cell_id: None, input: &input })
    }

    /// Ends every conversation. Running jobs are stopped, and can be resumed later.
    pub fn close(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let closed: Vec<_> = self.owners.lock().drain().map(|conversation| conversation.close()).collect();
        let jobs = OptionFuture::from(self.jobs.get().map(|jobs| jobs.close()));
        async { drop(tokio::join!(futures_util::future::join_all(closed), jobs)) }
    }

    fn check_open(&self, owner: &str) -> Result<()> {
        if self.closing.is_cancelled() {
            return Err(Code::Closed.error("This toolbox has been closed."));
        }
        if owner.trim().is_empty() { Err(Code::InvalidArguments.error("owner must not be blank")) } else { Ok(()) }
    }
}

impl Drop for Toolbox {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

fn parse_input<T: DeserializeOwned>(tool: &str, input: Value) -> Result<T> {
    if !input.is_object() {
        return Err(
            Code::InvalidArguments.error(format!("The input of {tool} must be an object with its named arguments."))
        );
    }
    serde_path_to_error::deserialize(input).map_err(|error| {
        Code::InvalidArguments.error(format!("Invalid input for {tool}: {error}. Fix it and call again."))
    })
}
