//! Undoes what confined commands do to protected files, where the system could not stop them.
//!
//! A view makes the workspace's own settings and hooks read-only. It cannot do that for a file that does not exist yet, and
//! rules on the real file system cannot do it at all. So while commands run, all other protected files are compared with a
//! snapshot. One environment has one snapshot, or a command could take another's change for the state to keep.

mod acceptable;
mod undo;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::RandomState;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use sys::Identity;
use sys::files::{self as disk, Access};
pub use undo::{Change, Undone};

use self::acceptable::mark_as_written;
use super::boundary::Boundary;
use super::git;
use super::git_config::{Maker, is_harmless_change};
use super::index::Index;
use super::protected::{self, GIT_FILES};
use super::rules::is_within;
use super::snapshot::{self, Snapshot};

#[derive(Default)]
pub struct Protection(Mutex<State>);

#[derive(Default)]
struct State {
    index: Index,
    /// As the protected files were when they were last found to be in order.
    accepted: Snapshot,
    git_dirs: BTreeSet<PathBuf>,
    /// The git directories that appeared while confined commands ran, each with the id of the newest command then.
    made_by_commands: HashMap<PathBuf, u64>,
    /// The frozen files that have been replaced from outside since the oldest running command started.
    thawed: HashSet<PathBuf>,
    /// A fingerprint of each content that has been accepted.
    known_contents: HashSet<u64>,
    hasher: RandomState,
    commands: HashMap<u64, Watched>,
    last_id: u64,
}

/// One running command.
pub struct Watched {
    /// The protected paths that its view keeps read-only, each with the file that it named then.
    pub frozen: HashMap<PathBuf, Identity>,
    /// The protected paths that the user has let it write.
    pub granted: Vec<PathBuf>,
    /// Where the content of an undone change is kept.
    pub keep_in: PathBuf,
    pub undone: Vec<Arc<Undone>>,
}

/// What a command's layout needs to know about the workspace.
#[derive(Default)]
pub struct Survey {
    pub hidden: Vec<PathBuf>,
    /// The protected paths that a view should freeze: those of the workspace itself. A nested project's are only
    /// watched, so that the project can be deleted.
    pub anchored: Vec<PathBuf>,
    /// The workspace is too large to have been searched to its end.
    pub is_partial: bool,
}

/// The protection, locked between a survey and the start of the command that it is for.
pub struct Surveyed<'a> {
    state: MutexGuard<'a, State>,
    boundary: &'a Boundary,
    pub survey: Survey,
}

impl Surveyed<'_> {
    /// Returns the id for [`Protection::look`] and [`Protection::forget`]. Blocks.
    pub fn watch(mut self, command: Watched) -> io::Result<u64> {
        let state = &mut *self.state;
        if state.commands.is_empty() {
            state.accepted.clear();
            state.thawed.clear();
        }
        // What a running command can change has just been judged. Reading it again could accept its next change.
        let is_new = |root: &PathBuf| state.is_frozen(root) && !command.frozen.get(root).is_some_and(|_| root.is_dir());
        let more = snapshot::take(state.roots(self.boundary).into_iter().filter(is_new).collect::<Vec<_>>())?;
        state.accepted.extend(more);
        state.remember_accepted_contents();
        state.last_id += 1;
        state.commands.insert(state.last_id, command);
        Ok(state.last_id)
    }
}

impl Protection {
    /// Blocks.
    pub fn survey<'a>(&'a self, boundary: &'a Boundary) -> Surveyed<'a> {
        let mut state = self.0.lock();
        state.refresh(boundary);
        state.undo_changes(boundary);
        // Freezing a path makes each folder above it a mount of its own, out of which nothing can be renamed.
        let is_near_the_top =
            |folder: &Path| state.git_dirs.contains(folder) || boundary.rights.writable.iter().any(|it| it == folder);
        let is_worth_freezing =
            |path: &PathBuf| state.is_anchored(path, boundary) && path.parent().is_some_and(is_near_the_top);
        let survey = Survey {
            hidden: state.index.hidden.iter().cloned().collect(),
            anchored: state.roots(boundary).into_iter().filter(is_worth_freezing).collect(),
            is_partial: state.index.is_partial,
        };
        Surveyed { state, boundary, survey }
    }

    /// Undoes what has changed, and returns all that was undone since this command last looked. Blocks.
    pub fn look(&self, boundary: &Boundary, id: u64, is_routine: bool) -> Vec<Arc<Undone>> {
        let Some(mut state) = (if is_routine { self.0.try_lock() } else { Some(self.0.lock()) }) else {
            return Vec::new();
        };
        // Without a watch, finding new entries is a whole search, which is too much to do twice a second.
        if !is_routine || state.index.is_watching() {
            state.refresh(boundary);
        }
        state.undo_changes(boundary);
        state.commands.get_mut(&id).map(|command| std::mem::take(&mut command.undone)).unwrap_or_default()
    }

    /// Blocks.
    pub fn forget(&self, id: u64) {
        self.0.lock().commands.remove(&id);
    }

    /// Like [`Self::forget`], but gives up instead of waiting. Returns whether it has forgotten.
    pub fn try_forget(&self, id: u64) -> bool {
        self.0.try_lock().map(|mut state| state.commands.remove(&id)).is_some()
    }

    /// Runs a write of the host's own that the user has approved, so that it is not taken for a command's. Blocks.
    pub fn while_writing<T>(
        &self,
        boundary: &Boundary,
        paths: &[PathBuf],
        keep_in: Option<&Path>,
        write: impl FnOnce() -> T,
    ) -> T {
        let mut state = self.0.lock();
        if !state.commands.is_empty() {
            state.refresh(boundary);
            state.undo_changes(boundary);
        }
        let written = write();
        let Ok(now) = snapshot::take(paths.to_vec()) else { return written };
        for (path, keep_in) in paths.iter().flat_map(|path| Some(path).zip(keep_in)) {
            mark_as_written(keep_in, path, now.get(path));
        }
        state.accepted.retain(|known, _| !paths.iter().any(|path| is_within(known, path)));
        state.accepted.extend(now);
        written
    }

    /// Puts undone changes back. Blocks.
    pub fn redo(&self, boundary: &Boundary, undone: &Undone) -> io::Result<()> {
        let paths: Vec<_> = undone.changes.iter().map(|change| change.path.clone()).collect();
        self.while_writing(boundary, &paths, undone.kept_in.parent(), || undone.redo())
    }

    /// git changes its config by renaming a new file over it, which a view refuses. If the change is harmless, this
    /// writes it into the frozen file instead, and returns true. Blocks.
    pub fn replace_config(&self, id: u64, lock: &Path, config: &Path) -> io::Result<bool> {
        let state = self.0.lock();
        let is_frozen = state.commands.get(&id).is_some_and(|command| command.frozen.contains_key(config));
        let Some(git_dir) = config.parent().filter(|folder| is_frozen && state.git_dirs.contains(*folder)) else {
            return Ok(false);
        };
        let after = snapshot::read_small(lock)?;
        let maker = if state.made_by_commands.contains_key(git_dir) { Maker::Command(&|_| false) } else { Maker::User };
        if !is_harmless_change(&snapshot::read_small(config)?, &after, maker) {
            return Ok(false);
        }
        let mut file = disk::open(config, Access::Write)?;
        file.write_all(&after).and_then(|()| file.set_len(after.len() as u64))?;
        disk::remove(lock, false).map(|()| true)
    }
}

impl State {
    fn refresh(&mut self, boundary: &Boundary) {
        self.index.refresh(boundary);
        let Index { hidden, protected, with_head, .. } = &mut self.index;
        for paths in [hidden, protected, with_head] {
            paths.retain(|path| path.symlink_metadata().is_ok());
        }
        let git_dirs: BTreeSet<_> = self.index.with_head.iter().filter(|it| git::is_git_dir(it)).cloned().collect();
        if !self.commands.is_empty() {
            self.made_by_commands
                .extend(git_dirs.difference(&self.git_dirs).map(|folder| (folder.clone(), self.last_id)));
        }
        // A git directory stays one while its folder exists, or a command could hide its `HEAD` for a while.
        self.git_dirs.retain(|folder| folder.is_dir());
        self.git_dirs.extend(git_dirs);
        self.made_by_commands.retain(|folder, _| self.git_dirs.contains(folder));
    }

    /// The protected files and folders that commands can reach. They need not exist.
    fn roots(&self, boundary: &Boundary) -> BTreeSet<PathBuf> {
        let in_git_dirs = self.git_dirs.iter().flat_map(|folder| GIT_FILES.map(|name| folder.join(name)));
        let others = self.index.protected.iter().chain(&boundary.protected_paths).cloned();
        let is_writable =
            |path: &PathBuf| boundary.rights.writable.iter().any(|root| root != path && is_within(path, root));
        in_git_dirs.chain(others).filter(is_writable).collect()
    }

    /// Whether no running command can change the path.
    fn is_frozen(&self, path: &Path) -> bool {
        self.commands.values().all(|command| path.ancestors().any(|entry| command.frozen.contains_key(entry)))
    }

    /// Whether a protected path belongs to the workspace itself, and not to a project inside it.
    fn is_anchored(&self, path: &Path, boundary: &Boundary) -> bool {
        let own_git_dir =
            boundary.repository.as_ref().map_or_else(|| boundary.cwd.join(".git"), |it| it.common_dir.clone());
        let is_anchor = |entry: &Path| {
            let Some(folder) = entry.parent() else { return false };
            let is_in_a_submodule =
                folder.starts_with(own_git_dir.join("modules")) && !self.made_by_commands.contains_key(folder);
            match self.git_dirs.contains(folder) {
                true => {
                    (folder == own_git_dir || is_in_a_submodule) && GIT_FILES.iter().any(|name| entry.ends_with(name))
                }
                false => boundary.rights.writable.iter().any(|root| root == folder) && boundary.protects(entry),
            }
        };
        path == boundary.cwd.join(".git")
            || path.ancestors().any(|it| is_anchor(it) || boundary.protected_paths.iter().any(|own| own == it))
    }

    fn undo_changes(&mut self, boundary: &Boundary) {
        let Some(keep_in) = self.commands.values().next().map(|command| command.keep_in.clone()) else { return };
        // A frozen file is read too, for when it is replaced. A frozen folder can be large.
        let roots = self.roots(boundary).into_iter().filter(|root| !(self.is_frozen(root) && root.is_dir()));
        let Ok(mut now) = snapshot::take(roots.collect::<Vec<_>>()) else { return };
        // After the snapshot, so that what is still frozen was frozen when it was read.
        let Ok(users_folders) = self.thaw_replaced_paths() else { return };
        now.extend(users_folders);
        let paths: BTreeSet<_> = self.accepted.keys().chain(now.keys()).filter(|path| !self.is_frozen(path)).collect();
        let is_forbidden = |path: &&PathBuf| {
            self.accepted.get(*path) != now.get(*path) && !self.is_acceptable(path, now.get(*path), boundary, &keep_in)
        };
        let forbidden: Vec<_> = paths.into_iter().filter(is_forbidden).cloned().collect();
        for path in &forbidden {
            let config = now.get(path).and_then(|after| self.harmless_config(path, after, boundary));
            self.accepted.extend(config.map(|config| (path.clone(), config)));
        }
        if !forbidden.is_empty() {
            let undone = Arc::new(Undone::new(forbidden, &self.accepted, &now, &keep_in));
            self.commands.values_mut().for_each(|command| command.undone.push(undone.clone()));
            self.index.protected.extend(undone.changes.iter().flat_map(|change| protected_root(&change.path)));
            // Only what has been judged is accepted. The disk could already show the next change.
            for Change { path, .. } in undone.changes.iter().filter(|change| change.failure.is_none()) {
                now.remove(path);
                now.extend(self.accepted.get(path).map(|state| (path.clone(), state.clone())));
                let on_disk = snapshot::take([path.clone()]).unwrap_or_default();
                if on_disk.get(path) == now.get(path) {
                    mark_as_written(&keep_in, path, on_disk.get(path));
                }
            }
        }
        if self.accepted != now {
            self.accepted = now;
            self.remember_accepted_contents();
        }
    }

    /// Only a program outside the view can remove or replace a frozen path, and the view then stops covering it. A new
    /// file could since have been changed by a command, so it is judged like any other. Of a new folder there is nothing
    /// to compare with, so its files are accepted, and returned.
    fn thaw_replaced_paths(&mut self) -> io::Result<Snapshot> {
        let is_replaced = |(path, identity): &(&PathBuf, &Identity)| disk::identity(path).ok() != Some(**identity);
        let frozen = self.commands.values().flat_map(|command| &command.frozen);
        let replaced: BTreeSet<_> = frozen.filter(is_replaced).map(|(path, _)| path.clone()).collect();
        let is_a_new_folder = |path: &&PathBuf| self.is_frozen(path) && !self.accepted.contains_key(*path);
        let new_folders = snapshot::take(replaced.iter().filter(is_a_new_folder).cloned())?;
        self.accepted.retain(|path, _| !replaced.contains(path) || path.symlink_metadata().is_ok());
        self.accepted.extend(new_folders.clone());
        self.commands.values_mut().for_each(|command| command.frozen.retain(|path, _| !replaced.contains(path)));
        self.thawed.extend(replaced);
        Ok(new_folders)
    }
}

/// The protected entry that holds `path`. One that was put back has to be in the index again before the next look.
fn protected_root(path: &Path) -> Option<PathBuf> {
    path.ancestors()
        .find(|entry| protected::is_settings(entry) || *entry == path && entry.ends_with(".git"))
        .map(Into::into)
}
