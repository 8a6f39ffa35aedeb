//! A tool that runs in Rust, for a model or for a cell. Its input's type is both its schema and its validation.

use std::sync::{Arc, LazyLock, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Conversation, Definition, Reply, commands, files, parse_input};
use crate::callback::{Callback, Cancel, Done, Returned};
use crate::cell::{DEFAULT_TOKENS, Item, Tool, without_middle};
use crate::error::{Code, Error, Result};

pub static ALL: LazyLock<Vec<Native>> = LazyLock::new(|| commands::tools().into_iter().chain(files::tools()).collect());

/// Well within the budget of one reply.
pub const PAGE_BYTES: usize = 32_000;

type Run = dyn Fn(Call, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync;

pub struct Native {
    pub definition: Definition,
    run: Box<Run>,
}

pub struct Call {
    pub conversation: Arc<Conversation>,
    /// The model's call: this one, or the `exec` that it came from.
    pub id: Option<String>,
    /// A cell gets whole values, and a model gets text within its budget.
    pub cell_id: Option<String>,
    pub cancel: CancellationToken,
}

impl Call {
    /// A list of results, which for a model ends where its budget does.
    pub async fn listing<T: Serialize + Send + 'static>(
        &self,
        key: &'static str,
        mut items: Vec<T>,
        mut truncated: bool,
    ) -> Result<Value> {
        if self.cell_id.is_none() {
            let mut bytes = 0;
            let is_over = |item: &T| {
                bytes += json!(item).to_string().len() + 1;
                bytes > PAGE_BYTES
            };
            if let Some(count) = items.iter().position(is_over) {
                items.truncate(count);
                truncated = true;
            }
        }
        Ok(tokio::task::spawn_blocking(move || json!({ key: items, "truncated": truncated })).await?)
    }

    /// For work that can be dropped at any moment.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let work = self.conversation.closing.run_until_cancelled(work);
        self.cancel.run_until_cancelled(work).await.flatten().ok_or_else(Error::aborted)?
    }
}

impl Native {
    pub fn new<I, F>(name: &'static str, description: &str, run: fn(Call, I) -> F) -> Self
    where
        I: JsonSchema + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let settings = SchemaSettings::draft07()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
        let schema = settings.with_transform(RecursiveTransform(shorten)).into_generator().into_root_schema_for::<I>();
        Self {
            definition: Definition { name, description: description.into(), input_schema: schema.into() },
            run: Box::new(move |call, input| async move { run(call, parse_input(name, input)?).await }.boxed()),
        }
    }

    pub async fn run(&self, call: Call, mut input: Value) -> Result<Value> {
        // Models fill in optional arguments that they have no use for.
        let is_required = |name: &String| {
            self.definition.input_schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name))
        };
        if let Some(fields) = input.as_object_mut() {
            fields.retain(|name, value| value != "" || is_required(name));
        }
        (self.run)(call, input).await
    }
}

/// Drops what costs a model tokens and tells it nothing.
fn shorten(schema: &mut Schema) {
    for key in ["title", "format", "minimum", "default"] {
        schema.remove(key);
    }
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".into(), kind);
    }
}

pub fn reply(value: Value) -> Reply {
    let text = if let Value::String(text) = value { text } else { value.to_string() };
    Reply { items: vec![Item::Text(without_middle(text, DEFAULT_TOKENS))], is_error: false }
}

pub fn for_cells(conversation: &Weak<Conversation>) -> impl Iterator<Item = Tool> {
    ALL.iter().map(|native| Tool {
        description: native.definition.description.clone(),
        input_schema: Some(native.definition.input_schema.clone()),
        ..Tool::new(native.definition.name, Arc::new(InCell(native, conversation.clone())))
    })
}

/// Answers a cell without a visit to the host's JavaScript.
struct InCell(&'static Native, Weak<Conversation>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    cell_id: String,
    tool_call_id: Option<String>,
}

impl Callback for InCell {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        let (native, conversation, stop) = (self.0, self.1.upgrade(), CancellationToken::new());
        let cancel = stop.clone();
        let answer = async move {
            let conversation = conversation.ok_or_else(Error::aborted)?;
            let not_json =
                |error: serde_json::Error| Code::InvalidArguments.error(format!("The input is not valid: {error}"));
            let Context { cell_id, tool_call_id: id } = serde_json::from_str(&context).map_err(not_json)?;
            let input = crate::callback::parse(&input).map_err(not_json)?;
            Ok(match native.run(Call { conversation, id, cell_id: Some(cell_id), cancel }, input).await? {
                Value::String(text) => Returned::Text(text),
                value => Returned::Json(value.to_string()),
            })
        };
        tokio::spawn(answer.map(|outcome: Result<_>| done(outcome.map_err(|error| error.message))));
        Box::new(move || stop.cancel())
    }
}
