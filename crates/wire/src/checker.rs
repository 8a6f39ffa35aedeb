//! What the host and a checker say to each other.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use serde::{Deserialize, Serialize};

/// The worker's first argument, in place of an engine's name.
pub const MODE: &str = "checker";
const MAX_COMPILED_BYTES: usize = 16 << 20;

/// One check. The text to work on trails the message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub check: Check,
    pub cpu_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Check {
    /// Compiles a JSON Schema, for the instances that follow.
    Schema,
    Instance,
    Find(RegexSource),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Verdict {
    Valid,
    Invalid(String),
    /// The byte range of the first match, if there is one.
    Found(Option<std::ops::Range<usize>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegexSource {
    pub text: String,
    pub ignore_case: bool,
    /// A match stays within one line, and `^` and `$` are that line's ends.
    pub by_lines: bool,
}

impl RegexSource {
    pub fn compile(&self) -> Result<RegexMatcher, grep_regex::Error> {
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(self.ignore_case)
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_COMPILED_BYTES / 2);
        if self.by_lines {
            builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        }
        builder.build(&self.text)
    }
}
