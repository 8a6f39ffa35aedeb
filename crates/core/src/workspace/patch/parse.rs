//! The patch grammar. Every error names its line.

use crate::error::{Code, Error, Result};

pub const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const ENVIRONMENT: &str = "*** Environment ID:";
const ADD: &str = "*** Add File:";
const DELETE: &str = "*** Delete File:";
const UPDATE: &str = "*** Update File:";
const MOVE: &str = "*** Move to:";
const END_OF_FILE: &str = "*** End of File";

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
    Delete,
    Update { move_to: Option<&'a str>, chunks: Vec<Chunk<'a>> },
}

#[derive(Debug, Default)]
pub struct Chunk<'a> {
    /// The number of the patch's line at which the chunk starts.
    pub number: usize,
    pub anchor: Option<&'a str>,
    pub lines: Vec<Step<'a>>,
    pub at_end: bool,
    /// How many of the chunk's last lines were empty in the patch, without even a prefix.
    pub blanks_at_end: usize,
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

pub fn parse(text: &str) -> Result<Patch<'_>> {
    let trimmed = text.trim_start_matches('\u{feff}').trim();
    let body = heredoc_body(trimmed).unwrap_or(trimmed).trim();
    let first = 1 + text[..body.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count();
    let mut lines: Vec<_> = (first..).zip(body.lines()).take(MAX_LINES + 1).collect();
    if lines.len() > MAX_LINES {
        return Err(error(first + MAX_LINES, "the patch is over the limit of 2,000,000 lines"));
    }
    if lines.first().is_none_or(|(_, line)| line.trim() != BEGIN) {
        return Err(error(first, format!("the first line must be `{BEGIN}`")));
    }
    let last = first + lines.len() - 1;
    if lines.pop().is_none_or(|(_, line)| line.trim() != END) {
        return Err(error(last, format!("the last line must be `{END}`")));
    }

    let mut parser = Parser { rest: &lines[1..] };
    let mut patch = Patch { environment_id: None, files: Vec::new() };
    while let Some((number, line)) = parser.next_if(|_| true) {
        let line = line.trim();
        let value = |header: &str| line.strip_prefix(header).map(|value| filled(number, header, value)).transpose();
        let (path, action) = if line.is_empty() {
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
        while let Some((_, line)) = self.next_if(|line| line.starts_with('+')) {
            text.extend([&line[1..], "\n"]);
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
        let move_to =
            move_to.map(|(number, line)| filled(number, MOVE, &line.trim_start()[MOVE.len()..])).transpose()?;
        let mut chunks: Vec<Chunk> = Vec::new();
        // A `***` header with a space before it is a context line here, because files can contain such lines.
        while let Some((number, line)) = self.next_if(|line| !line.starts_with("***") || line.trim_end() == END_OF_FILE)
        {
            let is_open = chunks.last().is_some_and(|chunk| !chunk.at_end);
            if let Some(anchor) = line.strip_prefix("@@") {
                let anchor =
                    Some(anchor.strip_prefix(' ').unwrap_or(anchor)).filter(|anchor| !anchor.trim().is_empty());
                chunks.push(Chunk { number, anchor, ..Chunk::default() });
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
                Some(b'*') if line.trim_end() == END_OF_FILE => chunk.at_end = true,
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
            Some(empty) => {
                Err(error(empty.number, "this chunk is empty. A chunk has one @@ line; write others as context lines"))
            }
            None if chunks.is_empty() && move_to.is_none() => {
                Err(error(header, "this update is empty; it needs at least one chunk"))
            }
            None => Ok(Action::Update { move_to, chunks }),
        }
    }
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

fn error(number: usize, problem: impl std::fmt::Display) -> Error {
    Code::InvalidPatch.error(format!("Invalid patch, line {number}: {problem}. Nothing was changed."))
}
