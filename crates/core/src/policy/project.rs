//! Decides which files belong to the project, and writes a path in the form that permission rules match against.

use std::path::{Path, PathBuf};

use crate::error::{Code, Result};

pub struct Project {
    /// The folder that relative patterns in rules start from.
    pub base: PathBuf,
    folders: Vec<PathBuf>,
    /// Whether files outside the project are also written relative to `base`, instead of by their absolute path.
    is_always_relative: bool,
}

impl Project {
    /// The project on this machine. A worktree of `/` means that there is no repository.
    pub fn local(directory: &Path, worktree: Option<&Path>, paths_from_worktree: bool) -> Result<Self> {
        // Resolve links in the project's folders, because the paths in requests have theirs resolved.
        let real = |path: &Path| {
            path.canonicalize().map_err(|error| Code::InvalidArguments.error(format!("{}: {error}", path.display())))
        };
        let worktree = real(worktree.unwrap_or(directory))?;
        let directory = real(directory)?;
        let base = if paths_from_worktree { worktree.clone() } else { directory.clone() };
        let repository = Some(worktree).filter(|worktree| worktree.parent().is_some());
        let folders = [directory].into_iter().chain(repository).collect();
        Ok(Self { base, folders, is_always_relative: paths_from_worktree })
    }

    pub fn remote(root: &str) -> Self {
        Self { base: root.into(), folders: vec![root.into()], is_always_relative: false }
    }

    pub fn contains(&self, path: &str) -> bool {
        self.folders.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    /// Writes `path` as rules name it. It is cleaned first, because a path that could not be resolved may still have
    /// `..` in it, which must not get it past a rule.
    pub fn spell(&self, path: &str) -> String {
        let is_relative = self.is_always_relative || self.contains(path);
        match pathdiff::diff_paths(path_clean::clean(path), &self.base).filter(|_| is_relative) {
            Some(relative) if relative.as_os_str().is_empty() => ".".into(),
            Some(relative) => relative.display().to_string(),
            None => path.into(),
        }
    }
}
