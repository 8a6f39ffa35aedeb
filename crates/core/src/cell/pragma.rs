//! The optional first line of a script: `// @exec: {"yield_time_ms": 30000, "max_output_tokens": 500}`.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::fence;

const PREFIX: &str = "// @exec:";
const LANGUAGES: [&str; 9] = ["", "js", "javascript", "mjs", "cjs", "node", "ts", "typescript", "mts"];
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Debug, Default, PartialEq)]
pub struct Pragma {
    pub yield_time_ms: Option<u64>,
    pub max_output_tokens: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("The source is blank. Pass JavaScript to run.")]
    Blank,
    #[error("The source is in a Markdown code fence. Pass only the JavaScript.")]
    Fenced,
    #[error("The source is {0}. Pass JavaScript or TypeScript, and run anything else as a command.")]
    OtherLanguage(String),
    #[error("The {PREFIX} pragma must hold a JSON object: {0}")]
    Json(#[from] serde_json::Error),
    #[error("The {PREFIX} pragma takes only yield_time_ms and max_output_tokens, not {0:?}.")]
    UnknownKey(String),
    #[error("In the {PREFIX} pragma, {0} must be an integer from 0 to {MAX_SAFE_INTEGER}.")]
    BadValue(String),
    #[error("The {PREFIX} pragma must be followed by JavaScript on the next line.")]
    NoCode,
}

/// Splits a script into its pragma and its code. The code keeps the pragma's line break, so that line numbers in errors
/// match what the model wrote.
pub fn split(source: &str) -> Result<(Pragma, &str), SourceError> {
    if source.trim_start().starts_with("```") {
        return Err(SourceError::Fenced);
    }
    let (line, code) = source.split_at(source.find('\n').unwrap_or(source.len()));
    let Some(json) = line.trim_start().strip_prefix(PREFIX) else {
        return if source.trim().is_empty() { Err(SourceError::Blank) } else { Ok((Pragma::default(), source)) };
    };
    let mut pragma = Pragma::default();
    for (key, value) in serde_json::from_str::<Map<String, Value>>(json)? {
        let field = match key.as_str() {
            "yield_time_ms" => &mut pragma.yield_time_ms,
            "max_output_tokens" => &mut pragma.max_output_tokens,
            _ => return Err(SourceError::UnknownKey(key)),
        };
        *field = Some(
            value
                .as_f64()
                .filter(|number| number.fract() == 0.0 && *number >= 0.0)
                .map(|number| number as u64)
                .filter(|number| *number <= MAX_SAFE_INTEGER)
                .ok_or(SourceError::BadValue(key))?,
        );
    }
    if code.trim().is_empty() { Err(SourceError::NoCode) } else { Ok((pragma, code)) }
}

/// Like [`split`], for a script that may be in a Markdown fence, with its pragma before the fence or inside it.
pub fn split_as_written(source: &str) -> Result<(Pragma, Cow<'_, str>), SourceError> {
    let text = unfenced(source)?;
    let (pragma, code) = split(if text.trim_start().starts_with(PREFIX) { text.trim_start() } else { text })?;
    let code = unfenced(code)?;
    let lines_before = source[..code.as_ptr().addr() - source.as_ptr().addr()].matches('\n').count();
    Ok((pragma, if lines_before == 0 { code.into() } else { ("\n".repeat(lines_before) + code).into() }))
}

fn unfenced(text: &str) -> Result<&str, SourceError> {
    match fence::split(text) {
        None => Ok(text),
        Some((language, code)) if LANGUAGES.contains(&language.to_lowercase().as_str()) => Ok(code),
        Some((language, _)) => Err(SourceError::OtherLanguage(language.chars().take(20).collect())),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_pragma_reads_back_and_keeps_the_line_numbers(ms in 0..=MAX_SAFE_INTEGER, end in "\r?\n", code in "[a-z]\\PC*") {
            let source = format!("// @exec: {{\"yield_time_ms\": {ms}}}{end}{code}");
            let (pragma, rest) = split(&source).unwrap();
            prop_assert_eq!(pragma, Pragma { yield_time_ms: Some(ms), max_output_tokens: None });
            prop_assert_eq!(rest, format!("\n{code}"));
        }

        #[test]
        fn only_the_first_line_can_be_a_pragma(first in "[a-z]\\PC*", rest in "\\PC*") {
            let source = format!("{first}\n// @exec: {rest}");
            prop_assert_eq!(split(&source).unwrap(), (Pragma::default(), source.as_str()));
        }
    }
}
