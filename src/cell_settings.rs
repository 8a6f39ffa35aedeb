//! Reads the limits and tools of cells, which `CellRuntime` and `Toolbox` share.

use std::sync::Arc;

use napi::bindgen_prelude::{FromNapiValue, Function, JsObjectValue, Object};
use napi::{Env, JsValue, Unknown, ValueType};
use tack_core::cell::{Catalog, Engine, LOCALE_VARIABLES, Limits, SessionConfig, Tool};
use tack_core::error::Result;

use crate::bridge::Bridge;
use crate::callback::register;
use crate::cell::engines;
use crate::cell_types::{CellRuntimeOptions, ToolDefinition};
use crate::options::{self, amount, expect_type, invalid};
use crate::promise::OrInternal;

pub fn session_config(env: &Env, options: &CellRuntimeOptions) -> Result<SessionConfig> {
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
        conversation_cells: None,
        yield_ms: amount("maxYieldTimeMs", options.max_yield_time_ms)?.unwrap_or(default.yield_ms),
    };
    if !Limits::HEAP_RANGE.contains(&limits.heap_bytes) {
        return Err(invalid(format!("maxHeapBytes must be from 8 MiB to 16 GiB, not {} bytes", limits.heap_bytes)));
    }
    Ok(SessionConfig {
        engine,
        held_bytes: size("maxHeldBytes", options.max_held_bytes, limits.default_held_bytes())?,
        limits,
        intl: register(
            env,
            "Intl",
            Bridge::of(env).or_internal()?.module(env, "intl", include_str!("intl.js")).or_internal()?,
        )?,
    })
}

pub fn catalog(env: &Env, object: Option<Object>) -> Result<Arc<Catalog>> {
    Catalog::new(tools(env, object)?).map(Arc::new)
}

pub fn tools(env: &Env, tools: Option<Object>) -> Result<Vec<Tool>> {
    let mut entries = Vec::new();
    if let Some(tools) = tools {
        if expect_type("tools", tools, ValueType::Object)?.is_array().or_internal()? {
            return Err(invalid("tools must be an object that maps each name to its tool, not an array"));
        }
        for key in Object::keys(&tools).or_internal()? {
            let value = tools.get_property_unchecked(env.create_string(&key).or_internal()?).or_internal()?;
            entries.push(
                tool(env, &key, value).map_err(|error| invalid(format!("The tool \"{key}\" is not valid: {error}")))?,
            );
        }
    }
    Ok(entries)
}

fn tool(env: &Env, key: &str, value: Unknown) -> Result<Tool> {
    match value.get_type().or_internal()? {
        ValueType::Function => Ok(Tool::new(key, register(env, key, Function::from_unknown(value).or_internal()?)?)),
        ValueType::Object => {
            let definition: ToolDefinition = options::fields(env, Object::from_unknown(value).or_internal()?)?;
            let run = expect_type("run", definition.run, ValueType::Function)?;
            let schema =
                |name, schema: Option<Unknown>| schema.map(|schema| options::json_text(env, name, schema)).transpose();
            Ok(Tool {
                namespace: definition.namespace,
                description: definition.description.unwrap_or_default(),
                freeform: definition.freeform.unwrap_or(false),
                input_schema: schema("inputSchema", definition.input_schema)?,
                output_schema: schema("outputSchema", definition.output_schema)?,
                ..Tool::new(
                    definition.name.as_deref().unwrap_or(key),
                    register(env, "run", run.bind(value).or_internal()?)?,
                )
            })
        }
        _ => Err(invalid("it must be a function, or an object with a run function")),
    }
}

pub fn locale_env(env: &Env) -> Result<Vec<(String, String)>> {
    let variables = options::process_env(env).or_internal()?;
    let read = |name: &&str| Some((name.to_string(), variables.get::<String>(name).ok()??));
    Ok(LOCALE_VARIABLES.iter().filter_map(read).collect())
}
