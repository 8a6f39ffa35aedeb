//! What `CellRuntime` takes and returns. These comments become `index.d.ts`.

use napi::Unknown;
use napi::bindgen_prelude::{Function, Object};
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;
use tack_core::cell;

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct CellRuntimeOptions<'env> {
    /// Default: the first of `engines()`.
    #[napi(ts_type = "Engine")]
    pub engine: Option<String>,
    /// What scripts can call as `tools.name(input)`.
    #[napi(ts_type = "Tools")]
    pub tools: Option<Object<'env>>,
    /// A cell's heap, with its strings and typed arrays. Default: 256 MiB. At least 8 MiB.
    pub max_heap_bytes: Option<f64>,
    /// A cell's CPU time. Waiting is free. Default: 300,000.
    pub max_cpu_time_ms: Option<f64>,
    /// Default: 4 MiB.
    pub max_source_bytes: Option<f64>,
    /// The session's stored values, as JSON. Default: 64 MiB.
    pub max_stored_bytes: Option<f64>,
    /// Per cell. Default: 10,000.
    pub max_open_tool_calls: Option<f64>,
    /// The inputs of a cell's open tool calls together, as JSON. Default: 64 MiB.
    pub max_tool_input_bytes: Option<f64>,
    /// Per cell. Default: 10,000.
    pub max_timers: Option<f64>,
    /// Running cells in the whole process, above which this session starts no more. Default: 256.
    /// One conversation of a `Toolbox` gets a quarter of them.
    pub max_live_cells: Option<f64>,
    /// All that one conversation makes the host hold: output, stored values, mail, and tool calls with their replies.
    /// Default: 192 MiB, or more if the other limits are raised.
    pub max_held_bytes: Option<f64>,
    /// Caps every `yieldTimeMs`. Default: no cap.
    pub max_yield_time_ms: Option<f64>,
}

/// A tool with what a model needs to know about it.
#[napi(object, object_to_js = false)]
pub struct ToolDefinition<'env> {
    #[napi(ts_type = "ToolFunction")]
    pub run: Function<'env>,
    pub description: Option<String>,
    /// A JSON Schema. It is shown to the model as a TypeScript type, and is not enforced.
    #[napi(ts_type = "object | boolean")]
    pub input_schema: Option<Unknown<'env>>,
    #[napi(ts_type = "object | boolean")]
    pub output_schema: Option<Unknown<'env>>,
    /// The tool takes a string instead of an object.
    pub freeform: Option<bool>,
    /// Scripts call the tool as `tools.<namespace>__<name>`.
    pub namespace: Option<String>,
    /// Default: the tool's key.
    pub name: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ExecuteOptions<'env> {
    /// An ES module. Line 1 may be `// @exec: {"yield_time_ms": …, "max_output_tokens": …}`, which the options override.
    pub source: String,
    /// How long to wait before the call yields. The cell goes on. Default: 10,000.
    pub yield_time_ms: Option<f64>,
    /// This response's budget, at 4 bytes a token. Default: 10,000.
    pub max_output_tokens: Option<f64>,
    /// Terminates the cell.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
    /// Makes the call yield now. The cell goes on.
    #[napi(ts_type = "AbortSignal")]
    pub interrupt: Option<Object<'env>>,
    /// The id of the model's call, passed on to this cell's callbacks.
    pub tool_call_id: Option<String>,
    /// This cell's own tools, in place of the session's.
    #[napi(ts_type = "Tools")]
    pub tools: Option<Object<'env>>,
    /// The names of the tools that this cell may call. Default: all.
    pub enabled_tools: Option<Vec<String>>,
    /// Gets what the script passes to `notify()`, at once.
    #[napi(ts_type = "(text: string, context: CellContext) => unknown")]
    pub on_notify: Option<Function<'env>>,
    /// Called once, last, when the cell's final response is delivered or the session closes.
    #[napi(ts_type = "(cellId: string) => unknown")]
    pub on_closed: Option<Function<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct WaitOptions<'env> {
    pub cell_id: String,
    /// How long to wait before the call yields. The cell goes on. Default: 10,000.
    pub yield_time_ms: Option<f64>,
    /// This response's budget, at 4 bytes a token. Default: 10,000.
    pub max_output_tokens: Option<f64>,
    /// Terminates the cell.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
    /// Makes the call yield now. The cell goes on.
    #[napi(ts_type = "AbortSignal")]
    pub interrupt: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct CellCallOptions<'env> {
    /// The id of the model's call, passed on to the tools that its cell calls.
    pub call_id: Option<String>,
    /// Terminates the cell.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
    /// Makes the call yield now. The cell goes on.
    #[napi(ts_type = "AbortSignal")]
    pub interrupt: Option<Object<'env>>,
}

#[napi(object, object_from_js = false)]
pub struct CellInfo {
    pub cell_id: String,
    pub tool_call_id: Option<String>,
    /// `pending`: stepping. `finished`: its result waits to be collected, and it holds no worker.
    #[napi(ts_type = "'running' | 'pending' | 'finished'")]
    pub status: &'static str,
    pub elapsed_ms: f64,
}

/// What a model is told about a tool.
#[napi(object, object_from_js = false)]
pub struct ModelTool {
    pub name: &'static str,
    pub description: String,
    #[napi(ts_type = "Record<string, unknown>")]
    pub input_schema: serde_json::Value,
}

impl From<cell::CellInfo> for CellInfo {
    fn from(cell: cell::CellInfo) -> Self {
        let status = match (cell.finished, cell.frozen) {
            (true, _) => "finished",
            (false, true) => "pending",
            (false, false) => "running",
        };
        Self {
            cell_id: cell.cell_id,
            tool_call_id: cell.tool_call_id,
            status,
            elapsed_ms: cell.elapsed.as_secs_f64() * 1000.0,
        }
    }
}

impl From<tack_core::toolbox::Definition> for ModelTool {
    fn from(tool: tack_core::toolbox::Definition) -> Self {
        Self { name: tool.name, description: tool.description, input_schema: tool.input_schema }
    }
}
