//! Rewrites a unified diff in our own grammar, line for line, so that errors name the lines that were sent.

use super::parse::{ADD, DELETE, MOVE, UPDATE, error, hunk_range};
use crate::error::Result;

const NO_FILE: &str = "/dev/null";
/// A file is often compared with a copy of itself that has one of these endings.
const COPY_ENDINGS: [&str; 7] = [".orig", ".bak", ".old", "~", ".new", ".modified", ".tmp"];
/// git's headers for what a patch of ours cannot do.
const UNSUPPORTED: [&str; 7] = [
    "old mode ",
    "new file mode 100755",
    "new file mode 120000",
    "new file mode 160000",
    "copy from ",
    "Binary files ",
    "GIT binary patch",
];

/// Whether `text` has a diff's file header before any of ours.
pub fn is_unified(text: &str) -> bool {
    let mut previous = "";
    for line in
        text.lines().take_while(|line| ![ADD, DELETE, UPDATE].iter().any(|ours| line.trim_start().starts_with(ours)))
    {
        if line.starts_with("diff --git ") || (previous.starts_with("--- ") && line.starts_with("+++ ")) {
            return true;
        }
        previous = line;
    }
    false
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    /// A commit message, or git's lines about a file. None of it is needed.
    Outside,
    Update,
    Add,
    Delete,
}

/// `first` is the number of the diff's first line in the text that was sent.
pub fn rewrite(diff: &str, first: usize) -> Result<String> {
    let lines: Vec<_> = diff.lines().collect();
    let mut ours = String::with_capacity(diff.len());
    let mut section = Section::Outside;
    // How many lines of the old file the hunk still has, by its header. Models miscount, so this only settles doubts.
    let mut old_lines_left = None;
    let mut is_renamed = false;
    let mut at = 0;
    while let Some(&line) = lines.get(at) {
        let next = |offset: usize| lines.get(at + offset).copied().unwrap_or_default();
        let is_header = line.starts_with("--- ")
            && next(1).starts_with("+++ ")
            && (section == Section::Outside
                || (old_lines_left != Some(1) && next(2).starts_with("@@"))
                || old_lines_left.is_none());
        let rewritten = if is_header {
            let (old, new) = without_prefixes(path(&line[4..]), path(&next(1)[4..]));
            let header;
            (section, header) = match std::mem::take(&mut is_renamed) {
                true => (Section::Update, String::new()),
                false => file_header(&old, &new).ok_or_else(|| {
                    error(
                        first + at,
                        format!("the diff names both {old:?} and {new:?}. Name the file to change in both lines"),
                    )
                })?,
            };
            // A new file's lines must follow its header at once, so that takes the place of the `@@` line.
            let skipped = if section == Section::Add && next(2).starts_with("@@") { 2 } else { 1 };
            at += skipped;
            old_lines_left = None;
            "\n".repeat(skipped) + &header
        } else if line.starts_with("diff ")
            || line.starts_with("Index: ")
            || (line == "-- " && old_lines_left == Some(0) && next(1).starts_with(|first: char| first.is_ascii_digit()))
        {
            section = Section::Outside;
            is_renamed = false;
            header_of_empty_file(line, &lines[at + 1..]).unwrap_or_default()
        } else if section == Section::Outside {
            if UNSUPPORTED.iter().any(|start| line.starts_with(start)) {
                return Err(error(
                    first + at,
                    format!("a patch cannot do what {line:?} asks. Run git apply on it instead"),
                ));
            }
            is_renamed |= line.starts_with("rename from ");
            let renamed = |start, header| line.strip_prefix(start).map(|name| format!("{header} {}", path(name)));
            renamed("rename from ", UPDATE).or_else(|| renamed("rename to ", MOVE)).unwrap_or_default()
        } else {
            old_lines_left = match line.starts_with("@@") {
                true => hunk_range(line).map(|range| range.len()),
                false => old_lines_left.map(|left| left.saturating_sub(usize::from(!line.starts_with(['+', '\\'])))),
            };
            if section == Section::Delete { String::new() } else { line.into() }
        };
        ours.extend([&rewritten, "\n"]);
        at += 1;
    }
    Ok(ours)
}

fn file_header(old: &str, new: &str) -> Option<(Section, String)> {
    let is_copy = |copy: &str, of: &str| copy.strip_prefix(of).is_some_and(|ending| COPY_ENDINGS.contains(&ending));
    Some(match (old, new) {
        (NO_FILE, _) => (Section::Add, format!("{ADD} {new}")),
        (_, NO_FILE) => (Section::Delete, format!("{DELETE} {old}")),
        _ if old == new || is_copy(old, new) => (Section::Update, format!("{UPDATE} {new}")),
        _ if is_copy(new, old) => (Section::Update, format!("{UPDATE} {old}")),
        _ => return None,
    })
}

/// git writes no `---` line for an empty file that is added or deleted, so the name is only in its `diff` line.
fn header_of_empty_file(line: &str, following: &[&str]) -> Option<String> {
    let names = line.strip_prefix("diff --git ")?;
    let header = match following.first()? {
        mode if mode.starts_with("new file mode") => ADD,
        mode if mode.starts_with("deleted file mode") => DELETE,
        _ => return None,
    };
    let has_content = following.iter().take(3).any(|line| line.starts_with("--- "));
    // The two names have the same length, and a space between them.
    let (old, new) = names.split_at_checked(names.len() / 2).filter(|_| !has_content)?;
    Some(format!("{header} {}", without_prefixes(path(old), path(new)).1))
}

/// Removes git's `a/` and `b/`, unless only one name has its prefix, which is then a real folder.
fn without_prefixes(old: String, new: String) -> (String, String) {
    let stripped =
        |name: &str, prefix| name.strip_prefix(prefix).or((name == NO_FILE).then_some(name)).map(str::to_owned);
    stripped(&old, "a/").zip(stripped(&new, "b/")).unwrap_or((old, new))
}

/// A header's file name, without the date after it, and without the quotes and escapes that git puts on odd names.
fn path(written: &str) -> String {
    let name = written.split('\t').next().unwrap_or_default().trim();
    let Some(quoted) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else { return name.into() };
    let mut bytes = Vec::new();
    let mut rest = quoted.as_bytes();
    while let [byte, after @ ..] = rest {
        let octal = after.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let (unescaped, length) = match (byte, octal, after.first()) {
            (b'\\', Some(value), _) => (value, 4),
            (b'\\', None, Some(escaped @ (b'"' | b'\\'))) => (*escaped, 2),
            _ => (*byte, 1),
        };
        bytes.push(unescaped);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into()
}
