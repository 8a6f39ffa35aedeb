//! Helpers for JSON: estimating its size without building it, and reading options that have a short form.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The memory that a JSON value or key is assumed to take once it is parsed, however short its text.
pub const PARSED_VALUE_BYTES: usize = 100;

/// The size of a character inside a JSON string.
pub fn character_bytes(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
}

/// The size of `text` as a JSON string, with its quotes.
pub fn string_bytes(text: &str) -> usize {
    2 + text.chars().map(character_bytes).sum::<usize>()
}

/// About the size of `value` as JSON, without escapes. The parser's limit on nesting bounds the recursion.
pub fn value_bytes(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(value_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + value_bytes(value)).sum(),
        _ => 0,
    }
}

/// About how many values and keys `json` has.
pub fn count_values(json: &str) -> usize {
    let mut count = 1;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b',' | b':' | b'[' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// Reads an option that is either an object or, as a short form, a string. An untagged enum could do that too, but its
/// error would not say what is wrong.
pub fn text_or_object<'de, D: Deserializer<'de>, T: DeserializeOwned + From<String>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    match Value::deserialize(from)? {
        Value::String(text) => Ok(Some(text.into())),
        other => Option::deserialize(other).map_err(D::Error::custom),
    }
}
