//! Finds the repository that a workspace belongs to, whose files can lie outside the workspace.

use std::fs;
use std::path::{Path, PathBuf};

use super::git_config;
use super::protected::GIT_FILES;

pub struct Repository {
    /// The top of the working tree.
    pub top: PathBuf,
    /// Holds this working tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds the objects and branches. It differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// A repository at or above `home` is passed over: it is the user's dotfiles. Blocks.
    pub fn around(cwd: &Path, home: Option<&Path>) -> Option<Self> {
        let is_project = |folder: &&Path| *folder == cwd || home.is_none_or(|home| !home.starts_with(folder));
        cwd.ancestors().take_while(is_project).find_map(|top| {
            let git_dir = git_dir_of(&top.join(".git")).filter(|git_dir| is_git_dir(git_dir))?;
            let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or(git_dir.clone());
            Some(Self { top: top.into(), git_dir, common_dir })
        })
    }

    /// The config and hooks, and the files that the config names in their place. Blocks.
    pub fn protected_paths(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let mut paths: Vec<_> = [&self.git_dir, &self.common_dir]
            .iter()
            .flat_map(|folder| GIT_FILES.map(|name| folder.join(name)))
            .collect();
        let config = fs::read_to_string(self.common_dir.join("config")).unwrap_or_default();
        let named =
            |start: &Path, value: &str| start.join(super::boundary::expand_home(value, home)).canonicalize().ok();
        paths.extend(git_config::values(&config, "hookspath").filter_map(|value| named(&self.top, value)));
        paths.extend(git_config::values(&config, "path").filter_map(|value| named(&self.common_dir, value)));
        paths
    }
}

pub fn is_git_dir(folder: &Path) -> bool {
    ["objects", "commondir"].iter().any(|name| folder.join(name).symlink_metadata().is_ok())
        && folder.join("HEAD").symlink_metadata().is_ok()
}

/// Where an entry named `.git` leads, as a folder, a link or a file that names one.
pub fn git_dir_of(entry: &Path) -> Option<PathBuf> {
    if entry.is_dir() { entry.canonicalize().ok() } else { follow(entry, "gitdir:") }
}

/// The folder that a file names after `prefix`, relative to the file's own folder.
pub fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    // A pipe under this name would never end.
    file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() < 8192)?;
    let text = fs::read_to_string(file).ok()?;
    file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
}
