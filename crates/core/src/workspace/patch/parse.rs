//! The patch grammar. Every error names its line.

use std::borrow::Cow;
use std::ops::Range;

use super::replace::Replacement;
use super::unified;
use crate::error::{Code, Error, Result};
use crate::fence;

pub const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const ENVIRONMENT: &str = "*** Environment ID:";
pub const ADD: &str = "*** Add File:";
pub const DELETE: &str = "*** Delete File:";
pub const UPDATE: &str = "*** Update File:";
pub const MOVE: &str = "*** Move to:";
const END_OF_FILE: &str = "*** End of File";
const NO_LAST_BREAK: &str = "\\ No newline";

const MAX_OUTER_ANCHORS: usize = 8;
const MAX_LINES: usize = 2_000_000;
/// Files are limited because each one is held open while the patch is written.
const MAX_FILES: usize = 10_000;

#[derive(Debug)]
pub struct Patch<'a> {
    pub environment_id: Option<&'a str>,
    pub files: Vec<FilePatch<'a>>,
}

#[derive(Debug)]
pub struct FilePatch<'a> {
    pub path: &'a str,
    pub action: Action<'a>,
}

#[derive(Debug)]
pub enum Action<'a> {
    Add(String),
    /// Adds the file, or replaces all its text.
    Write(&'a str),
    Replace(Replacement<'a>),
    Delete,
    Update {
        move_to: Option<&'a str>,
        chunks: Vec<Chunk<'a>>,
    },
}

#[derive(Debug, Default)]
pub struct Chunk<'a> {
    /// The number of the patch's line at which the chunk starts.
    pub number: usize,
    pub anchor: Option<&'a str>,
    /// The anchors of the `@@` lines above the last one, outermost first.
    pub outer_anchors: Vec<&'a str>,
    /// The line of the file at which a unified diff says that the chunk starts, counted from 0.
    pub stated_start: Option<usize>,
    /// Whether the chunk's last new line has no line break.
    pub lacks_last_break: bool,
    pub lines: Vec<Step<'a>>,
    pub at_end: bool,
    /// How many of the chunk's last lines were empty in the patch, without even a prefix.
    pub blanks_at_end: usize,
}

impl Chunk<'_> {
    pub fn only_adds_at_the_top(&self) -> bool {
        let lines = &self.lines[..self.lines.len().saturating_sub(self.blanks_at_end)];
        self.stated_start == Some(0) && lines.iter().all(|step| step.role == Role::Added)
    }
}

/// A line of a chunk, without its prefix.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub role: Role,
    pub text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Context,
    Removed,
    Added,
}

/// What is between `<<EOF` and `EOF`, if `text` is exactly one such heredoc.
pub fn heredoc_body(text: &str) -> Option<&str> {
    let (opening, rest) = text.strip_prefix("<<")?.split_once('\n')?;
    let delimiter = opening.trim_start_matches('-').trim().trim_matches(['\'', '"', '\\']);
    let (body, closing) = rest.rsplit_once('\n')?;
    let is_word = delimiter.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    (is_word && closing.trim() == delimiter && body.lines().all(|line| line != delimiter)).then_some(body)
}

/// Returns a patch in our own grammar. A unified diff is rewritten, and keeps its line numbers.
pub fn in_our_grammar(text: &str) -> Result<Cow<'_, str>> {
    let (first, body) = unwrapped(text);
    if !unified::is_unified(body) {
        return Ok(text.into());
    }
    Ok(("\n".repeat(first - 1) + &unified::rewrite(body, first)?).into())
}

/// The patch without a heredoc or a Markdown fence around it, and the number of its first line.
fn unwrapped(text: &str) -> (usize, &str) {
    let trimmed = text.trim_start_matches('\u{feff}').trim_start();
    let wrapped = heredoc_body(trimmed.trim_end()).or_else(|| fence::split(trimmed).map(|(_, body)| body));
    // Spaces at the end stay, because they can belong to the last line of a diff.
    let body = wrapped.unwrap_or(trimmed).trim_start().trim_end_matches('\n');
    (1 + text[..body.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count(), body)
}

/// A header without the `***` that some models close it with.
fn without_closing_stars(line: &str) -> &str {
    let line = line.trim();
    line.strip_suffix(" ***").unwrap_or(line).trim_end()
}

fn is_marker(line: &str, marker: &str) -> bool {
    without_closing_stars(line).eq_ignore_ascii_case(marker)
}

/// The old and the new file's lines in a header such as `@@ -3,2 +3,4 @@`, counted from 0.
pub fn hunk_ranges(line: &str) -> Option<(Range<usize>, Range<usize>)> {
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let start = start.parse::<u32>().ok()? as usize;
        let count = count.parse::<u32>().ok()? as usize;
        // An empty range is named by the line before it.
        let start = start.saturating_sub(count.min(1));
        Some(start..start + count)
    };
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    range(old).zip(range(rest.split([' ', '@']).next()?))
}

pub fn parse(text: &str) -> Result<Patch<'_>> {
    let (first, body) = unwrapped(text);
    let mut lines: Vec<_> = (first..)
        .zip(body.split('\n').map(|line| line.strip_suffix('\r').unwrap_or(line)))
        .take(MAX_LINES + 1)
        .collect();
    if lines.len() > MAX_LINES {
        return Err(error(first + MAX_LINES, "the patch is over the limit of 2,000,000 lines"));
    }
    let opening = lines.first().map_or("", |(_, line)| line);
    if !opening.starts_with("***") {
        return Err(error(first, format!("the first line must be `{BEGIN}`, or a unified diff's `--- a/path`")));
    }
    let is_opened = is_marker(opening, BEGIN);
    while lines.pop_if(|(_, line)| is_opened && line.trim().is_empty()).is_some() {}
    let last = first + lines.len() - 1;
    // A patch that is opened must be closed too, or it may have been cut short.
    if lines.pop_if(|(_, line)| is_marker(line, END)).is_none() && is_opened {
        return Err(error(last, format!("the last line must be `{END}`")));
    }

    let mut parser = Parser { rest: &lines };
    let mut patch = Patch { environment_id: None, files: Vec::new() };
    while let Some((number, line)) = parser.next_if(|_| true) {
        let line = without_closing_stars(line);
        let value = |header: &str| line.strip_prefix(header).map(|value| filled(number, header, value)).transpose();
        let (path, action) = if line.is_empty() || is_marker(line, BEGIN) || is_marker(line, END) {
            continue;
        } else if let Some(id) = value(ENVIRONMENT)? {
            if patch.environment_id.replace(id).is_some() || !patch.files.is_empty() {
                return Err(error(number, format!("`{ENVIRONMENT}` can come only once, before any file")));
            }
            continue;
        } else if let Some(path) = value(ADD)? {
            (path, parser.added_file()?)
        } else if let Some(path) = value(DELETE)? {
            (path, Action::Delete)
        } else if let Some(path) = value(UPDATE)? {
            (path, parser.update(number)?)
        } else {
            return Err(error(number, format!("expected `{ADD}`, `{DELETE}` or `{UPDATE}`, not {}", quoted(line))));
        };
        if patch.files.len() == MAX_FILES {
            return Err(error(number, "the patch is over the limit of 10,000 files"));
        }
        patch.files.push(FilePatch { path, action });
    }
    if patch.files.is_empty() { Err(error(last, "the patch has no files")) } else { Ok(patch) }
}

struct Parser<'a, 'l> {
    /// The lines that are left to parse, each with its number.
    rest: &'l [(usize, &'a str)],
}

impl<'a> Parser<'a, '_> {
    fn next_if(&mut self, wanted: impl Fn(&str) -> bool) -> Option<(usize, &'a str)> {
        let (first, rest) = self.rest.split_first().filter(|((_, line), _)| wanted(line))?;
        self.rest = rest;
        Some(*first)
    }

    fn added_file(&mut self) -> Result<Action<'a>> {
        let mut text = String::new();
        self.next_if(|line| line.starts_with("@@"));
        while let Some((_, line)) = self.next_if(|line| line.starts_with('+')) {
            text.extend([&line[1..], "\n"]);
        }
        if self.next_if(|line| line.starts_with(NO_LAST_BREAK)).is_some() {
            text.pop();
        }
        match (self.rest.first(), self.rest.iter().find(|(_, line)| !line.trim().is_empty())) {
            (Some((number, line)), Some((_, next))) if !next.trim_start().starts_with("***") => {
                Err(error(*number, format!("each line of a new file must start with `+`, not {}", quoted(line))))
            }
            _ => Ok(Action::Add(text)),
        }
    }

    fn update(&mut self, header: usize) -> Result<Action<'a>> {
        let move_to = self.next_if(|line| line.trim_start().starts_with(MOVE));
        let move_to = move_to
            .map(|(number, line)| filled(number, MOVE, without_closing_stars(&line.trim_start()[MOVE.len()..])))
            .transpose()?;
        // Some models add a diff's file header to ours.
        if let [(_, old), (_, new), (_, hunk), ..] = self.rest
            && old.starts_with("--- ")
            && new.starts_with("+++ ")
            && hunk.starts_with("@@")
        {
            self.rest = &self.rest[2..];
        }
        let mut chunks: Vec<Chunk> = Vec::new();
        // A `***` header with a space before it is a context line here, because files can contain such lines.
        while let Some((number, line)) = self.next_if(|line| !line.starts_with("***") || is_marker(line, END_OF_FILE)) {
            let is_open = chunks.last().is_some_and(|chunk| !chunk.at_end);
            if line.starts_with("@@") {
                let chunk = opened_by(number, line, chunks.pop_if(|chunk| chunk.lines.is_empty() && !chunk.at_end))?;
                chunks.push(chunk);
                continue;
            } else if line.is_empty() && !is_open {
                continue;
            } else if chunks.is_empty() {
                chunks.push(Chunk { number, ..Chunk::default() });
            }
            let Some(chunk) = chunks.last_mut().filter(|chunk| !chunk.at_end) else {
                return Err(error(number, format!("only `@@` or a file header can follow `{END_OF_FILE}`")));
            };
            chunk.blanks_at_end = if line.is_empty() { chunk.blanks_at_end + 1 } else { 0 };
            match line.as_bytes().first() {
                Some(b'*') if is_marker(line, END_OF_FILE) => chunk.at_end = true,
                Some(b'\\') if line.starts_with(NO_LAST_BREAK) => {
                    chunk.lacks_last_break = chunk.lines.last().is_some_and(|step| step.role == Role::Added);
                }
                None => chunk.lines.push(Step { role: Role::Context, text: "" }),
                Some(b' ') => chunk.lines.push(Step { role: Role::Context, text: &line[1..] }),
                Some(b'-') => chunk.lines.push(Step { role: Role::Removed, text: &line[1..] }),
                Some(b'+') => chunk.lines.push(Step { role: Role::Added, text: &line[1..] }),
                Some(_) => {
                    return Err(error(
                        number,
                        format!("a line of a chunk must start with a space, `-` or `+`, not {}", quoted(line)),
                    ));
                }
            }
        }
        match chunks.iter().find(|chunk| chunk.lines.is_empty()) {
            Some(empty) => Err(error(empty.number, "this chunk is empty. Put the lines that change below its @@")),
            None if chunks.is_empty() && move_to.is_none() => {
                Err(error(header, "this update is empty; it needs at least one chunk"))
            }
            None => Ok(Action::Update { move_to, chunks }),
        }
    }
}

/// The chunk that an `@@` line opens. `above` is the chunk of an `@@` line just before it, whose anchor encloses this one.
fn opened_by<'a>(number: usize, line: &'a str, above: Option<Chunk<'a>>) -> Result<Chunk<'a>> {
    let mut chunk = Chunk { number, ..above.unwrap_or_default() };
    // What follows the numbers is only git's guess at the function, and is often cut short.
    if let Some((range, _)) = hunk_ranges(line) {
        return Ok(Chunk { stated_start: Some(range.start), ..chunk });
    }
    let text = line[2..].strip_prefix(' ').unwrap_or(&line[2..]);
    let anchor = text.trim_end().strip_suffix("@@").map_or(text, str::trim_end);
    if !matches!(anchor.trim(), "" | "..." | "…") {
        chunk.outer_anchors.extend(chunk.anchor.replace(anchor));
    }
    if chunk.outer_anchors.len() > MAX_OUTER_ANCHORS {
        return Err(error(number, "there are too many @@ lines in a row. Write the others as context lines"));
    }
    Ok(chunk)
}

fn filled<'a>(number: usize, header: &str, value: &'a str) -> Result<&'a str> {
    match value.trim() {
        "" => Err(error(number, format!("`{header}` needs a value"))),
        value => Ok(value),
    }
}

pub fn quoted(line: &str) -> String {
    format!("{:?}", &line[..line.floor_char_boundary(200)])
}

pub fn error(number: usize, problem: impl std::fmt::Display) -> Error {
    Code::InvalidPatch.error(format!("Invalid patch, line {number}: {problem}. Nothing was changed."))
}
