//! The tools that read, search and patch files, and ask for more rights. A field's comment is what the model is told.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ReplyLimit;
use super::native::{Call, Native};
use crate::blocking::spawn_blocking;
use crate::error::{Code, Result};
use crate::workspace::{self, Access, Permissions};

const MODEL_RESULTS: usize = 100;
const MAX_RESULTS: usize = 1_000_000;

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
    pub(super) fn access(&self, environment_id: Option<String>) -> Access {
        let host_env = self.conversation.host_env.lock().clone();
        Access { environment_id, call_id: self.id.clone(), sandbox: None, host_env }
    }

    fn check_is_no_artifact(&self, path: &str, instead: &str) -> Result<()> {
        let mistake =
            || Code::InvalidArguments.error(format!("{path} is an artifact. Call tools.{instead} inside exec."));
        if self.conversation.exec.artifacts.file_name(path).is_some() { Err(mistake()) } else { Ok(()) }
    }

    pub(super) fn limit(&self, wanted: Option<usize>) -> usize {
        wanted.unwrap_or(if self.cell_id.is_some() { MAX_RESULTS } else { MODEL_RESULTS }).min(MAX_RESULTS)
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
    let bytes = call.unless_stopped(call.conversation.workspace.read_file(&path, &call.access(environment_id))).await?;
    let (is_for_a_cell, reply_limit) = (call.cell_id.is_some(), call.reply_limit);
    let select = move || {
        let text = String::from_utf8(bytes).map_err(|_| {
            Code::InvalidArguments.error(format!("{path} is not UTF-8 text. Use a command such as iconv or base64."))
        })?;
        let first = offset.unwrap_or(1).max(1);
        let lines = text.split_inclusive('\n').skip(first - 1).take(limit.unwrap_or(usize::MAX));
        Ok(if is_for_a_cell { lines.collect() } else { page(lines, first, reply_limit) }.into())
    };
    spawn_blocking(select).await?
}

fn page<'a>(lines: impl Iterator<Item = &'a str>, first: usize, limit: ReplyLimit) -> String {
    let (mut page, max_bytes) = (String::new(), limit.page_bytes());
    for (index, line) in lines.enumerate() {
        if index == 0 && line.len() > max_bytes {
            let (start, next) = (&line[..line.floor_char_boundary(max_bytes)], first + 1);
            return format!(
                "{start}\n[Line {first} is cut here; tools.read_file inside exec returns all of it. The next has offset {next}.]"
            );
        }
        if page.len() + line.len() > max_bytes || index == limit.page_lines() {
            return format!("{page}[There is more. Call again with offset {}.]", first + index);
        }
        page += line;
    }
    page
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
