//! Reads an options object strictly. Reading an option claims it,
//! and one that nothing has claimed by the end is refused by name.

use std::sync::Arc;

use heck::ToLowerCamelCase;
use napi::bindgen_prelude::{JsObjectValue, Object};
use napi::{Env, Unknown, ValueType};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};
use tack_core::callback::Callback;
use tack_core::error::Result;

use crate::callback::register;
use crate::promise::OrInternal;
use crate::values::{self, Mistake, Named, cast, cast_checked, invalid, is, is_missing, kind, wrong_type};

pub struct Options<'env> {
    pub env: Env,
    object: Object<'env>,
    claimed: Vec<String>,
    /// An option whose value comes from elsewhere, such as a positional argument.
    replaced: Option<(&'static str, Unknown<'env>)>,
}

impl<'env> Options<'env> {
    /// Wraps an options object. Leaving the object out is the same as passing `{}`.
    pub fn of(env: &Env, value: Option<Unknown<'env>>) -> Result<Self> {
        let object = match value {
            Some(value) if is(value, ValueType::Object) => cast("options", value)?,
            Some(value) => return Err(invalid(format!("The options must be an object, not {}", kind(value)))),
            None => Object::new(env).or_internal()?,
        };
        Ok(Self { env: *env, object, claimed: Vec::new(), replaced: None })
    }

    /// Reads one of the core's types from the options, whose names are those of its fields in camelCase.
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        T::deserialize(self).map_err(|mistake| mistake.about("An option"))
    }

    /// Reads the last of the options, and refuses those that nothing has claimed.
    pub fn read_last<T: DeserializeOwned>(mut self) -> Result<T> {
        let last = self.read();
        // A misspelled option explains a missing one, so it is reported first.
        self.finish().and(last)
    }

    pub fn finish(self) -> Result<()> {
        let given = Object::keys(&self.object).or_internal()?;
        let Some(unknown) = given.iter().find(|name| !self.claimed.contains(name)) else { return Ok(()) };
        Err(invalid(format!("Unknown option \"{unknown}\". The options are: {}", self.claimed.join(", "))))
    }

    /// Claims an option and returns its JavaScript value unconverted, as for a function or a signal.
    pub fn value(&mut self, name: &str) -> Result<Option<Unknown<'env>>> {
        if let Some((_, value)) = self.replaced.filter(|(replaced, _)| *replaced == name) {
            return Ok(Some(value));
        }
        self.allow(&[name]);
        let value = self.object.get_named_property_unchecked(name).map_err(|_| wrong_type(name, "unreadable"))?;
        Ok(Some(value).filter(|value| !is_missing(*value)))
    }

    pub fn required(&mut self, name: &str) -> Result<Unknown<'env>> {
        self.value(name)?.ok_or_else(|| wrong_type(name, "missing"))
    }

    /// Claims one option and converts it to plain data.
    pub fn get<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.value(name)?.map(|value| values::read(&self.env, name, value)).transpose()
    }

    pub fn get_required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| wrong_type(name, "missing"))
    }

    pub fn object(&mut self, name: &str) -> Result<Option<Object<'env>>> {
        self.value(name)?.map(|value| cast_checked(name, value, ValueType::Object)).transpose()
    }

    pub fn callback(&mut self, name: &str) -> Result<Option<Arc<dyn Callback>>> {
        self.value(name)?.map(|function| register(&self.env, name, function)).transpose()
    }

    /// Claims options without reading them.
    pub fn allow(&mut self, names: &[&str]) {
        for name in names {
            if !self.claimed.iter().any(|claimed| claimed == name) {
                self.claimed.push((*name).into());
            }
        }
    }

    /// Makes later reads of the option `name` return `value`, whatever the object holds.
    pub fn replace(&mut self, name: &'static str, value: Unknown<'env>) {
        self.replaced = Some((name, value));
    }
}

impl<'de> Deserializer<'de> for &mut Options<'_> {
    type Error = Mistake;

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value, Mistake> {
        let mut given = Vec::new();
        for field in fields {
            let name = field.to_lower_camel_case();
            given.extend(self.value(&name)?.map(|value| (*field, Named { env: self.env, name, value })));
        }
        visitor.visit_map(Fields { given: given.into_iter().peekable() })
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Mistake> {
        Err(de::Error::custom("options are read into a struct"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// The fields of a struct that the caller has given, each with its name in Rust.
struct Fields<'a, 'env> {
    given: std::iter::Peekable<std::vec::IntoIter<(&'a str, Named<'env>)>>,
}

impl<'de> MapAccess<'de> for Fields<'_, '_> {
    type Error = Mistake;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Mistake> {
        self.given.peek().map(|(field, _)| seed.deserialize(field.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Mistake> {
        let (_, option) = self.given.next().expect("serde asks for a value only after its key");
        let name = option.name.clone();
        seed.deserialize(option).map_err(|mistake| mistake.about(&name).into())
    }
}
