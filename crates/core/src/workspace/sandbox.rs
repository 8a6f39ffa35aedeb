//! What an environment allows without asking, and what the user has granted on top.

use std::io;
use std::path::{Path, PathBuf};

use super::environment::FileSystem;
use super::resolve::resolve;
use crate::exec::Confinement;

/// What any program needs to start, for a command whose reading is limited.
const SYSTEM_FOLDERS: [&str; 12] = [
    "/bin",
    "/sbin",
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/proc",
    "/sys",
    "/dev/urandom",
];

#[derive(Clone, Debug)]
pub enum Sandbox {
    FullAccess,
    Limited {
        /// With `None`, file calls read the working folder, and commands, which need their toolchains, read anything.
        readable: Option<Vec<String>>,
        /// These are readable too.
        writable: Vec<String>,
        network: bool,
    },
}

impl Sandbox {
    pub fn read_only() -> Self {
        Self::Limited { readable: None, writable: Vec::new(), network: false }
    }

    pub fn workspace_write() -> Self {
        Self::Limited { readable: None, writable: vec![".".into()], network: false }
    }

    /// Blocks.
    pub(super) fn resolve(&self, fs: &dyn FileSystem) -> io::Result<Rights> {
        let Self::Limited { readable, writable, network } = self else {
            return Ok(Rights {
                readable: Vec::new(),
                writable: vec!["/".into()],
                network: true,
                commands_read_anything: true,
            });
        };
        let resolve_all = |roots: &[String]| roots.iter().map(|root| resolve(fs, root.as_ref(), true)).collect();
        Ok(Rights {
            readable: readable.as_deref().map_or_else(|| Ok(vec![fs.cwd().into()]), resolve_all)?,
            writable: resolve_all(writable)?,
            network: *network,
            commands_read_anything: readable.is_none(),
        })
    }
}

/// A sandbox with its roots resolved. Each root covers itself and all below it.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub network: bool,
    pub commands_read_anything: bool,
}

impl Rights {
    pub fn extend(&mut self, more: Self) {
        self.readable.extend(more.readable);
        self.writable.extend(more.writable);
        self.network |= more.network;
    }

    pub fn without_writing(mut self) -> Self {
        self.readable.append(&mut self.writable);
        Self { network: false, ..self }
    }

    pub fn allows(&self, path: &Path, write: bool) -> bool {
        self.writable.iter().chain(self.readable.iter().filter(|_| !write)).any(|root| path.starts_with(root))
    }

    pub fn confinement(mut self, scratch: &Path) -> Confinement {
        let system: &[&str] = if self.commands_read_anything { &["/"] } else { &SYSTEM_FOLDERS };
        // The keeper takes no root that has a link in it, since a command could have put one there.
        self.readable.extend(system.iter().filter_map(|folder| std::fs::canonicalize(folder).ok()));
        self.writable.extend(scratch.canonicalize());
        Confinement { readable: self.readable, writable: self.writable, network: self.network }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// From `request_permissions`. These widen file calls and commands alike.
    pub permissions: Rights,
    /// Paths approved for a file call or a patch. Each covers that exact path. The flag is true for writing.
    pub files: Vec<(PathBuf, bool)>,
    /// Command lines that may run outside the sandbox, each with the working folder for which it was approved.
    pub commands: Vec<(String, PathBuf)>,
}

impl Grants {
    pub fn extend(&mut self, more: Self) {
        self.permissions.extend(more.permissions);
        self.files.extend(more.files);
        self.commands.extend(more.commands);
    }
}
