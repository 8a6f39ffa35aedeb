//! The JavaScript API for cells: `CellRuntime`, `engines` and `scriptName`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::{Env, Unknown};
use napi_derive::napi;
use tack_core::budget::Budget;
use tack_core::cell::options::{CellSettings, ScriptOptions, YieldOptions};
use tack_core::cell::{
    Catalog, CellRequest, Engine, Observation, Reader, Response as CellResponse, Session, SessionConfig, Until,
};
use tack_core::error::Result;
use tack_core::toolbox::{self, Reply as ModelReply};

use crate::bridge::Bridge;
use crate::callback::{Held, register};
use crate::options::Options;
use crate::output::{Json, json};
use crate::promise::{Call, OrInternal, Promise, now, promise};
use crate::values::read;
use crate::{host_env, tools};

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
            let mut options = Options::of(env, options)?;
            let tools = options.object("tools")?;
            let config = session_config(env, options.read_last()?)?;
            let budget = Budget::new(config.held_bytes);
            let (tools, held) = Held::during(bridge, || Catalog::new(tools::read(env, tools)?))?;
            let session = Session::new(config, budget, host_env::locale(env)?, &bridge.mailbox.closed);
            Ok(Self { session, tools: tools.into(), held })
        })
    }

    /// Starts a cell and waits until it ends or yields. A script's failure is a result with `errorText`.
    #[napi(catch_unwind, ts_args_type = "options: ExecuteOptions")]
    pub fn execute(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<CellResponse>> {
        promise(env, |call| self.start(call, Options::of(env, options)?, Until::Yield))
    }

    /// Waits on a running cell again. Rejects with `cell_has_observer` if another call is waiting on it.
    #[napi(catch_unwind, ts_args_type = "options: WaitOptions")]
    pub fn wait(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<CellResponse>> {
        promise(env, |call| self.resume(call, Options::of(env, options)?, Until::Yield))
    }

    /// Starts a cell and runs it until it ends or has nothing to do. It is then `pending`, and frozen.
    #[napi(catch_unwind, ts_args_type = "options: ExecuteOptions")]
    pub fn execute_to_pending(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<CellResponse>> {
        promise(env, |call| self.start(call, Options::of(env, options)?, |_| Until::Idle))
    }

    /// Gives a pending cell the replies and timers that have queued up, and runs it until it ends or is idle again.
    #[napi(catch_unwind, ts_args_type = "options: WaitOptions")]
    pub fn wait_to_pending(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<CellResponse>> {
        promise(env, |call| self.resume(call, Options::of(env, options)?, |_| Until::Idle))
    }

    /// Stops a cell and gives the output that nobody has seen. A cell that has already finished gives its result.
    #[napi(catch_unwind, ts_args_type = "cellId: string")]
    pub fn terminate(&self, env: &Env, cell_id: Unknown) -> napi::Result<Promise<CellResponse>> {
        promise(env, |call| Ok(deliver(call, self.session.terminate(read(env, "cellId", cell_id)?, None))))
    }

    /// The cells that are running, or whose result has not been collected.
    #[napi(catch_unwind, ts_return_type = "CellInfo[]")]
    pub fn list(&self) -> Json {
        json(self.session.list())
    }

    /// The `exec` and `wait` tools to offer a model. The description of `exec` declares this session's tools.
    #[napi(catch_unwind, ts_return_type = "ModelTool[]")]
    pub fn definitions(&self) -> Json {
        json(toolbox::cell::definitions(self.session.is_forgiving(), self.tools.declarations()))
    }

    /// Answers a model's call of `exec` or `wait`. Its mistakes come back as a reply with `isError`.
    #[napi(catch_unwind, ts_args_type = "name: string, input: unknown, options?: CellCallOptions")]
    pub fn call(
        &self,
        env: &Env,
        name: Unknown,
        input: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Promise<ModelReply>> {
        promise(env, |call| {
            let mut options = Options::of(env, options)?;
            let caller = toolbox::cell::Caller {
                session: self.session.clone(),
                tools: self.tools.clone(),
                env: host_env::locale(env)?,
                owner: None,
                call_id: options.get("callId")?,
                on_notify: None,
                abort: call.signal(&mut options, "signal")?,
                interrupt: call.signal(&mut options, "interrupt")?,
            };
            options.finish()?;
            let name: String = read(env, "name", name)?;
            let input = read(env, "input", input)?;
            let delivery = call.delivery();
            Ok(async move {
                let reply = caller.call(&name, input).await.map_or_else(ModelReply::from, toolbox::cell::reply);
                Ok(delivery.reply(reply).await)
            })
        })
    }

    /// Stops every cell and ends the session's workers.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.held.release_after(self.session.close()).map(Ok)))
    }
}

impl CellRuntime {
    fn start(
        &self,
        call: &Call,
        mut options: Options,
        until: fn(Option<u64>) -> Until,
    ) -> Result<impl Future<Output = Result<CellResponse>> + use<>> {
        let mut tools = match options.object("tools")? {
            Some(own) => Arc::new(Catalog::new(tools::read(call.env, Some(own))?)?),
            None => self.tools.clone(),
        };
        let on_notify = options.callback("onNotify")?;
        let on_closed = options.callback("onClosed")?;
        let observation = observation(call, &mut options, until)?;
        let ScriptOptions { source, tool_call_id, enabled_tools } = options.read_last()?;
        if let Some(names) = enabled_tools {
            tools = Arc::new(tools.only(&names)?);
        }
        let env = host_env::locale(call.env)?;
        let request =
            CellRequest { source, owner: None, reader: Reader::Model, tool_call_id, tools, env, on_notify, on_closed };
        let response = self.session.execute(request, observation)?;
        call.expect_answer_soon()?;
        Ok(deliver(call, response))
    }

    fn resume(
        &self,
        call: &Call,
        mut options: Options,
        until: fn(Option<u64>) -> Until,
    ) -> Result<impl Future<Output = Result<CellResponse>> + use<>> {
        let observation = observation(call, &mut options, until)?;
        let cell_id = options.get_required("cellId");
        options.finish()?;
        Ok(deliver(call, self.session.wait(cell_id?, observation)?))
    }
}

pub fn session_config(env: &Env, settings: CellSettings) -> Result<SessionConfig> {
    let intl = Bridge::of(env).and_then(|bridge| bridge.module(env, "intl", include_str!("intl.js"))).or_internal()?;
    settings.into_config(register(env, "Intl", intl)?)
}

fn observation(call: &Call, options: &mut Options, until: fn(Option<u64>) -> Until) -> Result<Observation> {
    let YieldOptions { yield_time_ms, max_output_tokens } = options.read()?;
    let abort = call.signal(options, "signal")?;
    let interrupt = call.signal(options, "interrupt")?;
    Ok(Observation { until: until(yield_time_ms), max_output_tokens, abort, interrupt })
}

fn deliver<F: Future<Output = CellResponse>>(
    call: &Call,
    response: F,
) -> impl Future<Output = Result<CellResponse>> + use<F> {
    let delivery = call.delivery();
    async { Ok(delivery.response(response.await).await) }
}
