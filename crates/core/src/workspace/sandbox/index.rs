//! The few entries of a workspace that are hidden or protected, kept current without searching it for each command.
//!
//! The folders are searched once, and then watched for new entries. Where they cannot be watched, they are searched each time.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{fs, io};

use sys::Identity;
use sys::folder_watch::FolderWatch;

use super::boundary::Boundary;
use super::hide::is_dependency_folder;
use super::protected;

/// A search stops here, after a few seconds. It goes level by level, so it has seen the top of the workspace by then.
const MAX_ENTRIES: usize = 2_000_000;
/// All of a user's programs share one limit on watches, so some are left for the editor.
const MAX_WATCHES: usize = 100_000;
const SYSTEM_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

#[derive(Default)]
pub struct Index {
    /// The workspace needs more watches than there are. Trying again would only use up those of the user's editor.
    is_too_large_to_watch: bool,
    watch: Option<FolderWatch>,
    /// The search met its limit.
    pub is_partial: bool,
    /// The entries that `hide` names.
    pub hidden: BTreeSet<PathBuf>,
    /// The settings of agents and editors, and each `.git` that is not a folder.
    pub protected: BTreeSet<PathBuf>,
    /// Each folder with an entry named `HEAD`, as every git directory has.
    pub with_head: BTreeSet<PathBuf>,
    /// Of each root, when it was searched. No watch tells that a root has been replaced.
    root_identities: Vec<Option<Identity>>,
    /// Folders that could not be listed. They are tried again each time.
    unlisted: Vec<PathBuf>,
}

impl Index {
    pub fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    /// Afterwards it has every entry that exists now, and perhaps some that have been removed. Blocks.
    pub fn refresh(&mut self, boundary: &Boundary) {
        let root_identities: Vec<_> = boundary.searched.iter().map(|root| sys::files::identity(root).ok()).collect();
        let added = self.watch.as_mut().and_then(FolderWatch::take_added);
        match added.filter(|_| root_identities == self.root_identities) {
            Some(added) => {
                let mut folders = VecDeque::from(std::mem::take(&mut self.unlisted));
                for path in added {
                    let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
                    folders.extend(self.note(path, is_folder, boundary));
                }
                self.search(folders, boundary);
            }
            None if self.is_partial && self.watch.is_none() => {
                for entry in fs::read_dir(&boundary.cwd).into_iter().flatten().flatten() {
                    self.note(entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()), boundary);
                }
            }
            None => {
                let is_too_large_to_watch = self.is_too_large_to_watch;
                let watch = (!is_too_large_to_watch).then(FolderWatch::new).and_then(Result::ok);
                *self = Self { is_too_large_to_watch, watch, root_identities, ..Self::default() };
                let is_outermost = |root: &&PathBuf| {
                    let is_reached_from = |other: &PathBuf| {
                        let mut between = root.ancestors().take_while(|folder| folder != other);
                        other != *root && root.starts_with(other) && between.all(|it| is_searched(it, boundary))
                    };
                    !boundary.searched.iter().any(is_reached_from)
                };
                self.search(boundary.searched.iter().filter(is_outermost).cloned().collect(), boundary);
            }
        }
    }

    fn search(&mut self, mut folders: VecDeque<PathBuf>, boundary: &Boundary) {
        let mut entry_count = 0;
        let mut folder_count = 0;
        while let Some(folder) = folders.pop_front() {
            folder_count += 1;
            // The watch comes first, so that no entry can appear unseen between the two.
            let watched = self.watch.as_mut().map(|watch| watch.add(&folder));
            let is_out_of_watches =
                watched.is_some_and(|it| it.is_err_and(|it| it.kind() == io::ErrorKind::StorageFull));
            self.is_too_large_to_watch |= is_out_of_watches || folder_count > MAX_WATCHES;
            self.watch.take_if(|_| self.is_too_large_to_watch);
            let Ok(entries) = fs::read_dir(&folder) else {
                // git needs no listing to find a repository.
                folders.extend(Some(folder.join(".git")).filter(|git_dir| git_dir.is_dir()));
                self.with_head.extend(Some(folder.clone()).filter(|folder| folder.join("HEAD").exists()));
                if !self.unlisted.contains(&folder) && folder.exists() {
                    self.unlisted.push(folder);
                }
                continue;
            };
            for entry in entries.flatten() {
                entry_count += 1;
                folders.extend(self.note(entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()), boundary));
            }
            if entry_count > MAX_ENTRIES {
                self.is_partial = true;
                return;
            }
        }
    }

    /// Records an entry that matters. Returns it if it is a folder to search.
    fn note(&mut self, path: PathBuf, is_folder: bool, boundary: &Boundary) -> Option<PathBuf> {
        if boundary.hides(&path) {
            self.hidden.insert(path);
            return None;
        }
        let name = path.file_name()?;
        if name == "HEAD" {
            self.with_head.insert(path.parent()?.into());
        } else if (protected::is_settings(&path) || (name == ".git" && !is_folder))
            && !boundary.is_dotfile_at_home(&path)
        {
            self.protected.insert(path.clone());
        }
        Some(path).filter(|path| is_folder && is_searched(path, boundary))
    }
}

fn is_searched(folder: &Path, boundary: &Boundary) -> bool {
    !is_dependency_folder(folder)
        && !boundary.is_dotfile_at_home(folder)
        && !SYSTEM_FOLDERS.iter().any(|it| folder == *it)
}
