//! The native tools as a script's `tools.*`.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::native::Native;
use super::{ReplyLimit, Toolbox};
use crate::blocking::blocking_if;
use crate::callback::{self, Callback, Cancel, Done, Returned};
use crate::cell::Tool;
use crate::error::{Code, Error, Result};

/// Converting more than this would hold up every other task for over a millisecond.
const LONG_BYTES: usize = 256 << 10;
const LONG_ITEMS: usize = 1000;

pub fn for_cells(natives: &[Native], toolbox: &Weak<Toolbox>) -> impl Iterator<Item = Tool> {
    natives.iter().enumerate().map(|(index, Native { definition, .. })| Tool {
        description: definition.description.clone(),
        input_schema: Some(definition.input_schema.to_string()),
        ..Tool::new(definition.name, Arc::new(InCell { toolbox: toolbox.clone(), index }))
    })
}

/// Answers a cell without a visit to the host's JavaScript.
struct InCell {
    toolbox: Weak<Toolbox>,
    index: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    owner: String,
    cell_id: String,
    tool_call_id: Option<String>,
}

impl Callback for InCell {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        let (index, toolbox, stop) = (self.index, self.toolbox.upgrade(), CancellationToken::new());
        let cancel = stop.clone();
        let answer = async move {
            let not_json =
                |error: serde_json::Error| Code::InvalidArguments.error(format!("The input is not valid: {error}"));
            let Context { owner, cell_id, tool_call_id: id } = serde_json::from_str(&context).map_err(not_json)?;
            let toolbox = toolbox.ok_or_else(Error::aborted)?;
            let conversation = toolbox.owners.lock().get(&owner).ok_or_else(Error::aborted)?;
            let input =
                blocking_if(input.len() > LONG_BYTES, move || callback::parse(&input)).await?.map_err(not_json)?;
            let reply_limit = ReplyLimit::new(None, None);
            let call = Call { toolbox: toolbox.clone(), conversation, id, cell_id: Some(cell_id), cancel, reply_limit };
            Ok(match toolbox.natives[index].run(call, input).await? {
                Value::String(text) => Returned::Text(text),
                value => Returned::Json(blocking_if(has_long_list(&value), move || value.to_string()).await?),
            })
        };
        tokio::spawn(answer.map(|outcome: Result<_>| done(outcome.map_err(|error| error.message))));
        Box::new(move || stop.cancel())
    }
}

fn has_long_list(value: &Value) -> bool {
    let mut fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.any(|field| field.as_array().is_some_and(|list| list.len() > LONG_ITEMS))
}
