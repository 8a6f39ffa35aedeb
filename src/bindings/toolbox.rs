//! `Toolbox`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Function, Object};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;

use super::callback::register;
use super::cell::{locale_env, session_config, tools};
use super::cell_types::{CellCallOptions, CellResponse, CellRuntimeOptions, ModelReply, ModelTool};
use super::exec::settings_of;
use super::options::{self, Group, argument, invalid};
use super::promise::{Call, now, promise};
use super::workspace::{sandbox, workspace_or_folder};
use crate::error::Result;
use crate::toolbox::{self, Conversation, Origin, Reply, Setup};
use crate::workspace::{Approver, Sandbox};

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
    /// The tools to offer a model. Default: `exec`, `wait`, `exec_command` and `write_stdin`. Cells reach all of them.
    pub show: Option<Vec<String>>,
    /// Where artifacts go. Default: `agent-tack` in `$XDG_STATE_HOME` or `~/.local/state`.
    pub state_dir: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct OwnerOptions {
    /// The conversation. It has cells, stored values, commands, artifacts and approvals of its own.
    pub owner: String,
}

/// The tools that a model is offered, for any number of conversations.
#[napi]
pub struct Toolbox {
    core: toolbox::Toolbox,
}

#[napi]
impl Toolbox {
    #[napi(constructor, catch_unwind, ts_args_type = "options: ToolboxOptions & CellRuntimeOptions & ExecSettings")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let mut group = Group::of(env, options)?;
            let (own, cells, exec): (ToolboxOptions, CellRuntimeOptions, _) =
                (group.read()?, group.read()?, group.read()?);
            group.finish()?;
            if own.workspace.get_type()? != ValueType::String && (own.sandbox.is_some() || own.approve.is_some()) {
                return Err(invalid("sandbox and approve go with a folder. Give them to the Workspace instead."));
            }
            let callback = own.approve.map(|approve| register(env, "approve", approve)).transpose()?;
            let sandbox = own.sandbox.map_or(Ok(Sandbox::workspace_write()), |value| sandbox(env, value))?;
            let setup = Setup {
                workspace: workspace_or_folder(own.workspace, sandbox, Approver { callback, ..Approver::default() })?,
                exec: settings_of(env, exec, own.state_dir)?,
                cells: session_config(env, &cells)?,
                tools: tools(env, cells.tools)?,
            };
            Ok(Self { core: toolbox::Toolbox::new(setup, own.show, &bridge.mailbox.closed)? })
        })
    }

    #[napi(catch_unwind)]
    pub fn definitions(&self) -> Vec<ModelTool> {
        self.core.definitions.iter().cloned().map(Into::into).collect()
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
        promise(env, |call| {
            let (name, input) = (argument::<String>("name", name)?, options::json(env, "input", input)?);
            let ((conversation, origin), offered) = (self.caller(call, options)?, self.core.check_offered(&name));
            Ok(async move {
                Ok(ModelReply::from(match offered {
                    Ok(()) => conversation.call(&name, input, origin).await,
                    Err(error) => Reply::from(error),
                }))
            })
        })
    }

    /// Runs a script to its end, for a program instead of a model: it does not yield, and its output is not cut.
    #[napi(
        catch_unwind,
        ts_args_type = "source: string, options: OwnerOptions & Omit<CellCallOptions, 'interrupt'>",
        ts_return_type = "Promise<CellResponse>"
    )]
    pub fn run<'env>(&self, env: &'env Env, source: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let (source, (conversation, origin)) = (argument("source", source)?, self.caller(call, options)?);
            let origin = Origin { interrupt: Default::default(), ..origin };
            Ok(async move { conversation.run(source, origin).await.map(CellResponse::from) })
        })
    }

    /// Forgets what was approved for an owner's last turn.
    #[napi(catch_unwind, ts_args_type = "owner: string")]
    pub fn start_turn(&self, env: &Env, owner: Unknown) -> napi::Result<(), &'static str> {
        now(env, |_| {
            self.core
                .conversation(&argument::<String>("owner", owner)?)
                .map(|conversation| conversation.workspace.forget_turn())
        })
    }

    /// Ends an owner's cells and commands, and deletes its artifacts.
    #[napi(catch_unwind, ts_args_type = "owner: string", ts_return_type = "Promise<void>")]
    pub fn delete<'env>(&self, env: &'env Env, owner: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.core.delete(&argument::<String>("owner", owner)?)?.map(Ok)))
    }

    /// Ends every cell and command. Artifacts stay, and a `Workspace` that you gave stays open.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.core.close().map(Ok)))
    }
}

impl Toolbox {
    fn caller(&self, call: &Call, options: Option<Unknown>) -> Result<(Arc<Conversation>, Origin)> {
        let mut group = Group::of(call.env, options)?;
        let (OwnerOptions { owner }, CellCallOptions { call_id, signal, interrupt }) = (group.read()?, group.read()?);
        group.finish()?;
        let origin = Origin {
            call_id,
            host_env: options::host_env(call.env)?,
            locale_env: locale_env(call.env)?,
            abort: call.token("signal", signal)?,
            interrupt: call.token("interrupt", interrupt)?,
        };
        Ok((self.core.conversation(&owner)?, origin))
    }
}
