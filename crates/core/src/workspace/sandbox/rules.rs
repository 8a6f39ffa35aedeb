//! What may be done with a path. File calls ask this directly, and a command's layout is made from the same answers.
//!
//! A root allows all that is below it. A restriction, such as a hidden or protected entry, holds below the roots above it,
//! and gives way only to a root at or below itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wire::sandbox::Access;

use super::boundary::Boundary;
use super::user_setup::UserSetup;
use super::{Rights, protected};

/// What the state folder holds. The folder itself can be one that the user also works in.
const IN_STATE_FOLDER: [&str; 5] = ["artifacts", super::store::FOLDER, "jobs.db", "jobs.db-wal", "jobs.db-shm"];

#[derive(Clone)]
pub struct Rules {
    pub boundary: Arc<Boundary>,
    pub granted: Rights,
    /// The conversation is a read-only agent's.
    pub is_read_only: bool,
    pub(super) setup: Option<Arc<UserSetup>>,
    /// The state folder and the parts of it that are hidden.
    pub(super) own_state: Vec<PathBuf>,
    /// The sandbox's temporary folders and caches, which even a read-only agent's commands can write.
    pub(super) scratch: Vec<PathBuf>,
}

/// Why a path has less access than was wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allowed,
    OutsideTheRoots,
    Hidden,
    Protected,
}

impl Rules {
    pub(super) fn new(boundary: Arc<Boundary>, granted: Rights, is_read_only: bool, state_dir: Option<&Path>) -> Self {
        let mut own_state = Vec::new();
        if let Some(state_dir) = state_dir.filter(|_| boundary.is_local) {
            own_state.extend(IN_STATE_FOLDER.map(|name| state_dir.join(name)));
            own_state.extend(Some(state_dir.into()).filter(|_| state_dir.ends_with("agent-tack")));
        }
        Self { boundary, granted, is_read_only, setup: None, own_state, scratch: Vec::new() }
    }

    /// For a file call, which has no need of the system's folders. Through `/proc` it would read the host's own memory.
    pub fn check(&self, path: &Path, is_writing: bool) -> Verdict {
        let wanted = if is_writing { Access::Write } else { Access::Read };
        let verdict = self.verdict(path, wanted, Access::Hidden);
        let makes_a_repository = is_writing && protected::makes_a_repository(path) && !self.boundary.is_full_access;
        let is_granted = || self.granted.writable.iter().any(|root| root == path);
        if verdict == Verdict::Allowed && makes_a_repository && !is_granted() { Verdict::Protected } else { verdict }
    }

    /// `default` is the access that the path has where no root covers it.
    pub(super) fn verdict(&self, path: &Path, wanted: Access, default: Access) -> Verdict {
        if default.max(self.by_roots(path, Path::new("/"))) < wanted {
            return Verdict::OutsideTheRoots;
        }
        if self.boundary.is_full_access {
            return Verdict::Allowed;
        }
        let restriction = |entry: &Path| {
            // Only the user can open what `hide` names. A toolchain or the workspace's own root cannot.
            if self.boundary.hides(entry) && self.by_grants(path, entry) < wanted {
                return Some(Verdict::Hidden);
            }
            let verdict = match entry {
                _ if self.is_private(entry) => Verdict::Hidden,
                _ if wanted == Access::Write && self.boundary.protects(entry) => Verdict::Protected,
                _ => return None,
            };
            (self.by_roots(path, entry) < wanted).then_some(verdict)
        };
        path.ancestors().find_map(restriction).unwrap_or(Verdict::Allowed)
    }

    pub(super) fn access(&self, path: &Path, default: Access) -> Access {
        let is_allowed = |wanted: &Access| self.verdict(path, *wanted, default) == Verdict::Allowed;
        [Access::Write, Access::Read].into_iter().find(is_allowed).unwrap_or(Access::Hidden)
    }

    /// Whether a search of `root`, which has been allowed, has to pass over `path`.
    pub fn hides_below(&self, root: &Path, path: &Path) -> bool {
        let is_hidden = |entry: &Path| {
            (self.boundary.hides(entry) || self.is_private(entry)) && self.check(path, false) != Verdict::Allowed
        };
        !self.boundary.is_full_access && path.ancestors().take_while(|entry| *entry != root).any(is_hidden)
    }

    /// The roots that a refusal names.
    pub fn roots(&self, is_writing: bool) -> impl Iterator<Item = &PathBuf> {
        [&self.boundary.rights, &self.granted]
            .into_iter()
            .flat_map(move |rights| rights.readable.iter().filter(move |_| !is_writing).chain(&rights.writable))
    }

    fn is_private(&self, entry: &Path) -> bool {
        self.own_state.iter().any(|own| own.as_os_str() == entry.as_os_str()) || self.boundary.is_dotfile_at_home(entry)
    }

    /// The most that the roots at or below `from` allow at `path`.
    fn by_roots(&self, path: &Path, from: &Path) -> Access {
        if covers(&self.scratch, path, from) {
            return Access::Write;
        }
        let is_toolchain = self.setup.as_ref().is_some_and(|setup| covers(&setup.readable, path, from));
        let by_settings = self.by_rights(&self.boundary.rights, path, from);
        by_settings.max(self.by_grants(path, from)).max(if is_toolchain { Access::Read } else { Access::Hidden })
    }

    fn by_grants(&self, path: &Path, from: &Path) -> Access {
        self.by_rights(&self.granted, path, from)
    }

    fn by_rights(&self, rights: &Rights, path: &Path, from: &Path) -> Access {
        match (covers(&rights.writable, path, from), self.is_read_only) {
            (true, false) => Access::Write,
            (true, true) => Access::Read,
            (false, _) if covers(&rights.readable, path, from) => Access::Read,
            (false, _) => Access::Hidden,
        }
    }
}

fn covers(roots: &[PathBuf], path: &Path, from: &Path) -> bool {
    roots.iter().any(|root| is_within(path, root) && is_within(root, from))
}

/// `Path::starts_with` for resolved paths, which are spelled in only one way. It is many times as fast.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| rest.first().is_none_or(|byte| *byte == b'/') || folder.ends_with(b"/"))
}

impl Rules {
    pub(super) fn has_open_network(&self) -> bool {
        !self.is_read_only && (self.boundary.rights.network || self.granted.network)
    }

    /// Runs a write that has been allowed. One to a protected file must not be taken for a command's, and undone. Blocks.
    pub fn while_writing<T>(&self, paths: &[PathBuf], write: impl FnOnce() -> T) -> T {
        let boundary = &self.boundary;
        let is_protected = paths.iter().any(|path| path.ancestors().any(|entry| boundary.protects(entry)));
        let stores = self.own_state.iter().map(PathBuf::as_path).find(|path| path.ends_with(super::store::FOLDER));
        if is_protected { boundary.protection.while_writing(boundary, paths, stores, write) } else { write() }
    }
}
