//! What an environment allows without asking, and what the user has granted on top.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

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

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Sandbox {
    FullAccess,
    Limited(SandboxRoots),
}

/// Relative roots start at each environment's folder.
#[derive(Clone, Debug, Default, Deserialize, TS)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct SandboxRoots {
    /// Default: file calls read the environment's folder, and commands read anything.
    readable_roots: Option<Vec<String>>,
    /// These are readable too. Default: none.
    writable_roots: Option<Vec<String>>,
    /// Whether commands may use the network. Default: false.
    network: Option<bool>,
}

impl TryFrom<Value> for Sandbox {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_str() {
            Some("read-only") => Ok(Self::Limited(SandboxRoots::default())),
            Some("workspace-write") => Ok(Self::workspace_write()),
            Some("full-access") => Ok(Self::FullAccess),
            Some(other) => Err(format!(
                "sandbox must be read-only, workspace-write, full-access or an object of roots, not {other:?}"
            )),
            None => serde_path_to_error::deserialize(value).map(Self::Limited).map_err(|error| error.to_string()),
        }
    }
}

impl Sandbox {
    pub fn workspace_write() -> Self {
        Self::Limited(SandboxRoots { writable_roots: Some(vec![".".into()]), ..SandboxRoots::default() })
    }

    /// Blocks.
    pub(super) fn resolve(&self, fs: &dyn FileSystem) -> io::Result<Rights> {
        let Self::Limited(SandboxRoots { readable_roots: readable, writable_roots, network }) = self else {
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
            writable: resolve_all(writable_roots.as_deref().unwrap_or_default())?,
            network: *network == Some(true),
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
    /// Paths approved for a file call or a patch.
    pub files: Vec<ApprovedFile>,
    /// Commands that may run outside the sandbox.
    pub commands: Vec<ApprovedCommand>,
}

/// Covers this exact path, and nothing below it.
#[derive(Clone, Debug)]
pub struct ApprovedFile {
    pub path: PathBuf,
    pub for_writing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApprovedCommand {
    pub line: String,
    pub cwd: PathBuf,
}

impl Grants {
    pub fn extend(&mut self, more: Self) {
        self.permissions.extend(more.permissions);
        self.files.extend(more.files);
        self.commands.extend(more.commands);
    }
}
