//! A tool that runs in Rust, for a model or for a cell. Its input's type is both its schema and its validation.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::{Definition, ReplyLimit, Toolbox, parse_input};
use crate::callback::{self, Callback, Cancel, Done, Returned};
use crate::cell::Tool;
use crate::error::{Code, Error, Result};

type Run = dyn Fn(Call, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync;

pub struct Native {
    pub definition: Definition,
    run: Box<Run>,
}

pub struct Call {
    pub toolbox: Arc<Toolbox>,
    pub conversation: Arc<Conversation>,
    /// The model's call: this one, or the `exec` that it came from.
    pub id: Option<String>,
    /// A cell gets whole values, and a model gets text within its budget.
    pub cell_id: Option<String>,
    pub cancel: CancellationToken,
    pub reply_limit: ReplyLimit,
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
                bytes > self.reply_limit.page_bytes()
            };
            if let Some(count) = items.iter().position(is_over) {
                items.truncate(count);
                truncated = true;
            }
        }
        Ok(crate::blocking::spawn_blocking(move || json!({ key: items, "truncated": truncated })).await?)
    }

    /// Asks a host that has rules about whole tools. The user may take any time.
    pub async fn permit(&self, tool: &str, child: Option<Value>) -> Result<()> {
        let Some(permit) = &self.toolbox.setup.permit else { return Ok(()) };
        let mut request = json!({ "tool": tool, "owner": *self.conversation.owner, "callId": self.id, "child": child });
        request.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let answer = async { Ok(callback::ask(&**permit, &request, Duration::MAX).await) };
        let cause = match self.unless_stopped(answer).await? {
            Ok(Value::Bool(true)) => return Ok(()),
            Ok(_) => "the user did not approve it".into(),
            Err(cause) => cause,
        };
        Err(Code::PermissionDenied.error(format!("{tool} was refused: {cause}")))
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
        // A direct call has just come through the host.
        if call.cell_id.is_some() {
            call.permit(self.definition.name, None).await?;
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
    // Some providers refuse an object without these.
    if schema.get("type").is_some_and(|kind| kind == "object") && schema.get("properties").is_none() {
        schema.insert("properties".into(), json!({}));
    }
}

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
            let input = callback::parse(&input).map_err(not_json)?;
            let reply_limit = ReplyLimit::new(None, None);
            let call = Call { toolbox: toolbox.clone(), conversation, id, cell_id: Some(cell_id), cancel, reply_limit };
            Ok(match toolbox.natives[index].run(call, input).await? {
                Value::String(text) => Returned::Text(text),
                value => Returned::Json(value.to_string()),
            })
        };
        tokio::spawn(answer.map(|outcome: Result<_>| done(outcome.map_err(|error| error.message))));
        Box::new(move || stop.cancel())
    }
}
