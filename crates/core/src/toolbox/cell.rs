//! The tools `exec` and `wait`, which run a script in a cell and wait for it.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::native::schema_of;
use super::{Definition, Reply, arguments, parse_input};
use crate::callback::Callback;
use crate::cell::{Catalog, CellRequest, CellStatus, Item, Observation, Reader, Response, Session, Until};
use crate::error::{Code, Result};

/// A reply names this many of the calls that a script left open.
const MAX_OPEN_CALLS_SHOWN: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExecInput {
    source: String,
    /// Default 10000
    yield_time_ms: Option<u64>,
    /// Default 10000
    max_output_tokens: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitInput {
    cell_id: String,
    /// Default 10000
    yield_time_ms: Option<u64>,
    /// Default 10000
    max_tokens: Option<u64>,
    terminate: Option<bool>,
}

static EXEC_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<ExecInput>);
static WAIT_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<WaitInput>);

/// The definitions of `exec` and `wait`. `more` are paragraphs for `exec`'s description, about the tools that a script
/// can call.
pub fn definitions(is_forgiving: bool, more: impl Iterator<Item = String>) -> Vec<Definition> {
    let about = if is_forgiving { include_str!("exec_forgiving.md") } else { include_str!("exec.md") };
    let mut exec = Definition {
        name: "exec",
        description: more.fold(about.into(), |text, tool| text + "\n" + &tool + "\n"),
        input_schema: EXEC_SCHEMA.clone(),
    };
    if !is_forgiving {
        exec.leave_out(&["yield_time_ms", "max_output_tokens"]);
    }
    let wait = Definition {
        name: "wait",
        description: "Waits for a running exec cell and returns its new output, or terminates it.".into(),
        input_schema: WAIT_SCHEMA.clone(),
    };
    vec![exec, wait]
}

/// Who is calling, and on which session.
pub struct Caller {
    pub session: Arc<Session>,
    pub tools: Arc<Catalog>,
    pub env: Vec<(String, String)>,
    pub owner: Option<Arc<str>>,
    pub call_id: Option<String>,
    pub on_notify: Option<Arc<dyn Callback>>,
    pub abort: CancellationToken,
    pub interrupt: CancellationToken,
}

impl Caller {
    pub async fn call(self, name: &str, input: Value) -> Result<Response> {
        match name {
            "exec" => self.exec(input).await,
            "wait" => self.wait(input).await,
            _ => Err(Code::InvalidArguments.error(format!("There is no tool named {name:?}. Use exec or wait."))),
        }
    }

    async fn exec(self, mut input: Value) -> Result<Response> {
        if self.session.is_forgiving() {
            arguments::tidy(&EXEC_SCHEMA, &mut input);
        } else if input.get("yield_time_ms").or(input.get("max_output_tokens")).is_some() {
            return Err(Code::InvalidArguments.error(
                r#"exec takes only source. Put options on its first line: // @exec: {"yield_time_ms": 30000}"#,
            ));
        }
        let ExecInput { source, yield_time_ms, max_output_tokens } = match input {
            // A host with raw-text tools passes the source itself.
            Value::String(source) => ExecInput { source, yield_time_ms: None, max_output_tokens: None },
            other => parse_input("exec", other)?,
        };
        Ok(self.session.execute(self.request(source), self.observation(yield_time_ms, max_output_tokens))?.await)
    }

    /// Runs a script to its end for a program. Unlike a model, a program has no token budget and no use for yields.
    pub async fn run(self, source: String) -> Result<Response> {
        let request = CellRequest { reader: Reader::Program, ..self.request(source) };
        let observation = Observation { until: Until::End, ..self.observation(None, Some(u32::MAX.into())) };
        Ok(self.session.execute(request, observation)?.await)
    }

    fn request(&self, source: String) -> CellRequest {
        let tool_call_id = self.call_id.clone();
        let tools = self.tools.clone();
        let env = self.env.clone();
        let owner = self.owner.clone();
        let on_notify = self.on_notify.clone();
        CellRequest { source, reader: Reader::Model, owner, tool_call_id, tools, env, on_notify, on_closed: None }
    }

    async fn wait(self, mut input: Value) -> Result<Response> {
        arguments::tidy(&WAIT_SCHEMA, &mut input);
        let WaitInput { cell_id, yield_time_ms, max_tokens, terminate } = parse_input("wait", input)?;
        Ok(match terminate {
            Some(true) => self.session.terminate(cell_id, max_tokens).await,
            _ => self.session.wait(cell_id, self.observation(yield_time_ms, max_tokens))?.await,
        })
    }

    fn observation(&self, yield_time_ms: Option<u64>, max_output_tokens: Option<u64>) -> Observation {
        let abort = self.abort.clone();
        let interrupt = self.interrupt.clone();
        Observation { until: Until::Yield(yield_time_ms), max_output_tokens, abort, interrupt }
    }
}

pub fn reply(response: Response) -> Reply {
    let Response { cell_id, items, error_text: error, unhandled_rejection, wall_time, .. } = response;
    let headline = match response.status {
        CellStatus::Yielded | CellStatus::Pending => {
            format!("Script still running as cell {cell_id}; call wait for more")
        }
        CellStatus::Terminated => "Script terminated".into(),
        CellStatus::Missing => "No such cell; its result may have been delivered already".into(),
        CellStatus::Result if error.is_some() => "Script failed".into(),
        CellStatus::Result => "Script completed".into(),
    };
    let mut reply = Reply {
        items: vec![Item::text(format!("{headline}. Wall time {:.1} s.", wall_time.as_secs_f64()))],
        is_error: error.is_some(),
    };
    reply.items.extend(items);
    let warn = |reason| format!("[Something that the script did not await has failed: {reason}]");
    reply.items.extend(unhandled_rejection.map(warn).map(Item::text));
    if let Some(open_calls) = response.open_tool_calls {
        let names: Vec<_> = open_calls.iter().take(MAX_OPEN_CALLS_SHOWN).map(|call| call.name.as_str()).collect();
        let count = open_calls.len();
        let names = names.join(", ");
        reply.items.push(Item::text(format!("[Cancelled {count} tool calls that the script did not await: {names}.]")));
    }
    if response.pending_timers > 0 && error.is_none() {
        let count = response.pending_timers;
        reply
            .items
            .push(Item::text(format!("[{count} timers never fired, because the script ended without awaiting them.]")));
    }
    reply.items.extend(error.map(Item::text));
    reply
}
