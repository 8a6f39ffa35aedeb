//! `CellRuntime`.

use std::sync::Arc;

use napi::bindgen_prelude::{FromNapiValue, Function, JsObjectValue, Object};
use napi::{Env, JsValue, Unknown, ValueType};
use napi_derive::napi;

use super::bridge::Bridge;
use super::callback::register;
use super::camel::Json;
use super::cell_types::*;
use super::options::{self, amount, argument, expect_type, invalid};
use super::promise::{Call, now, promise};
use crate::cell::{
    Catalog, CellRequest, Engine, LOCALE_VARIABLES, Limits, Observation, Session, SessionConfig, Tool, Until,
};
use crate::error::Result;
use crate::toolbox;

/// The engines in this build, best first.
#[napi(ts_return_type = "Engine[]")]
pub fn engines() -> Vec<&'static str> {
    Engine::BUILT_IN.iter().map(Into::into).collect()
}

/// One session of cells: scripts that run in a sandbox, call tools and share stored values.
#[napi]
pub struct CellRuntime {
    session: Arc<Session>,
    tools: Arc<Catalog>,
}

#[napi]
impl CellRuntime {
    #[napi(constructor, catch_unwind, ts_args_type = "options?: CellRuntimeOptions")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let options: CellRuntimeOptions = options::read(env, options)?;
            let config = session_config(env, &options)?;
            let tools = catalog(env, options.tools)?;
            Ok(Self { session: Session::new(config, locale_env(env)?, &bridge.mailbox.closed), tools })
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
        promise(env, |_| {
            let response = self.session.terminate(argument("cellId", cell_id)?, None);
            Ok(async { Ok(Json::from(response.await)) })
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
            let (name, input) = (argument::<String>("name", name)?, options::json(env, "input", input)?);
            Ok(async move {
                Ok(Json::from(caller.call(&name, input).await.map_or_else(toolbox::Reply::from, toolbox::cell::reply)))
            })
        })
    }

    /// Stops every cell and ends the session's workers.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let closed = self.session.close();
            Ok(async {
                closed.await;
                Ok(())
            })
        })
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
            tool_call_id: options.tool_call_id,
            tools,
            env: locale_env(env)?,
            on_notify: options.on_notify.map(|callback| register(env, "onNotify", callback)).transpose()?,
            on_closed: options.on_closed.map(|callback| register(env, "onClosed", callback)).transpose()?,
        };
        let until = until(amount("yieldTimeMs", options.yield_time_ms)?);
        let observation = observation(call, until, options.max_output_tokens, options.signal, options.interrupt)?;
        let response = self.session.execute(request, observation)?;
        call.expect_news_soon()?;
        Ok(async { Ok(response.await.into()) })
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
        Ok(async { Ok(response.await.into()) })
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

pub(super) fn session_config(env: &Env, options: &CellRuntimeOptions) -> Result<SessionConfig> {
    let wanted = |engine: &&Engine| options.engine.as_deref().is_none_or(|name| name == <&str>::from(*engine));
    let engine = *Engine::BUILT_IN.iter().find(wanted).ok_or_else(|| {
        invalid(format!(
            "This build has no engine {:?}. It has: {}",
            options.engine.as_deref().unwrap_or_default(),
            engines().join(", ")
        ))
    })?;
    let default = Limits::default();
    let size = |name, value, default| amount(name, value).map(|value| value.map_or(default, |value| value as usize));
    let limits = Limits {
        heap_bytes: size("maxHeapBytes", options.max_heap_bytes, default.heap_bytes)?,
        cpu_ms: amount("maxCpuTimeMs", options.max_cpu_time_ms)?.unwrap_or(default.cpu_ms),
        source_bytes: size("maxSourceBytes", options.max_source_bytes, default.source_bytes)?,
        stored_bytes: size("maxStoredBytes", options.max_stored_bytes, default.stored_bytes)?,
        open_calls: size("maxOpenToolCalls", options.max_open_tool_calls, default.open_calls)?,
        tool_input_bytes: size("maxToolInputBytes", options.max_tool_input_bytes, default.tool_input_bytes)?,
        timers: size("maxTimers", options.max_timers, default.timers)?,
        live_cells: size("maxLiveCells", options.max_live_cells, default.live_cells)?,
        yield_ms: amount("maxYieldTimeMs", options.max_yield_time_ms)?.unwrap_or(default.yield_ms),
    };
    if !Limits::HEAP_RANGE.contains(&limits.heap_bytes) {
        return Err(invalid(format!("maxHeapBytes must be from 8 MiB to 16 GiB, not {} bytes", limits.heap_bytes)));
    }
    Ok(SessionConfig {
        engine,
        limits,
        intl: register(env, "Intl", Bridge::of(env)?.module(env, "intl", include_str!("intl.js"))?)?,
    })
}

fn catalog(env: &Env, object: Option<Object>) -> Result<Arc<Catalog>> {
    Catalog::new(tools(env, object)?).map(Arc::new)
}

pub(super) fn tools(env: &Env, tools: Option<Object>) -> Result<Vec<Tool>> {
    let mut entries = Vec::new();
    if let Some(tools) = tools {
        if expect_type("tools", tools, ValueType::Object)?.is_array()? {
            return Err(invalid("tools must be an object that maps each name to its tool, not an array"));
        }
        for key in Object::keys(&tools)? {
            let value = tools.get_property_unchecked(env.create_string(&key)?)?;
            entries.push(
                tool(env, &key, value).map_err(|error| invalid(format!("The tool \"{key}\" is not valid: {error}")))?,
            );
        }
    }
    Ok(entries)
}

fn tool(env: &Env, key: &str, value: Unknown) -> Result<Tool> {
    match value.get_type()? {
        ValueType::Function => Ok(Tool::new(key, register(env, key, Function::from_unknown(value)?)?)),
        ValueType::Object => {
            let definition: ToolDefinition = options::fields(Object::from_unknown(value)?)?;
            let run = expect_type("run", definition.run, ValueType::Function)?;
            let schema =
                |name, schema: Option<Unknown>| schema.map(|schema| options::json_text(env, name, schema)).transpose();
            Ok(Tool {
                namespace: definition.namespace,
                description: definition.description.unwrap_or_default(),
                freeform: definition.freeform.unwrap_or(false),
                input_schema: schema("inputSchema", definition.input_schema)?,
                output_schema: schema("outputSchema", definition.output_schema)?,
                ..Tool::new(definition.name.as_deref().unwrap_or(key), register(env, "run", run.bind(value)?)?)
            })
        }
        _ => Err(invalid("it must be a function, or an object with a run function")),
    }
}

pub(super) fn locale_env(env: &Env) -> Result<Vec<(String, String)>> {
    let variables = options::process_env(env)?;
    let read = |name: &&str| Some((name.to_string(), variables.get::<String>(name).ok()??));
    Ok(LOCALE_VARIABLES.iter().filter_map(read).collect())
}
