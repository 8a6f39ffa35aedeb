//! The rules of a file call. They are a command's, and a path in `/tmp` means the same file to both.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wire::sandbox::Access;

use super::Rights;
use super::boundary::Boundary;
use super::layout::TEMPORARY;
use super::method::{Method, method};
use super::rules::Rules;
use crate::error::Result;
use crate::workspace::Workspace;

pub struct FileRules {
    pub rules: Rules,
    /// The folder that stands in for `/tmp`, if one does.
    temporary: Option<PathBuf>,
}

impl FileRules {
    /// A file that a command has put in `/tmp` is really in the conversation's own folder. Blocks.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let Some((own, below)) = self.temporary.as_ref().zip(path.strip_prefix(TEMPORARY).ok()) else {
            return path.into();
        };
        let Some(first) = below.iter().next().filter(|name| *name != "..") else { return path.into() };
        // An empty folder there can be the place where a view shows a real one.
        let is_own =
            fs::read_dir(own.join(first)).map_or(own.join(first).exists(), |mut entries| entries.next().is_some());
        if is_own || Path::new(TEMPORARY).join(first).symlink_metadata().is_err() {
            own.join(below)
        } else {
            path.into()
        }
    }

    /// Adds the toolchains, if one of `paths` could be in one. Blocks.
    pub fn add_toolchains(&mut self, paths: &[PathBuf], host_env: &Arc<[u8]>) {
        let boundary = &self.rules.boundary;
        let is_refused = |path: &PathBuf| self.rules.check(path, false) != super::Verdict::Allowed;
        if boundary.is_local && paths.iter().any(is_refused) {
            self.rules.setup = Some(boundary.user_setup(host_env));
        }
    }
}

impl Workspace {
    /// `paths` are as the caller wrote them. `granted` is `None` for a call with a sandbox of its own.
    pub(in crate::workspace) async fn file_rules<'a>(
        &self,
        boundary: Arc<Boundary>,
        granted: Option<Rights>,
        mut paths: impl Iterator<Item = &'a Path>,
    ) -> Result<FileRules> {
        let has_own_sandbox = granted.is_none();
        let mut rules = self.rules(boundary, granted.unwrap_or_default());
        let is_temporary = |path: &Path| path.starts_with(TEMPORARY) && !path.starts_with(&rules.boundary.cwd);
        let is_limited = rules.boundary.is_local && !rules.boundary.is_full_access && !has_own_sandbox;
        let needs_temporary =
            is_limited && paths.any(is_temporary) && rules.command_access(TEMPORARY.as_ref()) == Access::Hidden;
        let mut temporary = None;
        match if needs_temporary { method().await? } else { None } {
            Some(Method::View) => {
                let confiner = self.confiner.clone();
                temporary =
                    Some(self.budget.blocking(move || confiner.scratch().map(|it| it.temporary.clone())).await??);
            }
            Some(Method::Rules) if rules.can_share(TEMPORARY.as_ref()) => rules.scratch.push(TEMPORARY.into()),
            _ => {}
        }
        rules.scratch.extend(temporary.clone());
        rules.scratch.extend(self.confiner.scratch.get().filter(|_| is_limited).map(|scratch| scratch.own.clone()));
        Ok(FileRules { rules, temporary })
    }
}
