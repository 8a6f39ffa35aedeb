//! Searching text by lines, on ripgrep's crates: the same patterns and the same results for files and for artifacts.

use std::io;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, Sink, SinkMatch};
use serde::Serialize;

use crate::error::{Code, Result};

/// A longer line is shown only around its match.
const MAX_LINE_BYTES: usize = 2000;

#[derive(Debug, Serialize)]
pub struct Match {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub line: u64,
    /// Where the line starts, in bytes.
    pub offset: u64,
    pub text: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Found {
    pub matches: Vec<Match>,
    /// There are more.
    pub truncated: bool,
    /// Not searched, because the host forbade it.
    #[serde(skip)]
    pub hidden_files: usize,
}

pub fn matcher(pattern: &str, ignore_case: bool) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(ignore_case).multi_line(true).crlf(true).line_terminator(Some(b'\n')).size_limit(16 << 20);
    builder.build(pattern).map_err(|error| Code::InvalidArguments.error(format!("The pattern is not valid: {error}")))
}

impl Found {
    /// Adds matches until there are `max_matches`.
    pub fn sink<'a>(
        &'a mut self,
        path: Option<&'a str>,
        matcher: &'a RegexMatcher,
        max_matches: usize,
    ) -> impl Sink<Error = io::Error> + 'a {
        Collector { found: self, path, matcher, max_matches }
    }
}

struct Collector<'a> {
    found: &'a mut Found,
    path: Option<&'a str>,
    matcher: &'a RegexMatcher,
    max_matches: usize,
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, matched: &SinkMatch) -> io::Result<bool> {
        if self.found.matches.len() >= self.max_matches {
            self.found.truncated = true;
            return Ok(false);
        }
        let mut line = matched.bytes();
        if line.len() > MAX_LINE_BYTES {
            let at = self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
            line = &line[at.saturating_sub(MAX_LINE_BYTES / 2)..];
            line = &line[..line.len().min(MAX_LINE_BYTES)];
        }
        self.found.matches.push(Match {
            path: self.path.map(str::to_owned),
            line: matched.line_number().unwrap_or(0),
            offset: matched.absolute_byte_offset(),
            text: String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']).into(),
        });
        Ok(true)
    }
}
