//! Reads `process.env` as it is now. Rust's own view of the environment misses changes made under Bun and in Workers.

use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{JsObjectValue, Object};
use tack_core::cell::LOCALE_VARIABLES;
use tack_core::error::Result;
use tack_core::exec::Variable;

use crate::bridge::Bridge;
use crate::promise::OrInternal;

/// All variables, as `NAME=value` entries that each end in a NUL.
pub fn all(env: &Env) -> Result<Arc<[u8]>> {
    let copied = Bridge::of(env).and_then(|bridge| bridge.call::<_, Option<String>>(env, "environment", (0,)));
    if let Some(entries) = copied.or_internal()? {
        return Ok(entries.into_bytes().into());
    }
    let mut entries = Vec::with_capacity(4096);
    for (name, value) in std::env::vars_os() {
        for part in [name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"] {
            entries.extend(part);
        }
    }
    Ok(entries.into())
}

/// Returns the locale variables, which are the ones that a cell's worker is started with.
pub fn locale(env: &Env) -> Result<Vec<Variable>> {
    let variables = object(env).or_internal()?;
    let read = |name: &&str| Some((name.to_string(), variables.get::<String>(name).ok()??));
    Ok(LOCALE_VARIABLES.iter().filter_map(read).collect())
}

pub fn object(env: &Env) -> napi::Result<Object<'_>> {
    env.get_global()?.get_named_property_unchecked::<Object>("process")?.get_named_property_unchecked("env")
}
