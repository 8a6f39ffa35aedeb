//! A tool that is implemented in Rust, for a model or a script to call. The Rust type of its input both gives its JSON
//! Schema and validates its arguments.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::call::Call;
use super::{Definition, arguments, parse_input};
use crate::error::{Code, Result};
use crate::json;
use crate::size::{self, MIB};

/// The size limit of one argument, far above any real one. It is needed because arguments are copied, and quoted in
/// errors, on the thread that all conversations share.
const MAX_ARGUMENT_BYTES: usize = 2 * MIB;
/// The arguments that carry data, with their own limits.
const LONG_ARGUMENTS: [(&str, usize); 4] =
    [("patch", usize::MAX), ("content", usize::MAX), ("stdin", usize::MAX), ("result", 8 * MIB)];

pub enum Answer {
    Value(Value),
    /// The JSON text of a long list, which would take many times as much memory as a `Value`.
    Json(String),
    /// An image for a model to see, as a `data:` URL.
    Image(String),
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

type Run = dyn Fn(Call, Value) -> BoxFuture<'static, Result<Answer>> + Send + Sync;

pub struct Native {
    pub definition: Definition,
    /// The schema of what a script gets.
    pub output_schema: Value,
    /// The schema of all that the tool takes. The definition leaves out the arguments that have no use in this workspace.
    accepted: Value,
    run: Box<Run>,
}

impl Native {
    pub fn new<I, A, F>(name: &'static str, description: &str, run: fn(Call, I) -> F) -> Self
    where
        I: JsonSchema + DeserializeOwned + Send + 'static,
        A: Into<Answer>,
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let accepted = schema_of::<I>();
        Self {
            definition: Definition { name, description: description.into(), input_schema: accepted.clone() },
            output_schema: json!({ "type": "string" }),
            accepted,
            run: Box::new(move |call, input| {
                async move { run(call, parse_input(name, input)?).await.map(A::into) }.boxed()
            }),
        }
    }

    /// Declares what a script gets, if that is not a string.
    pub fn returns<O: JsonSchema>(self) -> Self {
        let settings = SchemaSettings::draft07().for_serialize();
        let drop_comment = |schema: &mut Schema| drop(schema.remove("description"));
        let output_schema = generate::<O>(settings.with_transform(RecursiveTransform(drop_comment))).into();
        Self { output_schema, ..self }
    }

    pub async fn run(&self, call: Call, mut input: Value) -> Result<Answer> {
        arguments::tidy(&self.accepted, &mut input);
        if let Some(fields) = input.as_object_mut() {
            for (name, value) in fields {
                check_size(name, value)?;
                self.check_is_offered(name)?;
            }
        }
        // Only a script's call needs the host's permission here. A model's own call has just come through the host.
        if call.cell_id.is_some() {
            call.permit(self.definition.name, None).await?;
        }
        (self.run)(call, input).await
    }

    /// Refuses an argument that is not in the tool's schema. Parsing would not, because the input's type can have
    /// further fields that are only for the host.
    fn check_is_offered(&self, argument: &str) -> Result<()> {
        let offered = &self.definition.input_schema["properties"];
        if self.accepted["properties"].get(argument).is_some() {
            return Ok(());
        }
        let tool = self.definition.name;
        let names: Vec<_> =
            offered.as_object().into_iter().flat_map(Map::keys).map(|name| format!("`{name}`")).collect();
        let expected = if names.is_empty() {
            "there are no fields".into()
        } else {
            format!("expected one of {}", names.join(", "))
        };
        let problem =
            format!("Invalid input for {tool}: unknown field `{argument}`, {expected}. Fix it and call again.");
        Err(Code::InvalidArguments.error(problem))
    }
}

fn check_size(name: &str, value: &Value) -> Result<()> {
    let max_bytes = LONG_ARGUMENTS.iter().find(|(long, _)| *long == name).map_or(MAX_ARGUMENT_BYTES, |(_, max)| *max);
    if name.len() + json::value_bytes(value) <= max_bytes {
        return Ok(());
    }
    let name = &name[..name.floor_char_boundary(100)];
    Err(Code::InvalidArguments.error(format!("{name} is over the limit of {}.", size::in_words(max_bytes))))
}

pub fn schema_of<I: JsonSchema>() -> Value {
    let mut schema = generate::<I>(SchemaSettings::draft07());
    schema.insert("additionalProperties".into(), false.into());
    schema.into()
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    settings.with_transform(RecursiveTransform(shorten)).into_generator().into_root_schema_for::<T>()
}

/// Drops the parts of a schema that cost a model tokens and tell it nothing.
fn shorten(schema: &mut Schema) {
    for key in ["title", "format", "minimum", "default"] {
        schema.remove(key);
    }
    if schema.get("description").is_some_and(|text| text == "") {
        schema.remove("description");
    }
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".into(), kind);
    }
    // Some model providers refuse an object schema that has no `properties`.
    if schema.get("type").is_some_and(|kind| kind == "object") && schema.get("properties").is_none() {
        schema.insert("properties".into(), json!({}));
    }
}
