//! What a host asks of cells. A field's comment goes to `index.d.ts`.

use std::sync::Arc;

use serde::Deserialize;
use ts_rs::TS;

use super::limits::Limits;
use super::pool::Engine;
use super::session::SessionConfig;
use crate::callback::Callback;
use crate::error::{Code, Result};

#[derive(Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct CellSettings {
    /// Default: the first of `engines()`.
    #[ts(as = "Option<Engine>", optional)]
    engine: Option<String>,
    /// A cell's heap, with its strings and typed arrays. Default: 256 MiB. At least 8 MiB.
    max_heap_bytes: Option<usize>,
    /// A cell's CPU time. Waiting is free. Default: 300,000.
    max_cpu_time_ms: Option<u64>,
    /// Default: 4 MiB.
    max_source_bytes: Option<usize>,
    /// The session's stored values, as JSON. Default: 64 MiB.
    max_stored_bytes: Option<usize>,
    /// Per cell. Default: 10,000.
    max_open_tool_calls: Option<usize>,
    /// The inputs of a cell's open tool calls together, as JSON. Default: 64 MiB.
    max_tool_input_bytes: Option<usize>,
    /// Per cell. Default: 10,000.
    max_timers: Option<usize>,
    /// Running cells in the whole process, above which this session starts no more. Default: 256.
    /// One conversation of a `Toolbox` gets a quarter of them.
    max_live_cells: Option<usize>,
    /// All that one conversation makes the host hold: output, stored values, mail, and tool calls with their replies.
    /// Default: 192 MiB, or more if the other limits are raised.
    max_held_bytes: Option<usize>,
    /// Caps every `yieldTimeMs`. Default: no cap.
    max_yield_time_ms: Option<u64>,
    /// Take scripts as models write them: TypeScript, a fence, `return`, `console` and other globals, and `Error`s from tools.
    /// Default: true in a `Toolbox`, and false in a `CellRuntime`.
    pub forgiving: Option<bool>,
}

impl CellSettings {
    /// `intl` answers the `Intl` calls of an engine that has none.
    pub fn into_config(self, intl: Arc<dyn Callback>) -> Result<SessionConfig> {
        let default = Limits::default();
        let limits = Limits {
            heap_bytes: self.max_heap_bytes.unwrap_or(default.heap_bytes),
            cpu_ms: self.max_cpu_time_ms.unwrap_or(default.cpu_ms),
            source_bytes: self.max_source_bytes.unwrap_or(default.source_bytes),
            stored_bytes: self.max_stored_bytes.unwrap_or(default.stored_bytes),
            open_calls: self.max_open_tool_calls.unwrap_or(default.open_calls),
            tool_input_bytes: self.max_tool_input_bytes.unwrap_or(default.tool_input_bytes),
            timers: self.max_timers.unwrap_or(default.timers),
            live_cells: self.max_live_cells.unwrap_or(default.live_cells),
            conversation_cells: None,
            yield_ms: self.max_yield_time_ms.unwrap_or(default.yield_ms),
        };
        if !Limits::HEAP_RANGE.contains(&limits.heap_bytes) {
            let problem = format!("maxHeapBytes must be from 8 MiB to 16 GiB, not {} bytes", limits.heap_bytes);
            return Err(Code::InvalidArguments.error(problem));
        }
        let engine = self.engine.as_deref().map_or(Ok(Engine::BUILT_IN[0]), built_in_engine)?;
        let held_bytes = self.max_held_bytes.unwrap_or(limits.default_held_bytes());
        Ok(SessionConfig { engine, limits, held_bytes, intl, is_forgiving: self.forgiving == Some(true) })
    }
}

fn built_in_engine(name: &str) -> Result<Engine> {
    let names: Vec<&str> = Engine::BUILT_IN.iter().map(Into::into).collect();
    let position = names.iter().position(|known| *known == name).ok_or_else(|| {
        Code::InvalidArguments.error(format!("This build has no engine {name:?}. It has: {}", names.join(", ")))
    })?;
    Ok(Engine::BUILT_IN[position])
}

#[derive(Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct ScriptOptions {
    /// An ES module. Line 1 may be `// @exec: {"yield_time_ms": …, "max_output_tokens": …}`, which the options override.
    pub source: String,
    /// The id of the model's call, passed on to this cell's callbacks.
    pub tool_call_id: Option<String>,
    /// The names of the tools that this cell may call. Default: all.
    pub enabled_tools: Option<Vec<String>>,
}

#[derive(Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct YieldOptions {
    /// How long to wait before the call yields. The cell goes on. Default: 10,000.
    pub yield_time_ms: Option<u64>,
    /// This response's budget, at 4 bytes a token. Default: 10,000.
    pub max_output_tokens: Option<u64>,
}

/// What a model is told about one of the host's tools.
#[derive(Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct ToolDescription {
    pub description: Option<String>,
    /// A JSON Schema. It is shown to the model as a TypeScript type, and is not enforced.
    #[ts(optional, type = "object | boolean")]
    pub input_schema: Option<JsonText>,
    #[ts(optional, type = "object | boolean")]
    pub output_schema: Option<JsonText>,
    /// The tool takes a string instead of an object.
    pub freeform: Option<bool>,
    /// Scripts call the tool as `tools.<namespace>__<name>`.
    pub namespace: Option<String>,
    /// Default: the tool's key.
    pub name: Option<String>,
}

/// A value that stays JSON text, because it is seldom read and can nest more deeply than a parser allows.
#[derive(Deserialize)]
pub struct JsonText(pub String);
