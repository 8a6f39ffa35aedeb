//! The JavaScript API for subagents: `Agents`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::{Env, Unknown};
use napi_derive::napi;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tack_core::agents::requests::CloseAgent;
use tack_core::agents::{self, Callbacks, Info as AgentInfo, ROOT, Waited as AgentWaitResult};
use tack_core::budget::Budget;
use tack_core::eager::eagerly;
use tack_core::error::{Error, Result};
use tack_core::toolbox;
use tokio_util::sync::CancellationToken;

use crate::agent_host::callbacks;
use crate::callback::Held;
use crate::options::Options;
use crate::output::{Json, json};
use crate::promise::{Call, Promise, abortable, now, promise};
use crate::values::read;

/// One tree of agents. An agent is named by its id, its path or its thread's id.
#[napi]
pub struct Agents {
    pub(super) tree: Arc<agents::Agents>,
    held: Held,
}

#[napi]
impl Agents {
    #[napi(constructor, catch_unwind, ts_args_type = "options: AgentsOptions & AgentSettings")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let mut options = Options::of(env, options)?;
            options.required("host")?;
            let (callbacks, held) = Held::during(bridge, || {
                Ok(Callbacks { on_event: options.callback("onEvent")?, ..callbacks(&mut options, "host", "hooks")? })
            })?;
            let root = options.get("root")?.unwrap_or_default();
            let config = options.read_last()?;
            let tree =
                agents::Agents::new(config, callbacks.into(), root, Budget::standalone(), &bridge.mailbox.closed);
            Ok(Self { tree, held })
        })
    }

    /// Starts a child, and does not wait for its turn. Rejects with `agent_limit` when the tree is full.
    /// `signal` ends the wait for its thread, and not the child.
    #[napi(catch_unwind, ts_args_type = "options: SpawnAgentOptions & AgentCaller")]
    pub fn spawn(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<AgentInfo>> {
        promise(env, |call| {
            let Asked { from, signal, request } = Asked::read(call, options)?;
            Ok(abortable(signal, self.tree.spawn(&from, request)?))
        })
    }

    /// Runs an internal child for one turn, and resolves with it as it ended. It fires no hooks and sends no mail.
    /// `signal` shuts it down.
    #[napi(catch_unwind, ts_args_type = "options: SpawnAgentOptions & AgentCaller")]
    pub fn review(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<AgentInfo>> {
        promise(env, |call| {
            let Asked { from, signal, request } = Asked::read(call, options)?;
            let tree = self.tree.clone();
            Ok(abortable(signal, async move { tree.run_worker(&from, None, request, true, |_| {}).await }))
        })
    }

    /// Queues a message for a running agent, or starts the next turn of one that has finished.
    #[napi(catch_unwind, ts_args_type = "options: SendMessageOptions & AgentCaller")]
    pub fn send_message(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<AgentInfo>> {
        promise(env, |call| {
            let Asked { from, request, .. } = Asked::read(call, options)?;
            Ok(std::future::ready(self.tree.send(&from, request)))
        })
    }

    /// Waits until a target is final or mail arrives, and takes the caller's mail.
    #[napi(catch_unwind, ts_args_type = "options?: WaitAgentOptions & AgentCaller")]
    pub fn wait(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<AgentWaitResult>> {
        promise(env, |call| {
            let Asked { from, signal, request } = Asked::read(call, options)?;
            let tree = self.tree.clone();
            Ok(eagerly(abortable(signal, async move { tree.wait(&from, &request, usize::MAX).await })))
        })
    }

    /// Closes a descendant and all of its own, and resolves with it as it was before.
    #[napi(catch_unwind, ts_args_type = "options: CloseAgentOptions & AgentCaller")]
    pub fn close_agent(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<AgentInfo>> {
        promise(env, |call| {
            let Asked { from, signal, request: CloseAgent { target } } = Asked::read(call, options)?;
            let tree = self.tree.clone();
            Ok(abortable(signal, async move { tree.close_agent(&from, &target).await }))
        })
    }

    /// Interrupts an agent (default: the root) and its descendants. The root is not woken again until `resume`.
    #[napi(catch_unwind, ts_args_type = "target?: string")]
    pub fn abort(&self, env: &Env, target: Unknown) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.tree.abort(&or_root(env, target)?)?.map(Ok)))
    }

    /// The user has spoken again after an abort. The fields in `root` change what later children inherit.
    #[napi(catch_unwind, ts_args_type = "root?: AgentProfile")]
    pub fn resume(&self, env: &Env, root: Unknown) -> napi::Result<(), &'static str> {
        now(env, |_| self.tree.resume(read::<Option<_>>(env, "root", root)?.unwrap_or_default()))
    }

    /// Parents come before their children.
    #[napi(catch_unwind, ts_return_type = "AgentInfo[]")]
    pub fn list(&self) -> Json {
        json(self.tree.list())
    }

    /// For a host that can put an agent's mail (default: the root's) into its next model request.
    #[napi(catch_unwind, ts_args_type = "target?: string", ts_return_type = "AgentMail")]
    pub fn take_mail(&self, env: &Env, target: Unknown) -> napi::Result<Json, &'static str> {
        now(env, |_| self.tree.take_mail(&or_root(env, target)?).map(json))
    }

    /// The developer instructions for an agent's model (default: the root's).
    #[napi(catch_unwind, ts_args_type = "target?: string")]
    pub fn instructions(&self, env: &Env, target: Unknown) -> napi::Result<String, &'static str> {
        now(env, |_| self.tree.instructions(&or_root(env, target)?))
    }

    /// The subagent tools to offer a model. They list the visible models and the roles.
    #[napi(catch_unwind, ts_return_type = "ModelTool[]")]
    pub fn definitions(&self) -> Json {
        json(Vec::from_iter(toolbox::agents::tools(self.tree.config()).into_iter().map(|tool| tool.definition)))
    }

    /// Surfaces a child's request through `onEvent`, and resolves with what `decide` is given, or `"deny"` if the child is stopped.
    #[napi(catch_unwind, ts_args_type = "from: string, request: unknown", ts_return_type = "Promise<unknown>")]
    pub fn request_approval(&self, env: &Env, from: Unknown, request: Unknown) -> napi::Result<Promise<Value>> {
        promise(env, |_| {
            let from: String = read(env, "from", from)?;
            let request = read(env, "request", request)?;
            let tree = self.tree.clone();
            Ok(async move { tree.request_approval(&from, request).await })
        })
    }

    /// Returns whether that request was still open.
    #[napi(catch_unwind, ts_args_type = "approvalId: string, decision: unknown")]
    pub fn decide(&self, env: &Env, id: Unknown, decision: Unknown) -> napi::Result<bool, &'static str> {
        now(env, |_| Ok(self.tree.decide(&read::<String>(env, "approvalId", id)?, read(env, "decision", decision)?)))
    }

    /// Passes a child's event on to `onEvent`. Reasoning that comes as both `reasoning` and `agent_reasoning` is passed once.
    #[napi(catch_unwind, ts_args_type = "from: string, event: { type: string; text?: string }")]
    pub fn surface(&self, env: &Env, from: Unknown, event: Unknown) -> napi::Result<(), &'static str> {
        now(env, |_| self.tree.surface(&read::<String>(env, "from", from)?, read(env, "event", event)?).map(drop))
    }

    /// Shuts every agent down.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.held.release_after(self.tree.close()).map(Ok)))
    }
}

/// A request, with the agent that makes it.
struct Asked<T> {
    from: String,
    signal: CancellationToken,
    request: T,
}

impl<T: DeserializeOwned> Asked<T> {
    fn read(call: &Call, options: Option<Unknown>) -> Result<Self> {
        let mut options = Options::of(call.env, options)?;
        let from = options.get("from")?.unwrap_or(ROOT.into());
        let signal = call.signal(&mut options, "signal")?;
        let request = options.read_last()?;
        if signal.is_cancelled() { Err(Error::aborted()) } else { Ok(Self { from, signal, request }) }
    }
}

fn or_root(env: &Env, target: Unknown) -> Result<String> {
    Ok(read::<Option<_>>(env, "target", target)?.unwrap_or(ROOT.into()))
}
