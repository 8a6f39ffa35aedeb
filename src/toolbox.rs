//! `Toolbox`.

use std::cell::RefCell;
use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Function, Object};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;
use tack_core::error::Result;
use tack_core::events::Events;
use tack_core::toolbox::{self, Origin, Reply, ReplyLimit, Setup};
use tack_core::workspace::{Approver, Sandbox};

use crate::agents::callbacks;
use crate::callback::{Held, register};
use crate::cell_settings::{locale_env, session_config, tools};
use crate::cell_types::{CellCallOptions, CellInfo, CellRuntimeOptions, ModelTool};
use crate::exec_settings::settings_of;
use crate::options::{self, Group, amount, argument, invalid};
use crate::promise::{Call, OrInternal, now, promise, promise_with_last_word};
use crate::workspace::{sandbox, workspace_or_folder};

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ToolboxOptions<'env> {
    /// A folder, or a `Workspace` with its own sandbox and approvals.
    #[napi(ts_type = "string | Workspace")]
    pub workspace: Unknown<'env>,
    /// For a folder. Default: `workspace-write`.
    #[napi(ts_type = "Sandbox")]
    pub sandbox: Option<Unknown<'env>>,
    /// For a folder. Without it, whatever the sandbox does not allow is refused.
    #[napi(ts_type = "Approve")]
    pub approve: Option<Function<'env>>,
    /// The tools to offer a model. Default: `exec`, `wait`, `exec_command`, `write_stdin` and, with an `agentHost`,
    /// `spawn_agent`, `wait_agent` and `spawn_agents_on_csv`. Cells reach all of them.
    pub show: Option<Vec<String>>,
    /// Where artifacts and jobs go. Default: `agent-tack` in `$XDG_STATE_HOME` or `~/.local/state`.
    pub state_dir: Option<String>,
    /// Is asked before a script uses a tool, yours included, and before any call starts agents. Only `true` allows it.
    #[napi(ts_type = "(use: ToolUse, context: { readonly signal: AbortSignal }) => MaybePromise<boolean>")]
    pub permit: Option<Function<'env>>,
    /// Hears what each conversation does: its calls, their output, its patches and its approvals.
    #[napi(ts_type = "(event: ConversationEvent) => unknown")]
    pub on_event: Option<Function<'env>>,
    /// Adds the tools for subagents and CSV jobs. Pass a child's calls on with its thread's id as the `owner`.
    #[napi(ts_type = "AgentHost")]
    pub agent_host: Option<Object<'env>>,
    /// For each conversation's tree.
    #[napi(ts_type = "AgentSettings")]
    pub agents: Option<Unknown<'env>>,
    #[napi(ts_type = "AgentHooks")]
    pub agent_hooks: Option<Object<'env>>,
    /// Wakes an idle owner when a command, subagent or job has finished: the gate's `send` gets an `AgentMail`.
    #[napi(ts_type = "PromptGate")]
    pub gate: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct OwnerOptions<'env> {
    /// The conversation. It has cells, stored values, commands, artifacts and approvals of its own.
    pub owner: String,
    /// With a `callId`: gets the latest output, count of rows or `notify()`, at most twice a second.
    #[napi(ts_type = "(text: string) => unknown")]
    pub on_progress: Option<Function<'env>>,
    /// For a host that cuts long replies itself. At least 1,024.
    pub max_reply_bytes: Option<f64>,
    /// At least 10.
    pub max_reply_lines: Option<f64>,
}

/// The tools that a model is offered, for any number of conversations.
#[napi]
pub struct Toolbox {
    core: Arc<toolbox::Toolbox>,
    held: Held,
    held_tools: RefCell<Held>,
}

#[napi]
impl Toolbox {
    #[napi(constructor, catch_unwind, ts_args_type = "options: ToolboxOptions & CellRuntimeOptions & ExecSettings")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let mut group = Group::of(env, options)?;
            let own: ToolboxOptions = group.read()?;
            let cells: CellRuntimeOptions = group.read()?;
            let exec = group.read()?;
            group.finish()?;
            if own.workspace.get_type().or_internal()? != ValueType::String
                && (own.sandbox.is_some() || own.approve.is_some())
            {
                return Err(invalid("sandbox and approve go with a folder. Give them to the Workspace instead."));
            }
            let read = || {
                let callback = own.approve.map(|approve| register(env, "approve", approve)).transpose()?;
                let sandbox = own.sandbox.map_or(Ok(Sandbox::workspace_write()), |value| sandbox(env, value))?;
                let setup = Setup {
                    workspace: workspace_or_folder(
                        own.workspace,
                        sandbox,
                        Approver { callback, ..Approver::default() },
                    )?,
                    exec: settings_of(env, exec, own.state_dir)?,
                    cells: session_config(env, &cells)?,
                    agents: own
                        .agents
                        .map(|agents| options::data(env, "agents", agents))
                        .transpose()?
                        .unwrap_or_default(),
                    permit: own.permit.map(|permit| register(env, "permit", permit)).transpose()?,
                    events: Events::new(own.on_event.map(|listener| register(env, "onEvent", listener)).transpose()?),
                };
                Ok((setup, callbacks(env, own.agent_host, own.agent_hooks, own.gate)?))
            };
            let ((setup, callbacks), held) = Held::during(bridge, read)?;
            let core = toolbox::Toolbox::new(setup, callbacks, own.show, &bridge.mailbox.closed)?;
            let ((), held_tools) = Held::during(bridge, || core.set_tools(tools(env, cells.tools)?))?;
            Ok(Self { core, held, held_tools: held_tools.into() })
        })
    }

    /// The tools to offer a model. A job's `worker` also gets the one to report with. `all` includes those that are not shown.
    #[napi(catch_unwind, ts_args_type = "audience?: 'agent' | 'worker' | 'all'")]
    pub fn definitions(&self, env: &Env, audience: Option<Unknown>) -> napi::Result<Vec<ModelTool>, &'static str> {
        now(env, |_| {
            let choose = |name| options::choice("audience", &argument::<String>("audience", name)?);
            let audience = audience.map(choose).transpose()?.unwrap_or_default();
            Ok(self.core.offer.to(audience).into_iter().cloned().map(Into::into).collect())
        })
    }

    /// Replaces the option `tools`, for the scripts that start from now on.
    #[napi(catch_unwind, ts_args_type = "tools: Tools")]
    pub fn set_tools(&self, env: &Env, own: Object) -> napi::Result<(), &'static str> {
        now(env, |bridge| {
            let ((), held) = Held::during(bridge, || self.core.set_tools(tools(env, Some(own))?))?;
            self.held_tools.replace(held);
            Ok(())
        })
    }

    /// Answers a model's call. Its mistakes and the user's refusals come back as a reply with `isError`.
    #[napi(
        catch_unwind,
        ts_args_type = "name: string, input: unknown, options: OwnerOptions & CellCallOptions",
        ts_return_type = "Promise<ModelReply>"
    )]
    pub fn call<'env>(
        &self,
        env: &'env Env,
        name: Unknown,
        input: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        promise_with_last_word(env, |call| {
            let name = argument::<String>("name", name)?;
            let input = options::json(env, "input", input)?;
            let (owner, origin) = caller(call, options)?;
            call.expect_answer_soon()?;
            let delivery = call.delivery();
            let handover = origin.handover.clone();
            let reply = self.core.call(&owner, name, input, origin)?.then(|reply| delivery.reply(reply));
            Ok(reply.map(|reply| Ok(|| handover.complete(reply).or_else(|aborted| Ok(Reply::from(aborted).into())))))
        })
    }

    /// Runs a script to its end, for a program instead of a model: it does not yield, and keeps 128 MiB of text.
    #[napi(
        catch_unwind,
        ts_args_type = "source: string, options: Pick<OwnerOptions, 'owner'> & Omit<CellCallOptions, 'interrupt'>",
        ts_return_type = "Promise<CellResponse>"
    )]
    pub fn run<'env>(&self, env: &'env Env, source: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let source = argument("source", source)?;
            let (owner, origin) = caller(call, options)?;
            let origin = Origin { interrupt: Default::default(), ..origin };
            let response = self.core.run(&owner, source, origin)?;
            let delivery = call.delivery();
            Ok(async { Ok(delivery.response(response.await?).await) })
        })
    }

    /// The user has spoken. This forgets what was approved for the last turn, and undoes an `abort`.
    /// The fields in `profile` change what the owner's later children inherit.
    #[napi(catch_unwind, ts_args_type = "owner: string, profile?: Omit<AgentProfile, 'threadId'>")]
    pub fn start_turn(&self, env: &Env, owner: Unknown, profile: Option<Unknown>) -> napi::Result<(), &'static str> {
        now(env, |_| {
            let changes = profile.map(|profile| options::data(env, "profile", profile)).transpose()?;
            self.core.start_turn(&argument::<String>("owner", owner)?, changes.unwrap_or_default())
        })
    }

    /// The user has stopped an owner. This stops its cells, file calls, subagents and jobs, and nothing wakes it until `startTurn`.
    #[napi(catch_unwind, ts_args_type = "owner: string", ts_return_type = "Promise<void>")]
    pub fn abort<'env>(&self, env: &'env Env, owner: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.core.abort(&argument::<String>("owner", owner)?)?.map(Ok)))
    }

    /// Terminates the cell that a call started, with its commands, also after that call has returned.
    #[napi(catch_unwind, ts_args_type = "owner: string, callId: string", ts_return_type = "Promise<void>")]
    pub fn terminate<'env>(&self, env: &'env Env, owner: Unknown, call_id: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            Ok(self
                .core
                .terminate(&argument::<String>("owner", owner)?, &argument::<String>("callId", call_id)?)
                .map(Ok))
        })
    }

    /// An owner's cells that are running, or whose result has not been collected.
    #[napi(catch_unwind, ts_args_type = "owner: string")]
    pub fn cells(&self, env: &Env, owner: Unknown) -> napi::Result<Vec<CellInfo>, &'static str> {
        now(env, |_| Ok(self.core.cells(&argument::<String>("owner", owner)?).into_iter().map(Into::into).collect()))
    }

    /// Ends an owner's cells, commands, subagents and jobs, and deletes its artifacts and the records of its jobs.
    #[napi(catch_unwind, ts_args_type = "owner: string", ts_return_type = "Promise<void>")]
    pub fn delete<'env>(&self, env: &'env Env, owner: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |_| self.core.delete(&argument::<String>("owner", owner)?))
    }

    /// Ends every cell, command and subagent. Artifacts stay, jobs can be resumed, and a `Workspace` that you gave stays open.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.held.release_after(self.held_tools.borrow().release_after(self.core.close())).map(Ok)))
    }
}

fn caller(call: &Call, options: Option<Unknown>) -> Result<(String, Origin)> {
    let mut group = Group::of(call.env, options)?;
    let OwnerOptions { owner, on_progress, max_reply_bytes, max_reply_lines } = group.read()?;
    let CellCallOptions { call_id, signal, interrupt } = group.read()?;
    group.finish()?;
    let origin = Origin {
        call_id,
        handover: Default::default(),
        host_env: options::host_env(call.env)?,
        locale_env: locale_env(call.env)?,
        abort: call.token("signal", signal)?,
        interrupt: call.token("interrupt", interrupt)?,
        reply_limit: ReplyLimit::new(
            amount("maxReplyBytes", max_reply_bytes)?,
            amount("maxReplyLines", max_reply_lines)?,
        ),
        on_progress: on_progress.map(|listener| register(call.env, "onProgress", listener)).transpose()?,
    };
    Ok((owner, origin))
}
