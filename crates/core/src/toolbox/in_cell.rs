//! The native tools as a script's `tools.*`.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::native::{Answer, Native};
use super::{ReplyLimit, Toolbox, arguments};
use crate::budget::INLINE_BYTES;
use crate::callback::{self, Callback, Cancel, Done, Returned};
use crate::cell::Tool;
use crate::error::{Code, Error, Result};
use crate::exec::Handover;
use crate::json;

/// The most JSON values in a tool's input. Parsed, this many take about 25 MB.
const MAX_INPUT_VALUES: usize = 250_000;

/// What each call is charged for its task: about the size of the largest tool's future.
const TASK_BYTES: usize = 10 << 10;

pub fn for_cells(natives: &[Native], toolbox: &Weak<Toolbox>) -> impl Iterator<Item = Tool> {
    natives.iter().enumerate().map(|(index, Native { definition, output_schema, .. })| Tool {
        description: definition.description.clone(),
        input_schema: Some(definition.input_schema.to_string()),
        output_schema: Some(output_schema.to_string()),
        shorthand: arguments::shorthand(&definition.input_schema).map(Into::into),
        ..Tool::new(definition.name, Arc::new(InCell { toolbox: toolbox.clone(), index }))
    })
}

/// A native tool as a cell's callback. It answers without going through the host's JavaScript.
struct InCell {
    toolbox: Weak<Toolbox>,
    index: usize,
}

/// What a cell tells each tool about the call.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    pub owner: String,
    pub cell_id: String,
    pub tool_call_id: Option<String>,
}

impl Callback for InCell {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        let index = self.index;
        let toolbox = self.toolbox.upgrade();
        let stop = CancellationToken::new();
        let cancel = stop.clone();
        let in_flight = Arc::new(Mutex::new(None));
        let reply_place = in_flight.clone();
        let handover = Handover::default();
        let delivery = handover.clone();
        let answer = async move {
            let Context { owner, cell_id, tool_call_id: id } = serde_json::from_str(&context).map_err(not_json)?;
            let toolbox = toolbox.ok_or_else(Error::aborted)?;
            let conversation = toolbox.owners.lock().get(&owner).ok_or_else(Error::aborted)?;
            let budget = conversation.budget.clone();
            // The cell is already charged for the input's text. This charge covers the parsed value.
            let is_long = input.len() > INLINE_BYTES;
            let mut charge = budget.empty_charge();
            let parse = move || {
                let values = json::count_values(&input);
                if values > MAX_INPUT_VALUES {
                    return Err(Code::InvalidArguments.error("The input has over 250,000 values, which is the limit."));
                }
                charge.resize(TASK_BYTES + values * json::PARSED_VALUE_BYTES)?;
                Ok((callback::parse(&input).map_err(not_json)?, charge))
            };
            let (input, _charge) = budget.blocking_if(is_long, parse).await??;
            let call = Call {
                toolbox: toolbox.clone(),
                // Never cancelled: an abort ends the whole script instead, so that it cannot see its call fail and go
                // on.
                aborted: CancellationToken::new(),
                conversation,
                id,
                cell_id: Some(cell_id),
                cancel,
                reply_limit: ReplyLimit::new(Default::default()),
                in_flight,
                handover,
            };
            Ok(match toolbox.natives[index].run(call, input).await? {
                Answer::Value(Value::String(text)) | Answer::Image(text) => Returned::Text(text),
                Answer::Json(json) => Returned::Json(json),
                Answer::Value(value) => {
                    let is_long = json::value_bytes(&value) > INLINE_BYTES;
                    Returned::Json(budget.blocking_if(is_long, move || value.to_string()).await?)
                }
            })
        };
        tokio::spawn(answer.map(|outcome: Result<_>| {
            done(outcome.and_then(|returned| delivery.complete(returned)).map_err(|error| error.message));
            drop(reply_place);
        }));
        Box::new(move || stop.cancel())
    }

    fn caught_up(&self) -> BoxFuture<'static, ()> {
        let permit = self.toolbox.upgrade().and_then(|toolbox| toolbox.setup.permit.clone());
        permit.map_or_else(|| async {}.boxed(), |permit| permit.caught_up())
    }
}

fn not_json(error: serde_json::Error) -> Error {
    Code::InvalidArguments.error(format!("The input is not valid: {error}"))
}
