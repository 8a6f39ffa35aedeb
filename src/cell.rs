//! `CellRuntime`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::Object;
use napi::{Env, Unknown};
use napi_derive::napi;
use tack_core::budget::Budget;
use tack_core::cell::{Catalog, CellRequest, Engine, Observation, Reader, Session, Until};
use tack_core::error::Result;
use tack_core::toolbox;

use crate::callback::{Held, register};
use crate::cell_settings::{catalog, locale_env, session_config};
use crate::cell_types::*;
use crate::json::Json;
use crate::options::{self, amount, argument};
use crate::promise::{Call, now, promise};

/// The engines in this build, best first.
#[napi(ts_return_type = "Engine[]")]
pub fn engines() -> Vec<&'static str> {
    Engine::BUILT_IN.iter().map(Into::into).collect()
}

/// What a script calls a tool of this name.
#[napi]
pub fn script_name(name: String) -> String {
    tack_core::cell::script_name(&name)
}

/// One session of cells: scripts that run in a sandbox, call tools and share stored values.
#[napi]
pub struct CellRuntime {
    session: Arc<Session>,
    tools: Arc<Catalog>,
    held: Held,
}

#[napi]
impl CellRuntime {
    #[napi(constructor, catch_unwind, ts_args_type = "options?: CellRuntimeOptions")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let options: CellRuntimeOptions = options::read(env, options)?;
            let config = session_config(env, &options)?;
            let budget = Budget::new(config.held_bytes);
            let (tools, held) = Held::during(bridge, || catalog(env, options.tools))?;
            Ok(Self { session: Session::new(config, budget, locale_env(env)?, &bridge.mailbox.closed), tools, held })
        })
    }

    /// Starts a cell and waits until it ends or yields. A script's failure is a result with `errorText`.
    #[napi(catch_unwind, ts_args_type = "options: ExecuteOptions", ts_return_type = "Promise<CellResponse>")]
    pub fn execute<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| self.start(call, options, Until::Yield))
    }

    /// Waits on a running cell again. Rejects with `cell_has_observer` if another call is waiting on it.
    #[napi(catch_unwind, ts_args_type = "options: WaitOptions", ts_return_type = "Promise<CellResponse>")]
    pub fn wait<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| self.resume(call, options, Until::Yield))
    }

    /// Starts a cell and runs it until it ends or has nothing to do. It is then `pending`, and frozen.
    #[napi(catch_unwind, ts_args_type = "options: ExecuteOptions", ts_return_type = "Promise<CellResponse>")]
    pub fn execute_to_pending<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| self.start(call, options, |_| Until::Idle))
    }

    /// Gives a pending cell the replies and timers that have queued up, and runs it until it ends or is idle again.
    #[napi(catch_unwind, ts_args_type = "options: WaitOptions", ts_return_type = "Promise<CellResponse>")]
    pub fn wait_to_pending<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| self.resume(call, options, |_| Until::Idle))
    }

    /// Stops a cell and gives the output that nobody has seen. A cell that has already finished gives its result.
    #[napi(catch_unwind, ts_args_type = "cellId: string", ts_return_type = "Promise<CellResponse>")]
    pub fn terminate<'env>(&self, env: &'env Env, cell_id: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let response = self.session.terminate(argument("cellId", cell_id)?, None);
            let delivery = call.delivery();
            Ok(async { Ok(delivery.response(response.await).await) })
        })
    }

    /// The cells that are running, or whose result has not been collected.
    #[napi(catch_unwind)]
    pub fn list(&self) -> Vec<CellInfo> {
        self.session.list().into_iter().map(Into::into).collect()
    }

    /// The `exec` and `wait` tools to offer a model. The description of `exec` declares this session's tools.
    #[napi(catch_unwind)]
    pub fn definitions(&self) -> Vec<ModelTool> {
        toolbox::cell::definitions(self.tools.declarations()).into_iter().map(Into::into).collect()
    }

    /// Answers a model's call of `exec` or `wait`. Its mistakes come back as a reply with `isError`.
    #[napi(
        catch_unwind,
        ts_args_type = "name: string, input: unknown, options?: CellCallOptions",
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
            let options: CellCallOptions = options::read(env, options)?;
            let caller = toolbox::cell::Caller {
                session: self.session.clone(),
                tools: self.tools.clone(),
                env: locale_env(env)?,
                owner: None,
                call_id: options.call_id,
                on_notify: None,
                abort: call.token("signal", options.signal)?,
                interrupt: call.token("interrupt", options.interrupt)?,
            };
            let name = argument::<String>("name", name)?;
            let input = options::json(env, "input", input)?;
            let delivery = call.delivery();
            Ok(async move {
                let reply = caller.call(&name, input).await.map_or_else(toolbox::Reply::from, toolbox::cell::reply);
                Ok(delivery.reply(reply).await)
            })
        })
    }

    /// Stops every cell and ends the session's workers.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.held.release_after(self.session.close()).map(Ok)))
    }
}

impl CellRuntime {
    fn start(
        &self,
        call: &Call,
        options: Option<Unknown>,
        until: fn(Option<u64>) -> Until,
    ) -> Result<impl Future<Output = Result<Json>> + use<>> {
        let env = call.env;
        let options: ExecuteOptions = options::read(env, options)?;
        let mut tools = if options.tools.is_some() { catalog(env, options.tools)? } else { self.tools.clone() };
        if let Some(names) = options.enabled_tools {
            tools = Arc::new(tools.only(&names)?);
        }
        let request = CellRequest {
            source: options.source,
            owner: None,
            reader: Reader::Model,
            tool_call_id: options.tool_call_id,
            tools,
            env: locale_env(env)?,
            on_notify: options.on_notify.map(|callback| register(env, "onNotify", callback)).transpose()?,
            on_closed: options.on_closed.map(|callback| register(env, "onClosed", callback)).transpose()?,
        };
        let until = until(amount("yieldTimeMs", options.yield_time_ms)?);
        let observation = observation(call, until, options.max_output_tokens, options.signal, options.interrupt)?;
        let response = self.session.execute(request, observation)?;
        call.expect_answer_soon()?;
        let delivery = call.delivery();
        Ok(async { Ok(delivery.response(response.await).await) })
    }

    fn resume(
        &self,
        call: &Call,
        options: Option<Unknown>,
        until: fn(Option<u64>) -> Until,
    ) -> Result<impl Future<Output = Result<Json>> + use<>> {
        let options: WaitOptions = options::read(call.env, options)?;
        let until = until(amount("yieldTimeMs", options.yield_time_ms)?);
        let observation = observation(call, until, options.max_output_tokens, options.signal, options.interrupt)?;
        let response = self.session.wait(options.cell_id, observation)?;
        let delivery = call.delivery();
        Ok(async { Ok(delivery.response(response.await).await) })
    }
}

fn observation(
    call: &Call,
    until: Until,
    max_tokens: Option<f64>,
    signal: Option<Object>,
    interrupt: Option<Object>,
) -> Result<Observation> {
    Ok(Observation {
        until,
        max_output_tokens: amount("maxOutputTokens", max_tokens)?,
        abort: call.token("signal", signal)?,
        interrupt: call.token("interrupt", interrupt)?,
    })
}
