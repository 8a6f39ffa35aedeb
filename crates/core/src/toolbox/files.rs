//! The tools that read, search and edit files, and ask for more rights.
//! The doc comments on their inputs' fields are shown to the model.

use std::io::{self, BufRead, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ReplyLimit;
use super::call::Call;
use super::native::{Answer, Native};
use crate::error::{Code, Result};
use crate::search::{Found, Match};
use crate::workspace::{Approved, Edit, Glob, Globbed, Granted, Grep, RequestPermissions};

/// A script's read is first tried within this size, so that many reads fit the budget at once.
const SMALL_READ_BYTES: usize = 256 << 10;

/// Model providers refuse an image of over 5 MB as base64, and then the whole conversation with it.
const MAX_IMAGE_BYTES: usize = 3_750_000;

/// What a script gets from a search. [`Call::listing`] writes it piece by piece, so this only declares it.
#[derive(Serialize, JsonSchema)]
pub struct Matches {
    matches: Vec<Match>,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub fn match_line(Match { path, line, text, .. }: &Match) -> String {
    format!("{}{line}:{text}", path.as_ref().map(|path| format!("{path}:")).unwrap_or_default())
}

pub fn tools() -> Vec<Native> {
    vec![
        Native::new(
            "read_file",
            "Returns a file's text, or an image (PNG, JPEG, GIF, WebP), which a script gets as a data URL for image().",
            read_file,
        ),
        Native::new("write_file", "Creates a file with its folders, or replaces all its text.", write_file),
        Native::new(
            "edit_file",
            "Replaces text in a file. old_string must be there exactly once, unless replace_all is set.",
            edit_file,
        ),
        Native::new(
            "glob",
            "Finds files that git does not ignore, or that are named exactly. \"*.rs\" matches at any depth.",
            glob,
        )
        .returns::<Globbed>(),
        Native::new("grep", "Searches the files that glob finds, with a regex.", grep).returns::<Matches>(),
        Native::new(
            "apply_patch",
            "Edits files, all or nothing. Takes a unified diff, or:\n*** Begin Patch\n*** Update File: a.py\n@@ def main():\n context\n-old\n+new\n\
             *** Add File: b.txt\n+line\n*** Delete File: c.txt\n*** End Patch",
            apply_patch,
        ),
        Native::new(
            "request_permissions",
            "Asks the user for more than the sandbox allows, and returns what was granted.",
            request_permissions,
        )
        .returns::<Granted>(),
    ]
}

impl Call {
    async fn edit(&self, edit: Edit, environment_id: Option<String>) -> Result<Value> {
        self.file_work(self.conversation.workspace.edit(edit, None, &self.access(environment_id)))
            .await
            .map(Value::from)
    }

    fn check_is_no_artifact(&self, path: &str, instead: &str) -> Result<()> {
        let mistake =
            || Code::InvalidArguments.error(format!("{path} is an artifact. Call tools.{instead} inside exec."));
        if self.conversation.exec.artifacts.file_name(path).is_some() { Err(mistake()) } else { Ok(()) }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadFile {
    path: String,
    /// The first line, from 1.
    offset: Option<usize>,
    /// How many lines.
    limit: Option<usize>,
    environment_id: Option<String>,
}

async fn read_file(call: Call, ReadFile { path, offset, limit, environment_id }: ReadFile) -> Result<Answer> {
    call.check_is_no_artifact(&path, "read_artifact")?;
    let lines = Lines { first: offset.unwrap_or(1).max(1), count: limit.unwrap_or(usize::MAX) };
    let reply_limit = call.reply_limit;
    let read = async {
        let file = call.conversation.workspace.approve_file(&path, false, &call.access(environment_id)).await?;
        let content = match call.cell_id {
            Some(_) => read_whole(&call, &file, lines).await?,
            None => {
                file.scan(move |file, _| {
                    image(file)?.map_or_else(|| page(file, lines, reply_limit).map(Content::text), Ok)
                })
                .await?
            }
        };
        let problem = match content {
            Content::Text(text) => return Ok(Value::from(text).into()),
            Content::Image(url) => return Ok(Answer::Image(url)),
            Content::LargeImage => "is an image of over 3.75 MB. Make a smaller copy with a command, and read that",
            Content::Binary => "is not UTF-8 text. Use a command such as iconv or base64",
        };
        Err(Code::InvalidArguments.error(format!("{path} {problem}.")))
    };
    call.file_work(read).await
}

enum Content {
    Text(String),
    /// As a `data:` URL.
    Image(String),
    LargeImage,
    Binary,
}

impl Content {
    fn text(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or(Self::Binary, Self::Text)
    }
}

/// Reads the file if it is an image of a kind that models can see.
fn image(file: &mut dyn BufRead) -> io::Result<Option<Content>> {
    let kind = match file.fill_buf()? {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xFF, 0xD8, 0xFF, ..] => "jpeg",
        start @ [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if start.contains(&0) => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return Ok(None),
    };
    let mut bytes = Vec::new();
    Ok(Some(match file.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_IMAGE_BYTES {
        true => Content::LargeImage,
        false => Content::Image(format!("data:image/{kind};base64,{}", BASE64_STANDARD.encode(bytes))),
    }))
}

#[derive(Clone, Copy)]
struct Lines {
    /// The number of the first line, counted from 1.
    first: usize,
    count: usize,
}

enum Selection {
    Whole(Content),
    TooLong { file_bytes: usize },
}

/// Reads a file for a script, which gets all the lines that it asks for if its conversation's budget can hold them.
async fn read_whole(call: &Call, file: &Approved, lines: Lines) -> Result<Content> {
    let budget = &call.conversation.budget;
    let mut expected_bytes = SMALL_READ_BYTES;
    for is_last_try in [false, true] {
        call.queue_for(expected_bytes).await;
        let max_bytes = if is_last_try { budget.free_bytes() } else { SMALL_READ_BYTES };
        match file.scan(move |file, size| select(file, size as usize, lines, max_bytes)).await? {
            Selection::Whole(content) => return Ok(content),
            Selection::TooLong { file_bytes } => expected_bytes = file_bytes,
        }
    }
    let problem =
        format!("Those lines are too long for one reply; read fewer with offset and limit. {}", budget.refusal());
    Err(Code::OverBudget.error(problem))
}

fn select(file: &mut dyn BufRead, file_bytes: usize, lines: Lines, max_bytes: usize) -> io::Result<Selection> {
    let is_all = lines.first == 1 && lines.count == usize::MAX;
    if is_all && file_bytes > max_bytes {
        return Ok(Selection::TooLong { file_bytes });
    }
    if let Some(image) = image(file)? {
        return Ok(Selection::Whole(image));
    }
    for _ in 1..lines.first {
        if file.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let mut bytes = Vec::with_capacity(if is_all { file_bytes + 1 } else { 0 });
    let mut rest = file.take(max_bytes as u64 + 1);
    if lines.count == usize::MAX {
        rest.read_to_end(&mut bytes)?;
    } else {
        for _ in 0..lines.count {
            if rest.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
    }
    Ok(if bytes.len() > max_bytes { Selection::TooLong { file_bytes } } else { Selection::Whole(Content::text(bytes)) })
}

/// Reads the lines that fit a model's reply. It reads no further than that, so the file may have any size.
fn page(file: &mut dyn BufRead, Lines { first, count }: Lines, limit: ReplyLimit) -> io::Result<Vec<u8>> {
    for skipped in 1..first {
        let lines = skipped - usize::from(file.skip_until(b'\n')? == 0);
        if file.fill_buf()?.is_empty() {
            return Ok(format!("[The file has only {lines} lines.]").into());
        }
    }
    let mut page = Vec::new();
    let max_bytes = limit.page_bytes();
    let mut rest = file.take(max_bytes as u64 + 1);
    for index in 0..count {
        let start = page.len();
        if rest.read_until(b'\n', &mut page)? == 0 {
            break;
        }
        if page.len() > max_bytes || index == limit.page_lines() {
            let (end, note) = if index == 0 {
                let end = page.iter().rposition(|byte| byte & 0xC0 != 0x80).unwrap_or(max_bytes);
                let next = first + 1;
                let advice = "tools.read_file inside exec returns all of it";
                (end, format!("\n[Line {first} is cut here; {advice}. Any next one has offset {next}.]"))
            } else {
                (start, format!("[There is more. Call again with offset {}.]", first + index))
            };
            return Ok([&page[..end], note.as_bytes()].concat());
        }
    }
    Ok(page)
}

async fn glob(call: Call, mut glob: Glob) -> Result<Answer> {
    let access = call.access(glob.environment_id.take());
    let limit = call.search_limit(glob.limit);
    let found = call.search(call.conversation.workspace.glob(glob, limit, &access)).await?;
    call.listing("paths", found.paths, String::clone, found.truncated, None).await
}

async fn grep(call: Call, mut grep: Grep) -> Result<Answer> {
    call.check_is_no_artifact(grep.path.as_deref().unwrap_or_default(), "search_artifact")?;
    let access = call.access(grep.environment_id.take());
    let limit = call.search_limit(grep.limit);
    let found = call.search(call.conversation.workspace.grep(grep, limit, &access)).await?;
    let Found { hidden_files, cut_files, .. } = found;
    let notes = [
        (hidden_files > 0).then(|| format!("The user's rules on reading kept {hidden_files} files out of the search.")),
        (cut_files > 0).then(|| format!("{cut_files} files were searched only up to a line of over 64 MiB.")),
    ];
    let note = notes.into_iter().flatten().reduce(|first, second| first + " " + &second);
    call.listing("matches", found.matches, match_line, found.truncated, note).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyPatch {
    patch: String,
}

async fn apply_patch(call: Call, ApplyPatch { patch }: ApplyPatch) -> Result<Value> {
    call.edit(Edit::Patch(patch), None).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteFile {
    path: String,
    content: String,
    environment_id: Option<String>,
}

async fn write_file(call: Call, WriteFile { path, content, environment_id }: WriteFile) -> Result<Value> {
    call.edit(Edit::Write { path, content }, environment_id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EditFile {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
    environment_id: Option<String>,
}

async fn edit_file(call: Call, request: EditFile) -> Result<Value> {
    let EditFile { path, old_string: old, new_string: new, replace_all, environment_id } = request;
    if old.is_empty() {
        return Err(
            Code::InvalidArguments.error("old_string is empty. To create a file or replace all of it, use write_file.")
        );
    }
    call.edit(Edit::Replace { path, old, new, all: replace_all == Some(true) }, environment_id).await
}

async fn request_permissions(call: Call, request: RequestPermissions) -> Result<Value> {
    let access = call.access(None);
    Ok(json!(call.unless_stopped(call.conversation.workspace.request_permissions(request, &access)).await?))
}
