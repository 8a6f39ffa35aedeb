//! The tools that a model sees, each defined once: its description, its input, and the text of its reply.

pub mod agents;
pub mod cell;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cell::Item;
use crate::error::{Code, Error, Result};

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub name: &'static str,
    pub description: String,
    pub input_schema: Value,
}

pub struct Reply {
    pub items: Vec<Item>,
    pub is_error: bool,
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self { items: vec![Item::Text(error.message)], is_error: true }
    }
}

fn parse_input<T: DeserializeOwned>(tool: &str, input: Value) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        Code::InvalidArguments.error(format!("Invalid input for {tool}: {error}. Fix it and call again."))
    })
}
