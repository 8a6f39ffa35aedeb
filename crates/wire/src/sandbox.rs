//! What the operating system is to let a command do. The core works this out, and `sys` enforces it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// In ascending order, so that the stricter of two is their minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

/// Holds for its path and all below it, down to the next rule. The path has no link in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathRule {
    pub path: PathBuf,
    pub access: Access,
    /// Only in a view: what the command finds at `path`, if not what is really there.
    pub source: Option<PathBuf>,
}

/// A symbolic link in a hidden folder, which a view has to keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

/// The files that a command can reach. Its first rule is for the root, and each rule comes before those below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub rules: Vec<PathRule>,
    pub links: Vec<Link>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub files: FileLimits,
    /// The command may connect anywhere. Otherwise the host decides each connection.
    pub has_open_network: bool,
    /// The host hears of each attempt to replace a file by renaming, so that it can allow one that a view refuses.
    pub reports_renames: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileLimits {
    /// The command joins a view of the file system that was built from a [`Layout`].
    View(ViewHandle),
    /// The command sees the real file system. A rule below a writable one has no effect.
    Rules(Vec<PathRule>),
}

/// The paths under which a keeper finds the parts of a view that the host holds open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewHandle {
    pub mounts: PathBuf,
    pub terminals: PathBuf,
    /// `None` if the view needed no user namespace, as for root.
    pub user: Option<PathBuf>,
}
