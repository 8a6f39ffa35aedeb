//! Rewrites a unified diff in our own grammar, line for line, so that errors name the lines that were sent.

use super::parse::{ADD, DELETE, MOVE, UPDATE, error, hunk_ranges};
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

/// What follows a `diff` or an `Index:` line that starts a file.
const FILE_LINES: [&str; 3] = ["--- ", "===", "index "];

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
    let lines: Vec<_> = diff.split('\n').collect();
    let mut rewriter = Rewriter {
        section: Section::Outside,
        left: None,
        renamed: Vec::new(),
        keeps_cr: false,
        endings: [[false; 2]; 2],
    };
    let mut ours = String::with_capacity(diff.len());
    let mut at = 0;
    while at < lines.len() {
        let rewritten = rewriter.next(&lines[at..]).map_err(|problem| error(first + at, problem))?;
        at += 1 + rewritten.matches('\n').count();
        ours.extend([&rewritten, "\n"]);
    }
    Ok(ours)
}

struct Rewriter {
    section: Section,
    /// How many old and new lines the hunk still has, by its header. Models miscount, so this only settles doubts.
    left: Option<(usize, usize)>,
    /// The names in the latest `rename from` and `rename to`.
    renamed: Vec<String>,
    /// Whether a CR at a line's end is the file's, because the diff's own lines have none.
    keeps_cr: bool,
    /// For the file's removed lines, and for its added ones: whether some have ended without a CR, and some with one.
    endings: [[bool; 2]; 2],
}

impl Rewriter {
    /// Rewrites the first of `lines`, or the first few if they are a file's header.
    fn next(&mut self, lines: &[&str]) -> Result<String, String> {
        let ahead = |offset: usize| lines.get(offset).map_or("", |line| line.strip_suffix('\r').unwrap_or(line));
        let line = ahead(0);
        let can_be_a_header = self.section == Section::Outside
            || self.left.is_none_or(|left| left != (1, 1) && ahead(2).starts_with("@@"));
        let is_signature =
            line == "-- " && self.left == Some((0, 0)) && ahead(1).starts_with(|first: char| first.is_ascii_digit());
        let starts_a_file = (line.starts_with("diff ") || line.starts_with("Index: "))
            && FILE_LINES.iter().any(|start| ahead(1).starts_with(start));
        if can_be_a_header && line.starts_with("--- ") && ahead(1).starts_with("+++ ") {
            self.keeps_cr = !lines[0].ends_with('\r');
            let header = self.begin_file(&line[4..], &ahead(1)[4..])?;
            // A new file's lines must follow its header at once, so that takes the place of the `@@` line.
            let skipped = if self.section == Section::Add && ahead(2).starts_with("@@") { 2 } else { 1 };
            Ok("\n".repeat(skipped) + &header)
        } else if line.starts_with("diff --git ") || starts_a_file || is_signature {
            self.section = Section::Outside;
            self.renamed.clear();
            Ok(header_of_empty_file(line, &lines[1..]).unwrap_or_default())
        } else if [ADD, DELETE, UPDATE].iter().any(|ours| line.starts_with(ours)) {
            Err("this header cannot follow a unified diff. Use one format for all files".into())
        } else if line.starts_with("*** ") {
            Ok(line.into())
        } else if self.section == Section::Outside {
            self.outside(line)
        } else {
            self.in_hunk(line, self.keeps_cr && lines[0].ends_with('\r'), ahead(1).starts_with('\\'))
        }
    }

    fn begin_file(&mut self, old: &str, new: &str) -> Result<String, String> {
        let (old, new) = without_prefixes(path(old), path(new));
        let header;
        (self.section, header) = match std::mem::take(&mut self.renamed) == [old.as_str(), new.as_str()] {
            true => (Section::Update, String::new()),
            false => file_header(&old, &new).ok_or_else(|| {
                format!("the diff names both {old:?} and {new:?}. Name the file to change in both lines")
            })?,
        };
        self.left = None;
        self.endings = Default::default();
        Ok(header)
    }

    fn outside(&mut self, line: &str) -> Result<String, String> {
        if line.starts_with("@@") {
            return Err("this hunk names no file. Put `--- a/path` and `+++ b/path` above it".into());
        }
        if UNSUPPORTED.iter().any(|start| line.starts_with(start)) {
            return Err(format!("a patch cannot do what {line:?} asks. Run git apply on it instead"));
        }
        let renaming = |start, header| line.strip_prefix(start).map(|name| (header, path(name)));
        let Some((header, name)) = renaming("rename from ", UPDATE).or_else(|| renaming("rename to ", MOVE)) else {
            return Ok(String::new());
        };
        self.renamed.push(name.clone());
        Ok(format!("{header} {name}"))
    }

    fn in_hunk(&mut self, line: &str, has_cr: bool, lacks_break: bool) -> Result<String, String> {
        let count = |left: usize, other_side| left.saturating_sub(usize::from(!line.starts_with([other_side, '\\'])));
        self.left = match line.starts_with("@@") {
            true => hunk_ranges(line).map(|(old, new)| (old.len(), new.len())),
            false => self.left.map(|(old, new)| (count(old, '+'), count(new, '-'))),
        };
        if line.starts_with(['-', '+']) && !lacks_break {
            self.endings[usize::from(line.starts_with('+'))][usize::from(has_cr)] = true;
        }
        let [removed, added] = self.endings;
        match self.section {
            Section::Delete if line.trim().is_empty() || line.starts_with(['-', '@', '\\']) => Ok(String::new()),
            Section::Delete => Err("each line of a deleted file must start with `-`".into()),
            // The parser drops one CR from each line.
            Section::Add if has_cr => Ok(format!("{line}\r\r")),
            _ if (removed[0] && added[1]) || (removed[1] && added[0]) => {
                Err("a patch cannot change line endings. Run git apply on it instead".into())
            }
            _ => Ok(line.into()),
        }
    }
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
