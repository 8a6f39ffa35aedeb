//! The notes that tell a model what the sandbox denied, and the narrowest call that would allow it.
//!
//! The system reports no denied file. So the paths in a command's error messages are checked against the rules.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde_json::json;
use wire::sandbox::Access;

use super::boundary::expand_home;
use super::hosts::Endpoint;
use super::layout::{SHARED_MEMORY, TEMPORARY};
use super::protection::Undone;
use super::rules::{Rules, Verdict};

pub const NAME_LOOKUP: &str = "A program tried to look a name up over UDP, which the sandbox does not allow. Have it use \
    the proxy in $HTTPS_PROXY, or connect by address.";

pub const UNSUPERVISED: &str = "On this system a sandboxed command can open no socket, not even a local one. To ask for the \
    network, run this in exec: await tools.request_permissions({\"permissions\":{\"network\":{\"enabled\":true}}})";

/// Without a view, the sandbox's store for pnpm has another path than the user's.
pub const PNPM_MISMATCH: [&str; 2] = [
    "ERR_PNPM_UNEXPECTED_STORE",
    "The sandbox has a pnpm store of its own. Run `pnpm install --force` to move the project to it, as the user will have to \
    do to move it back.",
];

const MAX_LINES: usize = 50;
const MAX_LINE_BYTES: usize = 2000;
const MAX_PATHS_SHOWN: usize = 4;
/// Only this much of each end of a long output is read.
const MAX_SCANNED_BYTES: usize = 64 << 10;

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i-u)permission denied|read-only file|no such file|resource busy|not permitted|\b(EACCES|EROFS|ENOENT|EBUSY)\b",
    )
});
static FAILED_TO_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i-u)read-only|busy|EROFS|\bline [0-9]+: (?u:[^:])*: |\b(create|touch|write|writing|mkdir|remove|move|lock|changing)\b",
    )
});
/// How messages name a path, the surest way first: in quotes, as a word with a slash, and between two colons.
static PATH_FORMS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [r#"['"‘`]([^'"’`]+)['"’`]"#, r#"([^ :,'"‘’`(=]*/[^ :,'"‘’`)]+)"#, r#": ([^ :'"‘`]+): [^:]*$"#].map(compile)
});

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub fn end_of(output: &str) -> &str {
    &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_SCANNED_BYTES))..]
}

/// The lines of an output that report a failure which the sandbox could have caused.
pub fn failure_lines(output: &str) -> Vec<String> {
    let head_end = output.floor_char_boundary(MAX_SCANNED_BYTES);
    let tail_start = output.ceil_char_boundary(output.len().saturating_sub(MAX_SCANNED_BYTES)).max(head_end);
    let ends = [&output[..head_end], &output[tail_start..]].into_iter().filter(|end| FAILURE.is_match(end));
    let mut found = Vec::new();
    for end in ends {
        let lines: Vec<_> = end.lines().collect();
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| FAILURE.is_match(line)) {
            // cargo and others name the path a few lines above the cause.
            let has_only_a_cause = line.starts_with("  ") && !line.contains('/');
            let first = if has_only_a_cause { index.saturating_sub(3) } else { index };
            found.push(lines[first..=index].join(" "));
        }
    }
    found.retain(|line| line.len() <= MAX_LINE_BYTES);
    found.truncate(MAX_LINES);
    found
}

#[derive(PartialEq, Eq, Hash)]
struct Denied {
    path: PathBuf,
    is_writing: bool,
    why: &'static str,
}

/// Blocks.
pub fn of_paths(lines: &[String], cwd: &Path, rules: &Rules, has_view: bool, can_ask: bool) -> Option<String> {
    let denied_in = |line: &String| {
        // The program's own name comes first, and the file that it was after comes last.
        let line_without_program = line
            .split_once(": ")
            .filter(|(name, _)| !name.contains(' '))
            .map_or(&**line, |(name, _)| &line[name.len()..]);
        let names_in =
            |form: &Regex| Vec::from_iter(form.captures_iter(line_without_program).map(|found| found[1].to_owned()));
        let names = PATH_FORMS.iter().flat_map(|form| names_in(form).into_iter().rev());
        names
            .filter(|name| !name.starts_with("//"))
            .find_map(|name| judge(line, &resolve(name.trim(), cwd, rules), rules, has_view))
    };
    let denied: IndexSet<_> = lines.iter().filter_map(denied_in).collect();
    let denied: Vec<_> = denied.into_iter().take(MAX_PATHS_SHOWN).collect();
    let describe = |Denied { path, is_writing, why }: &Denied| {
        format!("{} {} ({why})", if *is_writing { "writing" } else { "reading" }, path.display())
    };
    let what = denied.iter().map(describe).reduce(|all, next| format!("{all}, {next}"))?;
    let paths = |is_writing| denied.iter().filter(|it| it.is_writing == is_writing).map(|it| it.path.clone()).collect();
    Some(format!("The sandbox denied {what}. {}", remedy_for_paths(paths(false), paths(true), rules, can_ask)))
}

fn resolve(name: &str, cwd: &Path, rules: &Rules) -> PathBuf {
    let path = path_clean::clean(cwd.join(expand_home(name, rules.boundary.home.as_deref())));
    let resolve_from = |existing: &Path| Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?));
    path.ancestors().find_map(resolve_from).map_or(path.clone(), |resolved| resolved.components().collect())
}

/// `None` if the sandbox is not why `line` failed.
fn judge(line: &str, path: &Path, rules: &Rules, has_view: bool) -> Option<Denied> {
    let exists = path.symlink_metadata().is_ok();
    let is_missing = line.to_ascii_lowercase().contains("no such file") || line.contains("ENOENT");
    let is_writing = FAILED_TO_WRITE.is_match(line) || (!exists && !is_missing);
    let access = rules.command_access(path);
    // Only what a view hides can seem to be missing. A view has temporary folders of its own.
    let is_in_own_folder = [TEMPORARY, SHARED_MEMORY].iter().any(|it| path.parent() == Some(it.as_ref())) && !exists;
    let is_really_missing = !(exists || (is_writing && path.parent().is_some_and(Path::exists)));
    if is_missing && (!has_view || access != Access::Hidden || is_really_missing || is_in_own_folder) {
        return None;
    }
    let wanted = if is_writing { Access::Write } else { Access::Read };
    let why = match rules.verdict(path, wanted, rules.command_default(path)) {
        Verdict::Allowed => return None,
        Verdict::Hidden => "it is hidden",
        Verdict::Protected => "programs outside the sandbox would obey it",
        Verdict::OutsideTheRoots if path.starts_with(&rules.boundary.cwd) => "the sandbox is read-only",
        Verdict::OutsideTheRoots if path.starts_with(TEMPORARY) && !has_view && !exists => "use $TMPDIR",
        Verdict::OutsideTheRoots => "it is outside the workspace",
    };
    Some(Denied { path: path.into(), is_writing, why })
}

fn remedy_for_paths(read: Vec<PathBuf>, write: Vec<PathBuf>, rules: &Rules, can_ask: bool) -> String {
    if rules.is_read_only {
        return "You are a read-only agent. Say in your answer what is needed.".into();
    }
    if !can_ask {
        let setting = if write.is_empty() { "readableRoots" } else { "writableRoots" };
        return format!("Nobody can be asked here. The user can add it to the sandbox's {setting}.");
    }
    let lists = [("read", read), ("write", write)].into_iter().filter(|(_, paths)| !paths.is_empty());
    let as_text = |paths: Vec<PathBuf>| Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
    let lists: serde_json::Map<_, _> = lists.map(|(name, paths)| (name.into(), json!(as_text(paths)))).collect();
    ask_with(json!({ "fileSystem": lists }))
}

fn ask_with(permissions: serde_json::Value) -> String {
    format!(
        "If it is needed, run this in exec and try again: await tools.request_permissions({})",
        json!({ "permissions": permissions })
    )
}

pub fn undone(undone: &Undone, rules: &Rules) -> String {
    let shown = undone.changes.iter().take(MAX_PATHS_SHOWN);
    let describe = |change: &super::protection::Change| match &change.failure {
        None => change.path.display().to_string(),
        Some(cause) => format!("{} (which could NOT be undone: {cause})", change.path.display()),
    };
    let more = undone.changes.len().saturating_sub(MAX_PATHS_SHOWN);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let remedy =
        if rules.is_read_only { "" } else { " Such a change needs the user's approval, which a patch asks for." };
    format!(
        "The sandbox undid a change to {}{more}, because programs outside the sandbox would obey it. The changed content is kept in {}.{remedy}",
        Vec::from_iter(shown.map(describe)).join(", "),
        undone.kept_in.display()
    )
}

pub fn host_unasked(endpoint: &Endpoint, is_read_only: bool) -> String {
    let remedy = match is_read_only {
        true => "A read-only agent has no network.".into(),
        false => format!(
            "Nobody can be asked here. The user can add {:?} to the sandbox's allowedHosts.",
            endpoint.pattern().to_string()
        ),
    };
    format!("The sandbox denied a connection to {endpoint}. {remedy}")
}

pub fn host_refused(refusal: &str, endpoint: &Endpoint) -> String {
    format!("{}. {}", refusal.trim_end_matches('.'), ask_with(json!({ "network": { "hosts": [endpoint.pattern()] } })))
}

/// Says so if the command, or its output, names a variable that it was not given.
pub fn withheld_variables(line: &str, output: &str, rules: &Rules) -> Option<String> {
    let output = end_of(output);
    let withheld = &rules.setup.as_ref()?.environment.withheld_names;
    let is_named_in = |text: &str, name: &str| {
        let is_part_of_a_name = |character: char| character.is_alphanumeric() || character == '_';
        text.match_indices(name).any(|(at, _)| {
            !text[..at].ends_with(is_part_of_a_name) && !text[at + name.len()..].starts_with(is_part_of_a_name)
        })
    };
    let named = withheld.iter().filter(|name| is_named_in(line, name) || is_named_in(output, name));
    let names =
        named.take(MAX_PATHS_SHOWN).map(|name| format!("${name}")).reduce(|all, next| format!("{all}, {next}"))?;
    Some(format!("The sandbox withholds {names}, as a secret. The user can name it in the sandbox's passEnv."))
}
