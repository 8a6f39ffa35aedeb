//! Tells the changes that git's everyday commands make to a config file from those that could run a program.
//!
//! This is no parser. A line is harmless only if it has exactly a known shape, and all other lines have to stay as they are.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

/// `git branch` and `git submodule` write these. Each line is matched as `section.key=value`.
const TRACKING: &str = r"
    branch\.((remote|pushremote|merge|rebase)=[^:]*|(description|(vscode|gh|github)-[\w-]+)=.*)
  | submodule\.(active=.*|url=URL)";
/// `git init` and `git clone` write these, and so does whoever sets a new repository up.
const SETUP: &str = r"
    core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf
          |sparsecheckout|sparsecheckoutcone)=\w+
  | extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)=\w+
  | remote\.((fetch|promisor|partialclonefilter|tagopt|mirror)=.*|url=URL)
  | (user\.(name|email)|init\.defaultbranch|commit\.gpgsign|pull\.rebase|gc\.auto)=.*";
/// A URL with `::` names a helper program, and one that starts with a dash is an option.
const URL: &str = r"[\w./~]([^:]|:[^:])*";

static HEADER: LazyLock<Regex> = LazyLock::new(|| compile(r#"\[(\w+)(\ "[^"\\]*")?\]"#));
static ENTRY: LazyLock<Regex> = LazyLock::new(|| compile(r#"\s*([\w-]+)\s*=\s*([^"\\\x00-\x1f]*|"[^"\\\x00-\x1f]*")"#));
static IS_TRACKING: LazyLock<Regex> = LazyLock::new(|| compile(&TRACKING.replace("URL", URL)));
static IS_SETUP: LazyLock<Regex> = LazyLock::new(|| compile(&SETUP.replace("URL", URL)));

fn compile(pattern: &str) -> Regex {
    let mut builder = RegexBuilder::new(&format!("^(?:{pattern})$"));
    builder.ignore_whitespace(true).case_insensitive(true).build().expect("the pattern is valid")
}

/// Who made the repository whose config has changed.
#[derive(Clone, Copy)]
pub enum Maker<'a> {
    User,
    /// A confined command. The function says whether a value of `core.worktree` stays in the workspace.
    Command(&'a dyn Fn(&Path) -> bool),
}

pub fn is_harmless_change(before: &[u8], after: &[u8], maker: Maker) -> bool {
    let (Ok(before), Ok(after)) = (str::from_utf8(before), str::from_utf8(after)) else { return false };
    essential_lines(before, maker) == essential_lines(after, maker)
}

/// A new config without the lines that are not known to be harmless.
pub fn harmless_part(config: &[u8], maker: Maker) -> Vec<u8> {
    let text = String::from_utf8_lossy(config);
    let essential = essential_lines(&text, maker);
    // A line's place tells it from an equal one in another section.
    let is_harmless = |line: &&str| !essential.iter().any(|[_, other]| std::ptr::eq(*other, *line));
    let kept = Vec::from_iter(text.split('\n').filter(is_harmless)).join("\n");
    // Taking lines out can put another under a new header, so the result is judged again.
    if is_harmless_change(b"", kept.as_bytes(), maker) { kept.into() } else { Vec::new() }
}

/// The lines that are not known to be harmless, in order, each with the header above it.
fn essential_lines<'a>(text: &'a str, maker: Maker) -> Vec<[&'a str; 2]> {
    let mut essential = Vec::new();
    let mut header = "";
    let mut section = "";
    let mut continues_a_value = false;
    for line in text.split('\n') {
        let known_header = HEADER.captures(line).and_then(|found| found.get(1)).filter(|_| !continues_a_value);
        if let Some(name) = known_header {
            header = line;
            section = name.as_str();
        } else if continues_a_value || !(line.is_empty() || is_harmless_entry(section, line, maker)) {
            essential.push([header, line]);
            // A header in another form leaves the section in doubt.
            if line.trim_start().starts_with('[') {
                header = line;
                section = "";
            }
        }
        continues_a_value = line.trim_end().ends_with('\\');
    }
    essential
}

fn is_harmless_entry(section: &str, line: &str, maker: Maker) -> bool {
    let Some(found) = ENTRY.captures(line) else { return false };
    let entry = format!("{section}.{}={}", &found[1], &found[2]);
    match maker {
        _ if IS_TRACKING.is_match(&entry) => true,
        Maker::User => false,
        Maker::Command(is_inside) => match entry.strip_prefix("core.worktree=") {
            Some(folder) => !folder.contains(['#', ';', '~', '"']) && is_inside(folder.as_ref()),
            None => IS_SETUP.is_match(&entry),
        },
    }
}

/// The values of a key, in whichever section.
pub fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(|line| value_of(line, key))
}

pub fn value_of<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (name, value) = line.split_once('=')?;
    name.trim().eq_ignore_ascii_case(key).then(|| value.trim().trim_matches('"'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BASE: &str = "[core]\n\tbare = false\n\tpager = less\n";

    #[test]
    fn only_known_entries_are_harmless() {
        for (added, for_the_user, for_a_command) in [
            ("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n", true, true),
            ("[user]\n\tname = A B\n", false, true),
            ("[remote \"origin\"]\n\turl = git@example.com:a/b.git\n", false, true),
            ("[remote \"origin\"]\n\turl = ext::sh -c x\n", false, false),
            ("[branch \"a\"]\n\tremote = ext::sh\n", false, false),
            ("[core]\n\tfsmonitor = x\n", false, false),
            ("[branch \"a\"] [core] fsmonitor = x\n", false, false),
            ("[branch \"a\"]\n\tmerge = a\r[core]\n", false, false),
            ("[include]\n\tpath = x\n", false, false),
            ("[core]\n\tworktree = ..\n", false, true),
            ("[core]\n\tworktree = /\n", false, false),
            ("# a comment\n", false, false),
        ] {
            let after = format!("{BASE}{added}");
            let is_harmless = |maker| is_harmless_change(BASE.as_bytes(), after.as_bytes(), maker);
            let is_inside = |folder: &Path| folder.is_relative();
            assert_eq!(
                [is_harmless(Maker::User), is_harmless(Maker::Command(&is_inside))],
                [for_the_user, for_a_command],
                "{added}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// git itself is the judge of what a text means.
        #[test]
        fn a_harmless_change_alters_only_branches(
            lines in prop::collection::vec(prop::sample::select(vec![
                "[branch \"a\"]", "[core]", "\tremote = b", "\tpager = less", "\tmerge = c\\", "", "\tbare = false",
            ]), 0..3),
            at in 0..4_usize,
        ) {
            let mut after: Vec<_> = BASE.lines().collect();
            after.splice(at..at, lines);
            let after = after.join("\n") + "\n";
            if is_harmless_change(BASE.as_bytes(), after.as_bytes(), Maker::User) {
                let file = tempfile::NamedTempFile::new().unwrap();
                std::fs::write(&file, &after).unwrap();
                let listed = std::process::Command::new("git").args(["config", "--list", "--file"]).arg(file.path()).output();
                let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
                let others: Vec<_> = listed.lines().filter(|line| !line.starts_with("branch.")).collect();
                prop_assert_eq!(others, ["core.bare=false", "core.pager=less"]);
            }
        }
    }
}
