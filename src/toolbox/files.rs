//! The tools that read, search and patch files, and ask for more rights. A field's comment is what the model is told.

use std::io::{self, BufRead, Read};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ReplyLimit;
use super::call::Call;
use super::native::Native;
use crate::blocking::spawn_blocking;
use crate::error::{Code, Result};
use crate::workspace::{self, Permissions};

pub fn tools() -> Vec<Native> {
    vec![
        Native::new("read_file", "Returns a file's text.", read_file),
        Native::new(
            "glob",
            "Finds files that git does not ignore: {paths, truncated}. \"*.rs\" matches at any depth.",
            glob,
        ),
        Native::new("grep", "Searches files with a regex: {matches: [{path, line, text}], truncated}.", grep),
        Native::new(
            "apply_patch",
            "Edits files, all or nothing. Example:\n*** Begin Patch\n*** Update File: a.py\n@@ def main():\n context\n-old\n+new\n\
             *** Add File: b.txt\n+line\n*** Delete File: c.txt\n*** End Patch",
            apply_patch,
        ),
        Native::new(
            "request_permissions",
            "Asks the user for more than the sandbox allows, and returns what was granted.",
            request_permissions,
        ),
    ]
}

impl Call {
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

async fn read_file(call: Call, ReadFile { path, offset, limit, environment_id }: ReadFile) -> Result<Value> {
    call.check_is_no_artifact(&path, "read_artifact")?;
    let (workspace, access) = (&call.conversation.workspace, call.access(environment_id));
    let (first, count, reply_limit) = (offset.unwrap_or(1).max(1), limit.unwrap_or(usize::MAX), call.reply_limit);
    let text = if call.cell_id.is_some() {
        let bytes = call.unless_stopped(workspace.read_file(&path, &access)).await?;
        let select = move |text: String| text.split_inclusive('\n').skip(first - 1).take(count).collect();
        spawn_blocking(move || String::from_utf8(bytes).map(select)).await?
    } else {
        let read = workspace.scan_file(&path, &access, move |file| page(file, first, count, reply_limit));
        String::from_utf8(call.unless_stopped(read).await?)
    };
    text.map(Value::from).map_err(|_| {
        Code::InvalidArguments.error(format!("{path} is not UTF-8 text. Use a command such as iconv or base64."))
    })
}

/// Reads no further than it has to, so the file may have any size.
fn page(file: &mut dyn BufRead, first: usize, count: usize, limit: ReplyLimit) -> io::Result<Vec<u8>> {
    for skipped in 1..first {
        let lines = skipped - usize::from(file.skip_until(b'\n')? == 0);
        if file.fill_buf()?.is_empty() {
            return Ok(format!("[The file has only {lines} lines.]").into());
        }
    }
    let (mut page, max_bytes) = (Vec::new(), limit.page_bytes());
    let mut rest = file.take(max_bytes as u64 + 1);
    for index in 0..count {
        let start = page.len();
        if rest.read_until(b'\n', &mut page)? == 0 {
            break;
        }
        if page.len() > max_bytes || index == limit.page_lines() {
            let (end, note) = if index == 0 {
                let (end, next) = (page.iter().rposition(|byte| byte & 0xC0 != 0x80).unwrap_or(max_bytes), first + 1);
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Glob {
    pattern: String,
    path: Option<String>,
    limit: Option<usize>,
    environment_id: Option<String>,
}

async fn glob(call: Call, Glob { pattern, path, limit, environment_id }: Glob) -> Result<Value> {
    let access = call.access(environment_id);
    let found = call.conversation.workspace.glob(&pattern, path.as_deref(), call.limit(limit), &access);
    let found = call.unless_stopped(found).await?;
    call.listing("paths", found.paths, found.truncated).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grep {
    pattern: String,
    path: Option<String>,
    /// Only files that match this glob.
    include: Option<String>,
    ignore_case: Option<bool>,
    limit: Option<usize>,
    environment_id: Option<String>,
}

async fn grep(call: Call, Grep { pattern, path, include, ignore_case, limit, environment_id }: Grep) -> Result<Value> {
    call.check_is_no_artifact(path.as_deref().unwrap_or_default(), "search_artifact")?;
    let grep = workspace::Grep {
        pattern,
        path,
        include,
        ignore_case: ignore_case == Some(true),
        max_matches: call.limit(limit),
    };
    let found = call.unless_stopped(call.conversation.workspace.grep(grep, &call.access(environment_id))).await?;
    let mut listing = call.listing("matches", found.matches, found.truncated).await?;
    if found.hidden_files > 0 {
        let count = found.hidden_files;
        listing["note"] = json!(format!("The user's rules on reading kept {count} files out of the search."));
    }
    Ok(listing)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyPatch {
    patch: String,
}

async fn apply_patch(call: Call, ApplyPatch { patch }: ApplyPatch) -> Result<Value> {
    call.unless_stopped(call.conversation.workspace.apply_patch(&patch, None, &call.access(None)))
        .await
        .map(Value::from)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RequestPermissions {
    permissions: Permissions,
    reason: Option<String>,
    environment_id: Option<String>,
}

async fn request_permissions(call: Call, input: RequestPermissions) -> Result<Value> {
    let access = call.access(input.environment_id);
    let asked = call.conversation.workspace.request_permissions(input.permissions, input.reason.as_deref(), &access);
    call.unless_stopped(asked)
        .await
        .map(|granted| json!({ "permissions": granted.permissions, "scope": granted.scope }))
}
