//! Searching text by lines, on ripgrep's crates: the same patterns and the same results for files and for artifacts.

use std::cell::RefCell;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use grep_matcher::{LineMatchKind, LineTerminator, Matcher, NoCaptures};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use parking_lot::MutexGuard;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use ts_rs::TS;

use crate::blocking::Cancellable;
use crate::budget::Budget;
use crate::checker::{Checker, RegexSource};
use crate::error::{Error, Result};
use crate::pattern::Pattern;

/// A longer line is shown only around its match.
const MAX_SHOWN_BYTES: usize = 2000;
/// A file with a longer line is searched only up to it.
const MAX_LINE_BYTES: usize = 64 << 20;
/// A line longer than this is read by only one of a conversation's search threads at a time, to bound memory.
const LONG_LINE_BYTES: usize = 2 << 20;
/// How many matches a model gets, and a search of an artifact, unless the call asks for another number.
pub const DEFAULT_RESULTS: usize = 100;
const DEFAULT_HOST_RESULTS: usize = 10_000;
/// The memory that a match or a path takes, beyond its text.
pub const RESULT_BYTES: usize = 100;

#[derive(Debug, Serialize, JsonSchema, TS)]
#[ts(rename = "SearchMatch", optional_fields)]
pub struct Match {
    /// Absent in an artifact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// From 1.
    pub line: u64,
    /// Where the line starts, in bytes.
    pub offset: u64,
    /// The line, or 2,000 bytes of it around the match.
    pub text: String,
}

/// A search stops at whichever of these two limits it reaches first.
#[derive(Clone, Copy)]
pub struct SearchLimit {
    pub results: usize,
    pub bytes: usize,
}

impl SearchLimit {
    /// For a search of files by the host, whose results have no limit in bytes.
    pub fn for_files(wanted: Option<usize>) -> Self {
        Self { results: wanted.unwrap_or(DEFAULT_HOST_RESULTS), bytes: usize::MAX }
    }

    pub fn for_an_artifact(wanted: Option<usize>) -> Self {
        Self { results: wanted.unwrap_or(DEFAULT_RESULTS), bytes: usize::MAX }
    }
}

#[derive(Debug, Default, Serialize, TS)]
#[ts(rename = "SearchResult")]
pub struct Found {
    pub matches: Vec<Match>,
    /// There are more, or a file has a line that was too long to search.
    pub truncated: bool,
    #[serde(skip)]
    pub cut_files: usize,
    /// Not searched, because the host forbade it.
    #[serde(skip)]
    pub hidden_files: usize,
    #[serde(skip)]
    bytes: usize,
}

impl Found {
    pub fn append(&mut self, mut more: Self, limit: SearchLimit) {
        self.matches.append(&mut more.matches);
        self.bytes += more.bytes;
        self.cut_files += more.cut_files;
        self.truncated |= more.truncated || self.matches.len() > limit.results || self.bytes > limit.bytes;
    }

    /// What is left of `limit` for further matches.
    pub fn room(&self, limit: SearchLimit) -> SearchLimit {
        SearchLimit { bytes: limit.bytes.saturating_sub(self.bytes), ..limit }
    }
}

/// A compiled pattern and what stops it. Each thread of a search takes a [`Self::searcher`] of its own.
pub struct Search {
    pattern: Pattern,
    budget: Arc<Budget>,
    cancel: CancellationToken,
    runtime: Handle,
}

impl Search {
    /// Compiles the pattern. Blocks.
    pub fn new(text: String, ignore_case: bool, budget: Arc<Budget>, cancel: CancellationToken) -> Result<Self> {
        let pattern = Pattern::new(RegexSource { text, ignore_case, by_lines: true }, &budget)?;
        Ok(Self { pattern, budget, cancel, runtime: Handle::current() })
    }

    pub fn searcher(&self, binary: BinaryDetection) -> LineSearcher<'_> {
        LineSearcher {
            lines: line_reader(binary),
            matcher: BoundedMatcher {
                search: self,
                regex: self.pattern.matcher.clone(),
                checker: RefCell::default(),
                failure: RefCell::default(),
            },
        }
    }
}

fn line_reader(binary: BinaryDetection) -> Searcher {
    SearcherBuilder::new().binary_detection(binary).heap_limit(Some(MAX_LINE_BYTES + LONG_LINE_BYTES)).build()
}

pub struct LineSearcher<'a> {
    lines: Searcher,
    matcher: BoundedMatcher<'a>,
}

impl LineSearcher<'_> {
    /// Adds the matches in `text` to `found`. The inner error is a failure to read this text. The outer one ends the
    /// whole search.
    pub fn search(
        &mut self,
        text: impl Read,
        path: Option<&str>,
        limit: SearchLimit,
        found: &mut Found,
    ) -> Result<io::Result<()>> {
        let search = self.matcher.search;
        let mut text = LongLines { inner: Cancellable::new(text, &search.cancel), search, line_bytes: 0, turn: None };
        let collector = Collector { found, path, matcher: &self.matcher, limit };
        let mut read = self.lines.search_reader(&self.matcher, &mut text, collector);
        if text.turn.is_some() {
            // Replace the searcher, to free the buffer that grew to hold the long line.
            self.lines = line_reader(self.lines.binary_detection().clone());
        }
        if text.line_bytes > MAX_LINE_BYTES {
            found.cut_files += 1;
            read = Ok(());
        }
        self.matcher.failure.take().map_or(Ok(read), Err)
    }
}

/// A reader that takes the conversation's `long_line` lock before it goes on in a long line, and fails in a line that
/// is too long.
struct LongLines<'a, R> {
    inner: R,
    search: &'a Search,
    line_bytes: usize,
    turn: Option<MutexGuard<'a, ()>>,
}

impl<R: Read> Read for LongLines<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line_bytes > LONG_LINE_BYTES && self.turn.is_none() && !self.search.cancel.is_cancelled() {
            self.turn = self.search.budget.long_line.try_lock_for(Duration::from_millis(50));
        }
        let count = self.inner.read(buffer)?;
        self.line_bytes = memchr::memrchr(b'\n', &buffer[..count]).map_or(self.line_bytes + count, |at| count - at - 1);
        if self.line_bytes > MAX_LINE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(count) }
    }
}

/// A matcher that gives the pattern a limited amount of text at a time, so that a cancelled search stops soon.
struct BoundedMatcher<'a> {
    search: &'a Search,
    /// This thread's clone of the pattern's matcher, which has a cache of its own.
    regex: grep_regex::RegexMatcher,
    checker: RefCell<Option<Checker>>,
    /// The searcher keeps only the text of a matcher's error, so the error itself waits here.
    failure: RefCell<Option<Error>>,
}

impl BoundedMatcher<'_> {
    fn fail(&self, error: Error) -> Error {
        self.failure.replace(Some(error.clone()));
        error
    }

    fn find_in_long_line(&self, line: &[u8]) -> Result<Option<grep_matcher::Match>> {
        let Search { pattern, budget, cancel, runtime } = self.search;
        let mut checker = self.checker.borrow_mut();
        // Put back the LF that the searcher took off. Otherwise a final CR would count as a line's end, with an empty
        // line after it.
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let with_break = [line, b"\n"].concat();
        let found =
            runtime.block_on(cancel.run_until_cancelled(pattern.find_in_checker(with_break, &mut checker, budget)));
        let found = found.unwrap_or_else(|| Err(Error::aborted())).map_err(|error| self.fail(error))?;
        Ok(found.filter(|found| found.end <= line.len()).map(|found| grep_matcher::Match::new(found.start, found.end)))
    }
}

impl Matcher for BoundedMatcher<'_> {
    type Captures = NoCaptures;
    type Error = Error;

    fn find_at(&self, line: &[u8], at: usize) -> Result<Option<grep_matcher::Match>> {
        if line.len() - at <= self.search.pattern.max_text_bytes() {
            return Ok(self.regex.find_at(line, at).ok().flatten());
        }
        Ok(self.find_in_long_line(&line[at..])?.map(|found| found.offset(at)))
    }

    fn find_candidate_line(&self, lines: &[u8]) -> Result<Option<LineMatchKind>> {
        let max_bytes = self.search.pattern.max_text_bytes();
        let mut start = 0;
        while start < lines.len() {
            if self.search.cancel.is_cancelled() {
                return Err(self.fail(Error::aborted()));
            }
            let rest = &lines[start..];
            let whole_lines = match rest.get(..max_bytes) {
                Some(part) => memchr::memrchr(b'\n', part).map(|at| at + 1),
                None => Some(rest.len()),
            };
            // This line is too long to match here. Report it as a candidate, so that the searcher calls `find_at` on it
            // alone.
            let Some(length) = whole_lines else { return Ok(Some(LineMatchKind::Candidate(start))) };
            // An empty match after the last line break belongs to the next line.
            match self.regex.find_candidate_line(&rest[..length]) {
                Ok(Some(LineMatchKind::Confirmed(at))) if at < length || length == rest.len() => {
                    return Ok(Some(LineMatchKind::Confirmed(start + at)));
                }
                Ok(Some(LineMatchKind::Candidate(at))) => return Ok(Some(LineMatchKind::Candidate(start + at))),
                _ => start += length,
            }
        }
        Ok(None)
    }

    fn new_captures(&self) -> Result<NoCaptures> {
        Ok(NoCaptures::new())
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        self.regex.line_terminator()
    }

    fn non_matching_bytes(&self) -> Option<&grep_matcher::ByteSet> {
        self.regex.non_matching_bytes()
    }
}

struct Collector<'a> {
    found: &'a mut Found,
    path: Option<&'a str>,
    matcher: &'a BoundedMatcher<'a>,
    limit: SearchLimit,
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, matched: &SinkMatch) -> io::Result<bool> {
        if self.found.matches.len() >= self.limit.results || self.found.bytes > self.limit.bytes {
            self.found.truncated = true;
            return Ok(false);
        }
        let mut line = matched.bytes();
        if line.len() > MAX_SHOWN_BYTES {
            let at = self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
            line = &line[at.saturating_sub(MAX_SHOWN_BYTES / 2)..];
            line = &line[..line.len().min(MAX_SHOWN_BYTES)];
        }
        let text = String::from_utf8_lossy(line);
        let text = text.trim_end_matches(['\r', '\n']);
        self.found.bytes += RESULT_BYTES + self.path.map_or(0, str::len) + crate::json::string_bytes(text);
        self.found.matches.push(Match {
            path: self.path.map(str::to_owned),
            line: matched.line_number().unwrap_or(0),
            offset: matched.absolute_byte_offset(),
            text: text.into(),
        });
        Ok(true)
    }
}
