//! The changes to protected files that are left alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use uuid::Uuid;

use super::State;
use crate::workspace::sandbox::boundary::Boundary;
use crate::workspace::sandbox::git_config::{Maker, harmless_part, is_harmless_change};
use crate::workspace::sandbox::hide::is_dependency_folder;
use crate::workspace::sandbox::rules::is_within;
use crate::workspace::sandbox::snapshot::{Content, FileState, MAX_FILE_BYTES};
use crate::workspace::sandbox::{git, protected};

/// Past this many remembered contents, the older ones are forgotten.
const MAX_KNOWN_CONTENTS: usize = 100_000;
/// How long another host's write explains a change. Each host looks twice a second.
const WRITE_MEMORY: Duration = Duration::from_secs(60);
/// A folder with one of these files holds copies of other projects, or what a build has made.
const MARKS_OF_COPIES: [&str; 2] = [".cargo-checksum.json", "CACHEDIR.TAG"];

impl State {
    /// Whether ordinary work makes such a change, and nothing would obey it that the user has not already trusted.
    pub(super) fn is_acceptable(
        &self,
        path: &Path,
        after: Option<&FileState>,
        boundary: &Boundary,
        keep_in: &Path,
    ) -> bool {
        let is_granted =
            self.commands.values().flat_map(|command| &command.granted).any(|granted| is_within(path, granted));
        if is_granted || was_written_by_a_host(keep_in, path, after) {
            return true;
        }
        let folder = path.parent().unwrap_or(path);
        let is_anchored = self.is_anchored(path, boundary);
        let before = self.accepted.get(path);
        let Some(after) = after else {
            // A file that went with its whole repository is not put back alone.
            let is_git_gone = protected::is_git_file(path) && !path.ancestors().any(git::is_git_dir);
            return !is_anchored || is_git_gone;
        };
        let is_harmless = match path.file_name().and_then(|name| name.to_str()) {
            Some(".git") => !is_anchored && git::git_dir_of(path).is_some_and(|target| is_searched(&target, boundary)),
            Some("commondir") if self.git_dirs.contains(folder) => git::follow(path, "")
                .is_some_and(|target| self.git_dirs.contains(&target) && folder.starts_with(target)),
            _ if self.is_git_config(path) => {
                let before = before.map(FileState::bytes).unwrap_or_default();
                matches!(after.content, Content::Bytes(_))
                    && self.with_maker(path, boundary, |maker| is_harmless_change(before, after.bytes(), maker))
            }
            _ if self.is_in_a_git_dir(path) => false,
            // A file of this size is a program's log or database, and no setting.
            _ if before.is_some_and(|before| before.metadata.size > MAX_FILE_BYTES) => true,
            _ => !is_anchored && self.is_in_another_project(path, boundary),
        };
        // This is so after a project has been moved or copied, or a branch has been checked out again.
        is_harmless || (!is_anchored && self.known_contents.contains(&self.fingerprint(path, after)))
    }

    /// What a new config is taken back to. Without any, its repository would not work.
    pub(super) fn harmless_config(&self, path: &Path, after: &FileState, boundary: &Boundary) -> Option<FileState> {
        let is_new_config = self.is_git_config(path) && !self.accepted.contains_key(path);
        let Content::Bytes(bytes) = &after.content else { return None };
        let kept = is_new_config.then(|| self.with_maker(path, boundary, |maker| harmless_part(bytes, maker)))?;
        Some(FileState { content: Content::Bytes(kept), ..*after })
    }

    pub(super) fn remember_accepted_contents(&mut self) {
        if self.known_contents.len() > MAX_KNOWN_CONTENTS {
            self.known_contents.clear();
        }
        let fingerprints: Vec<_> = self.accepted.iter().map(|(path, state)| self.fingerprint(path, state)).collect();
        self.known_contents.extend(fingerprints);
    }

    /// The same content under the same name has the same effect, except that a file among an editor's settings could
    /// be named like a hook.
    fn fingerprint(&self, path: &Path, state: &FileState) -> u64 {
        let inode = (state.content == Content::Unknown).then_some([state.metadata.inode, state.metadata.size]);
        std::hash::BuildHasher::hash_one(
            &self.hasher,
            (self.is_in_a_git_dir(path), path.file_name(), &state.content, inode),
        )
    }

    fn with_maker<T>(&self, config: &Path, boundary: &Boundary, judge: impl FnOnce(Maker) -> T) -> T {
        let git_dir = config.parent().unwrap_or(config);
        let is_inside = |worktree: &Path| is_searched(&path_clean::clean(git_dir.join(worktree)), boundary);
        // Once the user has replaced a frozen config, further changes are most likely theirs too, such as a new remote.
        let is_being_set_up = self.made_by_commands.contains_key(git_dir) || self.thawed.contains(config);
        judge(if is_being_set_up { Maker::Command(&is_inside) } else { Maker::User })
    }

    fn is_git_config(&self, path: &Path) -> bool {
        (path.ends_with("config") || path.ends_with("config.worktree"))
            && path.parent().is_some_and(|it| self.git_dirs.contains(it))
    }

    fn is_in_a_git_dir(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.git_dirs.contains(folder))
    }

    /// The settings that come with a vendored package, or with a repository that is being cloned, are that project's.
    fn is_in_another_project(&self, path: &Path, boundary: &Boundary) -> bool {
        let is_being_cloned = |folder: &Path| {
            let made_at =
                git::git_dir_of(&folder.join(".git")).and_then(|git_dir| self.made_by_commands.get(&git_dir).copied());
            made_at.is_some_and(|newest_command| self.commands.keys().any(|id| *id <= newest_command))
        };
        let holds_copies =
            |folder: &Path| folder.ends_with("vendor") || MARKS_OF_COPIES.iter().any(|mark| folder.join(mark).exists());
        let mut folders = path.ancestors().skip(1).take_while(|folder| !is_within(&boundary.cwd, folder));
        folders.any(|folder| is_being_cloned(folder) || holds_copies(folder))
    }
}

fn is_searched(target: &Path, boundary: &Boundary) -> bool {
    let is_below = |root: &PathBuf| target.strip_prefix(root).is_ok_and(|it| !it.ancestors().any(is_dependency_folder));
    boundary.searched.iter().any(is_below)
}

/// Tells other hosts that watch the same files that this state is no command's work. Otherwise two would undo each
/// other for ever. The mark is in the state folder, where no command reaches.
pub fn mark_as_written(keep_in: &Path, path: &Path, state: Option<&FileState>) {
    let _ = fs::write(mark(keep_in, path, state), "");
}

fn was_written_by_a_host(keep_in: &Path, path: &Path, state: Option<&FileState>) -> bool {
    let written = mark(keep_in, path, state).metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|written| written.elapsed().unwrap_or_default() < WRITE_MEMORY)
}

/// The mark is for this very file, so that a command cannot bring an earlier state back under it.
fn mark(keep_in: &Path, path: &Path, state: Option<&FileState>) -> PathBuf {
    let version = state.map(|state| (state.metadata.inode, state.metadata.modified_ms, &state.content));
    let name = Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("{path:?}{version:?}").as_bytes());
    keep_in.join(format!("written-{}", name.simple()))
}
