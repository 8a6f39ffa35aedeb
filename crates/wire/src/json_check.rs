//! Refuses JSON that `serde_json` could not read back faithfully, so that any tool may parse its input.

use memchr::memchr2;

const MAX_DEPTH: usize = 127;
/// `serde_json` gives objects with these keys a meaning of their own.
const RESERVED_KEYS: [&[u8]; 2] = [b"$serde_json::private::RawValue", b"$serde_json::private::Number"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("failed to serialize JavaScript value: reserved JSON object key")]
    ReservedKey,
    #[error("failed to serialize JavaScript value: recursion limit exceeded (at most {MAX_DEPTH} levels)")]
    TooDeep,
}

/// Checks `json`, which must come from `JSON.stringify`, so that it has no spaces and no needless escapes.
pub fn check(json: &str) -> Result<(), Refusal> {
    let mut rest = json.as_bytes();
    let mut depth = 0_usize;
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return Err(Refusal::TooDeep),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => {
                let content;
                (content, rest) = split_string(rest);
                if rest.first() == Some(&b':') && RESERVED_KEYS.contains(&content) {
                    return Err(Refusal::ReservedKey);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Splits what follows an opening quote into the string's content and what follows its closing quote.
fn split_string(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut at = 0;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        at += found;
        if bytes[at] == b'"' {
            return (&bytes[..at], &bytes[at + 1..]);
        }
        at += 2;
    }
    (bytes, &[])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn has_reserved_key(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_reserved_key),
            Value::Object(fields) => {
                fields.iter().any(|(key, value)| RESERVED_KEYS.contains(&key.as_bytes()) || has_reserved_key(value))
            }
            _ => false,
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let pieces = vec!["\"", "\\", ":", "[", "}", "é", "$serde_json::private::Number"];
        let text = prop::collection::vec(prop::sample::select(pieces), 0..3).prop_map(|parts| parts.concat());
        text.clone().prop_map(Value::from).prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text.clone(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_real_reserved_keys_are_refused(value in values()) {
            prop_assert_eq!(check(&value.to_string()).is_err(), has_reserved_key(&value));
        }

        #[test]
        fn depth_is_refused_exactly_where_serde_json_gives_up(value in values(), wraps in 120..130) {
            prop_assume!(!has_reserved_key(&value));
            let json = (0..wraps).fold(value, |inner, _| json!([inner])).to_string();
            prop_assert_eq!(check(&json).is_ok(), serde_json::from_str::<Value>(&json).is_ok());
        }
    }
}
