//! Reads arguments strictly: nothing is coerced, and a wrong or unknown option is named.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use napi::bindgen_prelude::{FromNapiValue, JsObjectValue, Object};
use napi::{Env, JsValue, Unknown, ValueType};
use serde::de::DeserializeOwned;
use serde_json::Value;
use struct_field_names_as_array::FieldNamesAsSlice;
use strum::VariantNames;
use tack_core::error::{Code, Error, Result};

use crate::bridge::Bridge;
use crate::promise::OrInternal;

pub fn invalid(message: impl Into<String>) -> Error {
    Code::InvalidArguments.error(message)
}

/// Reads an options object. Leaving it out is the same as passing `{}`.
pub fn read<T: FromNapiValue + FieldNamesAsSlice>(env: &Env, value: Option<Unknown>) -> Result<T> {
    let mut group = Group::of(env, value)?;
    let options = group.read();
    group.finish().and(options)
}

/// One options object that holds the fields of several types.
pub struct Group<'env> {
    env: Env,
    object: Object<'env>,
    given: Vec<String>,
    known: Vec<&'static str>,
}

impl<'env> Group<'env> {
    pub fn of(env: &Env, value: Option<Unknown<'env>>) -> Result<Self> {
        let object = match value {
            Some(value) if value.get_type().or_internal()? == ValueType::Object => {
                Object::from_unknown(value).or_internal()?
            }
            Some(value) => return Err(invalid(format!("The options must be an object, not {}", kind(&value)))),
            None => Object::new(env).or_internal()?,
        };
        Ok(Self { env: *env, object, given: Object::keys(&object).or_internal()?, known: Vec::new() })
    }

    pub fn read<T: FromNapiValue + FieldNamesAsSlice>(&mut self) -> Result<T> {
        self.known.extend(T::FIELD_NAMES_AS_SLICE);
        fields(&self.env, self.object)
    }

    /// Reads the options that no type has claimed as plain data.
    pub fn rest<T: DeserializeOwned>(self, env: &Env) -> Result<T> {
        let mut rest = Object::new(env).or_internal()?;
        for key in self.given.iter().filter(|key| !self.known.contains(&key.as_str())) {
            rest.set(key, self.object.get_named_property_unchecked::<Unknown>(key).or_internal()?).or_internal()?;
        }
        data(env, "An option", rest.to_unknown())
    }

    /// Refuses the options that no type has claimed.
    pub fn finish(self) -> Result<()> {
        match self.given.iter().find(|key| !self.known.contains(&key.as_str())) {
            Some(unknown) => {
                Err(invalid(format!("Unknown option \"{unknown}\". The options are: {}", self.known.join(", "))))
            }
            None => Ok(()),
        }
    }
}

/// Reads the fields that `T` knows and ignores the rest.
pub fn fields<T: FromNapiValue>(env: &Env, object: Object) -> Result<T> {
    T::from_unknown(object.to_unknown()).map_err(|error| {
        // napi's message speaks of Rust types. It stops at the first wrong field, so a second, watched reading finds that.
        let find_wrong_field = || -> napi::Result<Error> {
            let read =
                env.create_function_from_closure::<(), _, _>("read", |call| Ok(call.first_arg::<T>().is_ok()))?;
            let field: String = Bridge::of(env)?.call(env, "lastKeyRead", (object, read))?;
            Ok(wrong_type(&field, &object.get_named_property_unchecked(&field)?))
        };
        find_wrong_field().unwrap_or_else(|_| invalid(error.reason.clone()))
    })
}

pub fn argument<T: FromNapiValue>(name: &str, value: Unknown) -> Result<T> {
    T::from_unknown(value).map_err(|_| wrong_type(name, &value))
}

/// The folder for what is kept on disk.
pub fn state_dir(env: &Env, given: Option<String>) -> Result<PathBuf> {
    let variable =
        |name| process_env(env).ok()?.get::<String>(name).ok()?.filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = || Some(variable("HOME").or_else(std::env::home_dir)?.join(".local/state"));
    let folder =
        given.map(PathBuf::from).or_else(|| Some(variable("XDG_STATE_HOME").or_else(home)?.join("agent-tack")));
    Ok(std::path::absolute(folder.ok_or_else(|| invalid("There is no home folder, so stateDir is needed"))?)?)
}

/// napi takes any value for an object or a function.
pub fn expect_type<'env, T: JsValue<'env>>(name: &str, value: T, expected: ValueType) -> Result<T> {
    let unknown = value.to_unknown();
    if unknown.get_type().or_internal()? == expected { Ok(value) } else { Err(wrong_type(name, &unknown)) }
}

/// A count, size or time. `Infinity` means as much as there can be.
pub fn amount(name: &str, value: Option<f64>) -> Result<Option<u64>> {
    match value {
        Some(number) if number.is_nan() || number < 0.0 => {
            Err(invalid(format!("{name} must be 0 or more, not {number}")))
        }
        other => Ok(other.map(|number| number as u64)),
    }
}

/// One of the names of an enum.
pub fn choice<T: FromStr + VariantNames>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| invalid(format!("{name} must be one of {}, not {value:?}", T::VARIANTS.join(", "))))
}

/// Reads plain data into a type of the core.
pub fn data<T: DeserializeOwned>(env: &Env, name: &str, value: Unknown) -> Result<T> {
    serde_path_to_error::deserialize(json(env, name, value)?)
        .map_err(|error| invalid(format!("{name} is not valid: {error}")))
}

/// Reads a value as `JSON.stringify` sees it.
pub fn json(env: &Env, name: &str, value: Unknown) -> Result<Value> {
    tack_core::callback::parse(&json_text(env, name, value)?)
        .map_err(|error| invalid(format!("{name} is not JSON: {error}")))
}

pub fn json_text(env: &Env, name: &str, value: Unknown) -> Result<String> {
    let text = Bridge::of(env).or_internal()?.call::<_, Option<String>>(env, "stringify", (value,));
    Ok(text.map_err(|error| invalid(format!("{name} is not JSON: {}", error.reason)))?.unwrap_or("null".into()))
}

/// `process.env` as it is now, as `NAME=value` entries that each end in a NUL.
pub fn host_env(env: &Env) -> Result<Arc<[u8]>> {
    Ok(match Bridge::of(env).or_internal()?.call::<_, Option<String>>(env, "environment", (0,)).or_internal()? {
        Some(entries) => entries.into_bytes().into(),
        None => {
            let mut entries = Vec::with_capacity(4096);
            for (name, value) in std::env::vars_os() {
                [name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"]
                    .iter()
                    .for_each(|part| entries.extend(*part));
            }
            entries.into()
        }
    })
}

/// Rust's own view of the environment misses changes made under Bun and in Workers.
pub fn process_env(env: &Env) -> napi::Result<Object<'_>> {
    env.get_global()?.get_named_property_unchecked::<Object>("process")?.get_named_property_unchecked("env")
}

fn wrong_type(name: &str, value: &Unknown) -> Error {
    Error { mistyped_field: Some(name.into()), ..invalid(format!("{name} has the wrong type: it is {}", kind(value))) }
}

fn kind(value: &Unknown) -> String {
    match value.get_type() {
        Ok(ValueType::Object) => "an object".into(),
        Ok(ValueType::Undefined) => "missing".into(),
        Ok(ValueType::Null) => "null".into(),
        Ok(other) => format!("a {}", other.to_string().to_lowercase()),
        Err(_) => "unreadable".into(),
    }
}
