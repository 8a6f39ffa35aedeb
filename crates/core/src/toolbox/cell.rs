//! The tools `exec` and `wait`, which run a script in a cell and wait for it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::native::schema_of;
use super::{Definition, Reply, parse_input};
use crate::callback::Callback;
use crate::cell::{Catalog, CellRequest, CellStatus, Item, Observation, Reader, Response, Session, Until};
use crate::error::{Code, Result};

/// A reply names this many of the calls that a script left open.
const MAX_OPEN_CALLS_SHOWN: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExecInput {
    source: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitInput {
    #[serde(deserialize_with = "text_or_number")]
    cell_id: String,
    /// Default 10000
    yield_time_ms: Option<u64>,
    /// Default 10000
    max_tokens: Option<u64>,
    terminate: Option<bool>,
}

/// Accepts a cell's id as a string or a number, because it looks like a number and models pass it as one.
fn text_or_number<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::Number(number) => Ok(number.to_string()),
        other => String::deserialize(other).map_err(serde::de::Error::custom),
    }
}

/// The definitions of `exec` and `wait`. `more` are paragraphs for `exec`'s description, about the tools that a script
/// can call.
pub fn definitions(more: impl Iterator<Item = String>) -> Vec<Definition> {
    let exec = Definition {
        name: "exec",
        description: more.fold(include_str!("exec.md").into(), |text, tool| text + "\n" + &tool + "\n"),
        input_schema: schema_of::<ExecInput>(),
    };
    let wait = Definition {
        name: "wait",
        description: "Waits for a running exec cell and returns its new output, or terminates it.".into(),
        input_schema: schema_of::<WaitInput>(),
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

    async fn exec(self, input: Value) -> Result<Response> {
        // A host with raw-text tools passes the source itself.
        let source = match input {
            Value::String(source) => source,
            other if other.get("yield_time_ms").or(other.get("max_output_tokens")).is_some() => {
                return Err(Code::InvalidArguments.error(
                    r#"exec takes only source. Put options on its first line: // @exec: {"yield_time_ms": 30000}"#,
                ));
            }
            other => parse_input::<ExecInput>("exec", other)?.source,
        };
        Ok(self.session.execute(self.request(source), self.observation(None, None))?.await)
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
        input.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| value != ""));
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
    reply.items.extend(error.map(Item::text));
    reply
}
