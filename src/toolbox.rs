//! The JavaScript API for a model's tools: `Toolbox`.

use std::cell::RefCell;
use std::sync::Arc;

use futures_util::FutureExt;
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use tack_core::cell::Response as CellResponse;
use tack_core::cell::options::CellSettings;
use tack_core::error::Result;
use tack_core::events::Events;
use tack_core::toolbox::{self, Origin, Reply as ModelReply, ReplyLimit, Setup};

use crate::agent_host::callbacks;
use crate::callback::Held;
use crate::cell::session_config;
use crate::options::Options;
use crate::output::{Json, Output, json};
use crate::promise::{Call, Promise, now, promise, promise_with_last_step};
use crate::values::{cast_checked, invalid, is, read};
use crate::workspace::workspace_or_folder;
use crate::{exec, host_env, tools};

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
            let mut options = Options::of(env, options)?;
            let shown = options.get("show")?;
            let own_tools = options.object("tools")?;
            let (core, held) = Held::during(bridge, || {
                let callbacks = callbacks(&mut options, "agentHost", "agentHooks")?;
                toolbox::Toolbox::new(setup(options)?, callbacks, shown, &bridge.mailbox.closed)
            })?;
            let ((), held_tools) = Held::during(bridge, || core.set_tools(tools::read(env, own_tools)?))?;
            Ok(Self { core, held, held_tools: held_tools.into() })
        })
    }

    /// The tools to offer a model. A job's `worker` also gets the one to report with. `all` includes those that are not shown.
    #[napi(catch_unwind, ts_args_type = "audience?: 'agent' | 'worker' | 'all'", ts_return_type = "ModelTool[]")]
    pub fn definitions(&self, env: &Env, audience: Unknown) -> napi::Result<Json, &'static str> {
        now(env, |_| {
            Ok(json(self.core.offer.lock().to(read::<Option<_>>(env, "audience", audience)?.unwrap_or_default())))
        })
    }

    /// Replaces the option `tools`, for the scripts that start from now on.
    #[napi(catch_unwind, ts_args_type = "tools: Tools")]
    pub fn set_tools(&self, env: &Env, own: Unknown) -> napi::Result<(), &'static str> {
        now(env, |bridge| {
            let own = cast_checked("tools", own, ValueType::Object)?;
            let ((), held) = Held::during(bridge, || self.core.set_tools(tools::read(env, Some(own))?))?;
            self.held_tools.replace(held);
            Ok(())
        })
    }

    /// Answers a model's call. Its mistakes and the user's refusals come back as a reply with `isError`.
    #[napi(catch_unwind, ts_args_type = "name: string, input: unknown, options: OwnerOptions & CellCallOptions")]
    pub fn call(
        &self,
        env: &Env,
        name: Unknown,
        input: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Promise<ModelReply>> {
        promise_with_last_step(env, |call| {
            let name = read(env, "name", name)?;
            let input = read(env, "input", input)?;
            let (owner, origin) = caller(call, options)?;
            call.expect_answer_soon()?;
            let delivery = call.delivery();
            let handover = origin.handover.clone();
            let reply = self.core.call(&owner, name, input, origin)?;
            Ok(async {
                let reply = delivery.reply(reply.await).await.prepare();
                Ok(|| handover.complete(reply).or_else(|aborted| Ok(ModelReply::from(aborted).prepare())))
            })
        })
    }

    /// Runs a script to its end, for a program instead of a model: it does not yield, and keeps 128 MiB of text.
    #[napi(
        catch_unwind,
        ts_args_type = "source: string, options: Pick<OwnerOptions, 'owner'> & Omit<CellCallOptions, 'interrupt'>"
    )]
    pub fn run(&self, env: &Env, source: Unknown, options: Option<Unknown>) -> napi::Result<Promise<CellResponse>> {
        promise(env, |call| {
            let source = read(env, "source", source)?;
            let (owner, origin) = caller(call, options)?;
            let response = self.core.run(&owner, source, Origin { interrupt: Default::default(), ..origin })?;
            let delivery = call.delivery();
            Ok(async { Ok(delivery.response(response.await?).await) })
        })
    }

    /// The user has spoken. This forgets what was approved for the last turn, and undoes an `abort`.
    /// The fields in `profile` change what the owner's later children inherit.
    #[napi(catch_unwind, ts_args_type = "owner: string, profile?: Omit<AgentProfile, 'threadId'>")]
    pub fn start_turn(&self, env: &Env, owner: Unknown, profile: Unknown) -> napi::Result<(), &'static str> {
        now(env, |_| {
            let changes = read::<Option<_>>(env, "profile", profile)?.unwrap_or_default();
            self.core.start_turn(&read::<String>(env, "owner", owner)?, changes)
        })
    }

    /// The user has stopped an owner. This stops its cells, file calls, subagents and jobs, and nothing wakes it until `startTurn`.
    #[napi(catch_unwind, ts_args_type = "owner: string")]
    pub fn abort(&self, env: &Env, owner: Unknown) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.core.abort(&read::<String>(env, "owner", owner)?)?.map(Ok)))
    }

    /// Terminates the cell that a call started, with its commands, also after that call has returned.
    #[napi(catch_unwind, ts_args_type = "owner: string, callId: string")]
    pub fn terminate(&self, env: &Env, owner: Unknown, call_id: Unknown) -> napi::Result<Promise<()>> {
        promise(env, |_| {
            let owner: String = read(env, "owner", owner)?;
            Ok(self.core.terminate(&owner, &read::<String>(env, "callId", call_id)?).map(Ok))
        })
    }

    /// An owner's cells that are running, or whose result has not been collected.
    #[napi(catch_unwind, ts_args_type = "owner: string", ts_return_type = "CellInfo[]")]
    pub fn cells(&self, env: &Env, owner: Unknown) -> napi::Result<Json, &'static str> {
        now(env, |_| Ok(json(self.core.cells(&read::<String>(env, "owner", owner)?))))
    }

    /// Ends an owner's cells, commands, subagents and jobs, and deletes its artifacts and the records of its jobs.
    #[napi(catch_unwind, ts_args_type = "owner: string")]
    pub fn delete(&self, env: &Env, owner: Unknown) -> napi::Result<Promise<()>> {
        promise(env, |_| self.core.delete(&read::<String>(env, "owner", owner)?))
    }

    /// Ends every cell, command and subagent. Artifacts stay, jobs can be resumed, and a `Workspace` that you gave stays open.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.held.release_after(self.held_tools.borrow().release_after(self.core.close())).map(Ok)))
    }
}

/// Reads the constructor's remaining options into a [`Setup`], and refuses unknown ones.
fn setup(mut options: Options) -> Result<Setup> {
    let env = options.env;
    let workspace = options.required("workspace");
    let sandbox = options.get("sandbox")?;
    let approve = options.callback("approve")?;
    let exec = exec::settings(&mut options)?;
    let agents = options.get("agents")?.unwrap_or_default();
    let permit = options.callback("permit")?;
    let events = Events::new(options.callback("onEvent")?);
    let mut cell_settings: CellSettings = options.read_last()?;
    cell_settings.forgiving.get_or_insert(true);
    let cells = session_config(&env, cell_settings)?;
    let workspace = workspace?;
    if !is(workspace, ValueType::String) && (sandbox.is_some() || approve.is_some()) {
        return Err(invalid("sandbox and approve go with a folder. Give them to the Workspace instead."));
    }
    Ok(Setup { workspace: workspace_or_folder(workspace, sandbox, approve)?, exec, cells, agents, permit, events })
}

/// Returns the call's owner, and all else that the host says about it.
fn caller(call: &Call, options: Option<Unknown>) -> Result<(String, Origin)> {
    let mut options = Options::of(call.env, options)?;
    let owner = options.get_required("owner");
    let origin = Origin {
        call_id: options.get("callId")?,
        handover: Default::default(),
        host_env: host_env::all(call.env)?,
        locale_env: host_env::locale(call.env)?,
        abort: call.signal(&mut options, "signal")?,
        interrupt: call.signal(&mut options, "interrupt")?,
        on_progress: options.callback("onProgress")?,
        reply_limit: ReplyLimit::new(options.read_last()?),
    };
    Ok((owner?, origin))
}
