//! Reads JavaScript values into the core's types, through serde. Nothing is coerced, and an error names the value.

use std::fmt::Display;

use heck::ToLowerCamelCase;
use napi::bindgen_prelude::FromNapiValue;
use napi::{Env, Unknown, ValueType};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::Value;
use tack_core::error::{Code, Error, Result};

use crate::bridge::Bridge;
use crate::promise::OrInternal;

pub fn invalid(message: impl Into<String>) -> Error {
    Code::InvalidArguments.error(message)
}

/// Reads a positional argument as plain data.
pub fn read<T: DeserializeOwned>(env: &Env, name: &str, value: Unknown) -> Result<T> {
    T::deserialize(Named { env: *env, name: name.into(), value }).map_err(|mistake| mistake.about(name))
}

/// Reads a value that is not data, such as an instance of one of our classes.
pub fn cast<T: FromNapiValue>(name: &str, value: Unknown) -> Result<T> {
    T::from_unknown(value).map_err(|_| wrong_type(name, kind(value)))
}

/// Like [`cast`], but checks the type first, because napi would cast any value to an object or a function.
pub fn cast_checked<T: FromNapiValue>(name: &str, value: Unknown, expected: ValueType) -> Result<T> {
    if is(value, expected) { cast(name, value) } else { Err(wrong_type(name, kind(value))) }
}

pub fn is(value: Unknown, expected: ValueType) -> bool {
    value.get_type().is_ok_and(|actual| actual == expected)
}

pub fn is_missing(value: Unknown) -> bool {
    matches!(value.get_type(), Ok(ValueType::Undefined | ValueType::Null))
}

pub fn wrong_type(name: &str, kind: impl Display) -> Error {
    Error { mistyped_field: Some(name.into()), ..invalid(format!("{name} has the wrong type: it is {kind}")) }
}

pub fn kind(value: Unknown) -> String {
    match value.get_type() {
        Ok(ValueType::Object) => "an object".into(),
        Ok(ValueType::Undefined) => "missing".into(),
        Ok(ValueType::Null) => "null".into(),
        Ok(other) => format!("a {}", other.to_string().to_lowercase()),
        Err(_) => "unreadable".into(),
    }
}

/// An error in reading a value. serde makes some itself, without knowing the value's name, which `about` adds later.
#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error(transparent)]
    Named(#[from] Error),
    #[error("{0}")]
    Unnamed(String),
}

impl Mistake {
    pub fn about(self, name: &str) -> Error {
        match self {
            Self::Named(error) => error,
            Self::Unnamed(problem) => invalid(format!("{name} is not valid: {problem}")),
        }
    }
}

impl de::Error for Mistake {
    fn custom<T: Display>(problem: T) -> Self {
        Self::Unnamed(problem.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        wrong_type(&field.to_lower_camel_case(), "missing").into()
    }
}

/// A value, with the name of the argument or option that holds it.
pub struct Named<'env> {
    pub env: Env,
    pub name: String,
    pub value: Unknown<'env>,
}

impl Named<'_> {
    /// Reads a count, size or time, which must not be negative. `Infinity` becomes `u64::MAX`.
    fn amount(&self) -> Result<u64> {
        match cast::<f64>(&self.name, self.value)? {
            number if number >= 0.0 => Ok(number as u64),
            number => Err(invalid(format!("{} must be 0 or more, not {number}", self.name))),
        }
    }

    fn json_text(&self) -> Result<String> {
        let bridge = Bridge::of(&self.env).or_internal()?;
        let text = bridge.call::<_, Option<String>>(&self.env, "stringify", (self.value,));
        Ok(text.map_err(|error| self.not_json(&error.reason))?.unwrap_or("null".into()))
    }

    /// Lists and nested objects are read as `JSON.stringify` sees them.
    fn through_json<T>(
        self,
        read: impl FnOnce(serde_path_to_error::Deserializer<Value>) -> serde_json::Result<T>,
    ) -> Result<T, Mistake> {
        let value = tack_core::callback::parse(&self.json_text()?).map_err(|error| self.not_json(&error))?;
        let mut track = serde_path_to_error::Track::new();
        read(serde_path_to_error::Deserializer::new(value, &mut track))
            .map_err(|error| Mistake::Unnamed(serde_path_to_error::Error::new(track.path(), error).to_string()))
    }

    fn not_json(&self, cause: &dyn Display) -> Error {
        invalid(format!("{} is not JSON: {cause}", self.name))
    }
}

impl<'de> Deserializer<'de> for Named<'_> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.through_json(|json| json.deserialize_any(visitor))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if is_missing(self.value) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_bool(cast(&self.name, self.value)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_string(cast(&self.name, self.value)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_f64(cast(&self.name, self.value)?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_i64(cast(&self.name, self.value)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_u64(self.amount()?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_u16(self.amount()?.try_into().unwrap_or(u16::MAX))
    }

    /// Reads a value as its JSON text, because the only newtype among the options is `JsonText`.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_newtype_struct(self.json_text()?.into_deserializer())
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, choices: &[&str], visitor: V) -> Result<V::Value, Mistake> {
        let chosen: String = cast(&self.name, self.value)?;
        if !choices.contains(&chosen.as_str()) {
            return Err(invalid(format!("{} must be one of {}, not {chosen:?}", self.name, choices.join(", "))).into());
        }
        visitor.visit_enum(chosen.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u32 f32 char str bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}
