//! A tool that runs in Rust, for a model or for a cell. Its input's type is both its schema and its validation.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::Call;
use super::{Definition, parse_input};
use crate::error::Result;

type Run = dyn Fn(Call, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync;

pub struct Native {
    pub definition: Definition,
    run: Box<Run>,
}

impl Native {
    pub fn new<I, F>(name: &'static str, description: &str, run: fn(Call, I) -> F) -> Self
    where
        I: JsonSchema + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        Self {
            definition: Definition { name, description: description.into(), input_schema: schema_of::<I>() },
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

pub fn schema_of<I: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.with_transform(RecursiveTransform(shorten)).into_generator().into_root_schema_for::<I>().into()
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
