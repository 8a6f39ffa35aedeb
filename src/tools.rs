//! Reads the host's own tools, for `CellRuntime` and `Toolbox`.

use napi::bindgen_prelude::{JsObjectValue, Object};
use napi::{Env, JsValue, Unknown, ValueType};
use tack_core::cell::Tool;
use tack_core::error::Result;

use crate::callback::{register, register_method};
use crate::options::Options;
use crate::promise::OrInternal;
use crate::values::{invalid, is};

pub fn read(env: &Env, tools: Option<Object>) -> Result<Vec<Tool>> {
    let Some(tools) = tools else { return Ok(Vec::new()) };
    if tools.is_array().or_internal()? {
        return Err(invalid("tools must be an object that maps each name to its tool, not an array"));
    }
    let read_one = |key: String| {
        let value = tools.get_property_unchecked(env.create_string(&key).or_internal()?).or_internal()?;
        tool(env, &key, value).map_err(|error| invalid(format!("The tool \"{key}\" is not valid: {error}")))
    };
    Object::keys(&tools).or_internal()?.into_iter().map(read_one).collect()
}

fn tool(env: &Env, key: &str, value: Unknown) -> Result<Tool> {
    if is(value, ValueType::Function) {
        return Ok(Tool::new(key, register(env, key, value)?));
    }
    if !is(value, ValueType::Object) {
        return Err(invalid("it must be a function, or an object with a run function"));
    }
    // Unknown fields are allowed here, because a tool is often an object that the host also uses for other things.
    let mut fields = Options::of(env, Some(value))?;
    let run = register_method(env, "run", fields.required("run")?, value.to_unknown())?;
    Ok(Tool::described(key, fields.read()?, run))
}
