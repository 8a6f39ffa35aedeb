//! A patch as a unified diff, for hosts to show when they ask. No file has been read yet, so the line numbers mean
//! nothing.

use super::parse::{Action, FilePatch, Role};

/// The preview is cut here, because no user reads more before answering.
const MAX_LINES: usize = 10_000;

pub fn unified(files: &[FilePatch]) -> String {
    let mut diff = String::new();
    let mut room = MAX_LINES;
    for FilePatch { path, action } in files {
        let (from, to, hunks): (&str, &str, Vec<Vec<_>>) = match action {
            Action::Add(text) => {
                ("/dev/null", path, vec![text.lines().take(room).map(|line| (Role::Added, line)).collect()])
            }
            Action::Write(text) => {
                (path, path, vec![text.lines().take(room).map(|line| (Role::Added, line)).collect()])
            }
            Action::Replace(replacement) => {
                let removed = replacement.old.lines().take(room / 2).map(|line| (Role::Removed, line));
                (
                    path,
                    path,
                    vec![removed.chain(replacement.new.lines().take(room).map(|line| (Role::Added, line))).collect()],
                )
            }
            Action::Delete => (path, "/dev/null", Vec::new()),
            Action::Update { move_to, chunks } => {
                let hunks = chunks
                    .iter()
                    .take(room)
                    .map(|chunk| chunk.lines.iter().take(room).map(|step| (step.role, step.text)).collect());
                (path, move_to.unwrap_or(path), hunks.collect())
            }
        };
        let extent = match action {
            Action::Write(_) => " in place of all that the file has, if it exists",
            Action::Replace(replacement) if replacement.all => " at every place in the file",
            _ => "",
        };
        diff += &format!("--- {from}\n+++ {to}\n");
        for lines in &hunks {
            let lines = &lines[..lines.len().min(room)];
            room -= lines.len();
            let without = |other| lines.iter().filter(|(role, _)| *role != other).count();
            diff += &format!("@@ -1,{} +1,{} @@{extent}\n", without(Role::Added), without(Role::Removed));
            for (role, line) in lines {
                let mark = match role {
                    Role::Context => " ",
                    Role::Removed => "-",
                    Role::Added => "+",
                };
                diff.extend([mark, line, "\n"]);
            }
        }
    }
    diff
}
