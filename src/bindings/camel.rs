//! Hands JavaScript a result that the core has already shaped for a model, with its keys in camelCase.

use napi::bindgen_prelude::ToNapiValue;
use napi::sys::{napi_env, napi_value};
use serde::Serialize;
use serde_json::Value;

/// Only for results whose keys are all ours: it would rename those of a user's data too.
pub struct Camel(Value);

pub fn camel(result: impl Serialize) -> Camel {
    Camel(renamed(serde_json::to_value(result).unwrap_or_default()))
}

impl Camel {
    pub fn to_json(&self) -> String {
        self.0.to_string()
    }
}

impl ToNapiValue for Camel {
    unsafe fn to_napi_value(env: napi_env, value: Self) -> napi::Result<napi_value> {
        // SAFETY: the caller's guarantees about `env` are passed on unchanged.
        unsafe { Value::to_napi_value(env, value.0) }
    }
}

fn renamed(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, field)| (heck::ToLowerCamelCase::to_lower_camel_case(&*key), renamed(field)))
            .collect(),
        Value::Array(items) => items.into_iter().map(renamed).collect(),
        other => other,
    }
}
