//! `Agents`. Its options and results are declared in `header.d.ts`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use napi::bindgen_prelude::{FromNapiValue, Function, JsObjectValue, Object};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;
use strum::VariantNames;
use tack_core::agents::{self, Callbacks, Config, Hook, HookEvent, Host, ROOT, SpawnRequest};
use tack_core::budget::Budget;
use tack_core::eager::eagerly;
use tack_core::error::{Error, Result};
use tack_core::toolbox;

use crate::bridge::Bridge;
use crate::callback::{Held, register};
use crate::json::{Json, json};
use crate::options::{self, amount, argument, expect_type, invalid};
use crate::promise::{KeepAlive, OrInternal, abortable, now, promise};
use crate::waker::GateWaker;

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct AgentsOptions<'env> {
    #[napi(ts_type = "AgentHost")]
    pub host: Object<'env>,
    /// What children inherit from the top agent.
    #[napi(ts_type = "AgentProfile")]
    pub root: Option<Unknown<'env>>,
    /// Wakes the idle root with its mail: the gate's `send` gets an `AgentMail`. Without one, mail waits to be taken.
    #[napi(ts_type = "PromptGate")]
    pub gate: Option<Object<'env>>,
    #[napi(ts_type = "AgentHooks")]
    pub hooks: Option<Object<'env>>,
    /// Gets children's requests for approval, and what is passed to `surface`.
    #[napi(ts_type = "(event: AgentEvent) => unknown")]
    pub on_event: Option<Function<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SpawnAgentOptions<'env> {
    pub message: String,
    /// Reaches the child as a block of its own, unread.
    pub encrypted: Option<String>,
    /// The last part of its path: `a-z0-9_`. Default: made up.
    pub task_name: Option<String>,
    pub agent_type: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// The child starts with the parent's conversation, without reasoning or tool traffic.
    pub fork_context: Option<bool>,
    /// The calling agent. Default: the root.
    pub from: Option<String>,
    /// Ends the wait. A review is shut down; a spawned child is not.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SendMessageOptions {
    pub target: String,
    pub message: String,
    pub encrypted: Option<String>,
    /// End a descendant's current turn first.
    pub interrupt: Option<bool>,
    /// The calling agent. Default: the root.
    pub from: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct WaitAgentOptions<'env> {
    /// Default: the caller's children.
    pub targets: Option<Vec<String>>,
    /// Default: 30,000. At most an hour.
    pub timeout_ms: Option<f64>,
    /// The calling agent. Default: the root.
    pub from: Option<String>,
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct CloseAgentOptions {
    pub target: String,
    /// The calling agent. Default: the root.
    pub from: Option<String>,
}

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
            let mut group = options::Group::of(env, options)?;
            let AgentsOptions { host, root, gate, hooks, on_event } = group.read()?;
            let config: Config = group.rest(env)?;
            let (callbacks, held) = Held::during(bridge, || {
                Ok(Arc::new(Callbacks {
                    on_event: on_event.map(|listener| register(env, "onEvent", listener)).transpose()?,
                    ..callbacks(env, Some(host), hooks, gate)?
                }))
            })?;
            let root = root.map(|root| options::data(env, "root", root)).transpose()?.unwrap_or_default();
            Ok(Self {
                tree: agents::Agents::new(config, callbacks, root, Budget::standalone(), &bridge.mailbox.closed),
                held,
            })
        })
    }

    /// Starts a child, and does not wait for its turn. Rejects with `agent_limit` when the tree is full.
    #[napi(catch_unwind, ts_args_type = "options: SpawnAgentOptions", ts_return_type = "Promise<AgentInfo>")]
    pub fn spawn<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let (from, request, signal) = spawn_request(options::read(env, options)?);
            let signal = call.token("signal", signal)?;
            if signal.is_cancelled() {
                return Err(Error::aborted());
            }
            Ok(abortable(signal, self.tree.spawn(&from, request)?.map(|info| info.map(json))))
        })
    }

    /// Runs an internal child for one turn, and resolves with it as it ended. It fires no hooks and sends no mail.
    #[napi(catch_unwind, ts_args_type = "options: SpawnAgentOptions", ts_return_type = "Promise<AgentInfo>")]
    pub fn review<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let tree = self.tree.clone();
            let (from, request, signal) = spawn_request(options::read(env, options)?);
            Ok(abortable(call.token("signal", signal)?, async move {
                tree.run_worker((&from, None), request, true, |_| {}).await.map(json)
            }))
        })
    }

    /// Queues a message for a running agent, or starts the next turn of one that has finished.
    #[napi(catch_unwind, ts_args_type = "options: SendMessageOptions", ts_return_type = "Promise<AgentInfo>")]
    pub fn send_message<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let SendMessageOptions { target, message, encrypted, interrupt, from } = options::read(env, options)?;
            let info = self.tree.send(
                from.as_deref().unwrap_or(ROOT),
                &target,
                message,
                encrypted,
                interrupt == Some(true),
            )?;
            Ok(async { Ok(json(info)) })
        })
    }

    /// Waits until a target is final or mail arrives, and takes the caller's mail.
    #[napi(
        catch_unwind,
        ts_args_type = "options?: WaitAgentOptions",
        ts_return_type = "Promise<AgentMail & { agents: AgentInfo[]; timedOut: boolean }>"
    )]
    pub fn wait<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let WaitAgentOptions { targets, timeout_ms, from, signal } = options::read(env, options)?;
            let tree = self.tree.clone();
            let time = amount("timeoutMs", timeout_ms)?.map(Duration::from_millis);
            let wait = async move {
                tree.wait(from.as_deref().unwrap_or(ROOT), &targets.unwrap_or_default(), time, usize::MAX)
                    .await
                    .map(json)
            };
            Ok(eagerly(abortable(call.token("signal", signal)?, wait)))
        })
    }

    /// Closes a descendant and all of its own, and resolves with it as it was before.
    #[napi(catch_unwind, ts_args_type = "options: CloseAgentOptions", ts_return_type = "Promise<AgentInfo>")]
    pub fn close_agent<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let tree = self.tree.clone();
            let CloseAgentOptions { target, from } = options::read(env, options)?;
            Ok(async move { tree.close_agent(from.as_deref().unwrap_or(ROOT), &target).await.map(json) })
        })
    }

    /// Interrupts an agent (default: the root) and its descendants. The root is not woken again until `resume`.
    #[napi(catch_unwind, ts_args_type = "target?: string", ts_return_type = "Promise<void>")]
    pub fn abort<'env>(&self, env: &'env Env, target: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.tree.abort(&or_root(target)?)?.map(Ok)))
    }

    /// The user has spoken again after an abort. The fields in `root` change what later children inherit.
    #[napi(catch_unwind, ts_args_type = "root?: AgentProfile")]
    pub fn resume(&self, env: &Env, root: Option<Unknown>) -> napi::Result<(), &'static str> {
        now(env, |_| {
            self.tree.resume(root.map(|root| options::data(env, "root", root)).transpose()?.unwrap_or_default())
        })
    }

    /// Parents come before their children.
    #[napi(catch_unwind, ts_return_type = "AgentInfo[]")]
    pub fn list(&self) -> Json {
        json(self.tree.list())
    }

    /// For a host that can put an agent's mail (default: the root's) into its next model request.
    #[napi(catch_unwind, ts_args_type = "target?: string", ts_return_type = "AgentMail")]
    pub fn take_mail(&self, env: &Env, target: Option<Unknown>) -> napi::Result<Json, &'static str> {
        now(env, |_| self.tree.take_mail(&or_root(target)?).map(json))
    }

    /// The developer instructions for an agent's model (default: the root's).
    #[napi(catch_unwind, ts_args_type = "target?: string")]
    pub fn instructions(&self, env: &Env, target: Option<Unknown>) -> napi::Result<String, &'static str> {
        now(env, |_| self.tree.instructions(&or_root(target)?))
    }

    /// The subagent tools to offer a model. They list the visible models and the roles.
    #[napi(catch_unwind, ts_return_type = "ModelTool[]")]
    pub fn definitions(&self) -> Json {
        json(Vec::from_iter(toolbox::agents::tools(self.tree.config()).into_iter().map(|tool| tool.definition)))
    }

    /// Surfaces a child's request through `onEvent`, and resolves with what `decide` is given, or `"deny"` if the child is stopped.
    #[napi(catch_unwind, ts_args_type = "from: string, request: unknown", ts_return_type = "Promise<unknown>")]
    pub fn request_approval<'env>(
        &self,
        env: &'env Env,
        from: Unknown,
        request: Unknown,
    ) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let tree = self.tree.clone();
            let from = argument::<String>("from", from)?;
            let request = options::json(env, "request", request)?;
            Ok(async move { tree.request_approval(&from, request).await.map(json) })
        })
    }

    /// Returns whether that request was still open.
    #[napi(catch_unwind, ts_args_type = "approvalId: string, decision: unknown")]
    pub fn decide(&self, env: &Env, id: Unknown, decision: Unknown) -> napi::Result<bool, &'static str> {
        now(env, |_| {
            Ok(self.tree.decide(&argument::<String>("approvalId", id)?, options::json(env, "decision", decision)?))
        })
    }

    /// Passes a child's event on to `onEvent`. Reasoning that comes as both `reasoning` and `agent_reasoning` is passed once.
    #[napi(catch_unwind, ts_args_type = "from: string, event: { type: string; text?: string }")]
    pub fn surface(&self, env: &Env, from: Unknown, event: Unknown) -> napi::Result<(), &'static str> {
        now(env, |_| {
            self.tree.surface(&argument::<String>("from", from)?, options::json(env, "event", event)?).map(drop)
        })
    }

    /// Shuts every agent down.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.held.release_after(self.tree.close()).map(Ok)))
    }
}

fn or_root(target: Option<Unknown>) -> Result<String> {
    target.map_or(Ok(ROOT.into()), |target| argument("target", target))
}

fn spawn_request(options: SpawnAgentOptions<'_>) -> (String, SpawnRequest, Option<Object<'_>>) {
    let SpawnAgentOptions {
        message,
        encrypted,
        task_name,
        agent_type,
        model,
        reasoning_effort,
        fork_context,
        from,
        signal,
    } = options;
    (
        from.unwrap_or(ROOT.into()),
        SpawnRequest {
            message,
            encrypted,
            task_name,
            agent_type,
            model,
            reasoning_effort,
            fork_context,
            inherited: None,
        },
        signal,
    )
}

pub(super) fn callbacks(
    env: &Env,
    host: Option<Object>,
    hooks: Option<Object>,
    gate: Option<Object>,
) -> Result<Callbacks> {
    let mailbox = Bridge::of(env).or_internal()?.mailbox.clone();
    Ok(Callbacks {
        keep_alive: Box::new(move || Box::new(KeepAlive::through(&mailbox))),
        host: host.map(|host| host_of(env, host)).transpose()?,
        hooks: hooks_of(env, hooks)?,
        waker: gate.map(|gate| GateWaker::on(env, gate)).transpose()?,
        on_event: None,
        on_thread: None,
    })
}

fn host_of(env: &Env, object: Object) -> Result<Host> {
    let object = expect_type("host", object, ValueType::Object)?;
    let method = |method: &str| -> Result<_> {
        let name = format!("host.{method}");
        let function = object
            .get::<Function>(method)
            .or_internal()?
            .map(|function| expect_type(&name, function, ValueType::Function))
            .transpose()?;
        function.map(|function| register(env, &name, function.bind(object).or_internal()?)).transpose()
    };
    let required = |key| method(key)?.ok_or_else(|| invalid(format!("host.{key} is missing")));
    Ok(Host {
        create: required("create")?,
        prompt: required("prompt")?,
        abort: method("abort")?,
        fork: method("fork")?,
    })
}

fn hooks_of(env: &Env, object: Option<Object>) -> Result<Vec<Hook>> {
    let Some(object) = object else { return Ok(Vec::new()) };
    let mut hooks = Vec::new();
    for name in Object::keys(&object).or_internal()? {
        let unknown = |_| invalid(format!("Unknown hook {name:?}. The hooks are: {}", HookEvent::VARIANTS.join(", ")));
        let event: HookEvent = name.parse().map_err(unknown)?;
        let value: Unknown = object.get_named_property_unchecked(&name).or_internal()?;
        if value.get_type().or_internal()? == ValueType::Function {
            hooks.push(Hook::new(event, None, register(env, &name, Function::from_unknown(value).or_internal()?)?)?);
            continue;
        }
        for entry in argument::<Vec<Object>>(&name, value)? {
            let matcher = entry.get::<String>("matcher").or_internal()?;
            let run = register(env, "run", entry.get_named_property_unchecked("run").or_internal()?)?;
            hooks.push(Hook::new(event, matcher.as_deref(), run)?);
        }
    }
    Ok(hooks)
}
