//! The changes to protected files that are left alone.

use std::path::{Path, PathBuf};

use super::State;
use crate::workspace::sandbox::boundary::Boundary;
use crate::workspace::sandbox::git_config::{Maker, is_harmless_change};
use crate::workspace::sandbox::hide::is_dependency_folder;
use crate::workspace::sandbox::rules::is_within;
use crate::workspace::sandbox::snapshot::{Content, FileState};
use crate::workspace::sandbox::{git, protected};

impl State {
    /// Whether ordinary work makes such a change, and nothing would obey it that the user has not already trusted.
    pub(super) fn is_acceptable(&self, path: &Path, after: Option<&FileState>, boundary: &Boundary) -> bool {
        if self.commands.values().flat_map(|command| &command.granted).any(|granted| is_within(path, granted)) {
            return true;
        }
        let folder = path.parent().unwrap_or(path);
        let is_anchored = self.is_anchored(path, boundary);
        let Some(after) = after else {
            // A file that went with its whole repository is not put back alone.
            let is_git_gone = protected::is_git_file(path) && !path.ancestors().any(git::is_git_dir);
            return !is_anchored || is_git_gone;
        };
        let is_searched = |target: &Path| {
            let is_below =
                |root: &PathBuf| target.strip_prefix(root).is_ok_and(|it| !it.ancestors().any(is_dependency_folder));
            boundary.searched.iter().any(is_below)
        };
        let is_harmless = match path.file_name().and_then(|name| name.to_str()) {
            Some(".git") => !is_anchored && git::git_dir_of(path).is_some_and(|target| is_searched(&target)),
            Some("commondir") if self.git_dirs.contains(folder) => git::follow(path, "")
                .is_some_and(|target| self.git_dirs.contains(&target) && folder.starts_with(target)),
            Some("config" | "config.worktree") if self.git_dirs.contains(folder) => {
                let is_inside = |worktree: &Path| is_searched(&path_clean::clean(folder.join(worktree)));
                let maker =
                    if self.made_by_commands.contains(folder) { Maker::Command(&is_inside) } else { Maker::User };
                let before = self.accepted.get(path).map(FileState::bytes).unwrap_or_default();
                matches!(after.content, Content::Bytes(_)) && is_harmless_change(before, after.bytes(), maker)
            }
            _ => !is_anchored && self.is_in_a_new_checkout(path),
        };
        is_harmless || (!is_anchored && self.is_copy_of_an_accepted_file(path, after))
    }

    /// The settings in a project that a command has cloned are that project's. Its hooks are not cloned.
    fn is_in_a_new_checkout(&self, path: &Path) -> bool {
        let git_dir = path.ancestors().skip(1).find_map(|folder| git::git_dir_of(&folder.join(".git")));
        let is_nested = |git_dir: &PathBuf| self.made_by_commands.contains(git_dir);
        git_dir.as_ref().is_some_and(is_nested) && !path.ancestors().any(|folder| self.git_dirs.contains(folder))
    }

    /// This is so after a project has been moved or copied.
    fn is_copy_of_an_accepted_file(&self, path: &Path, after: &FileState) -> bool {
        let is_original =
            |(known, state): (&PathBuf, &FileState)| known.file_name() == path.file_name() && state == after;
        matches!(after.content, Content::Bytes(_)) && self.accepted.iter().any(is_original)
    }
}
