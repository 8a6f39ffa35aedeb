//! The sandbox: what an environment allows without asking, and what the user has granted on top.
//!
//! `boundary` and `rules` say what may be done with a path, for file calls and commands alike. `confiner` turns that into
//! what `sys` enforces, and `supervision` follows one command. Nothing here knows a particular operating system.

mod boundary;
mod confiner;
mod denials;
mod file_rules;
mod git;
mod git_config;
mod hide;
mod hosts;
mod index;
mod layout;
mod method;
mod names;
mod network;
mod protected;
mod protection;
mod proxy;
mod rules;
mod secrets;
mod settings;
mod snapshot;
mod store;
mod substitutes;
mod supervision;
mod tool_settings;
mod toolchains;
mod user_setup;

use std::path::{Path, PathBuf};

pub use boundary::{Boundary, resolve_root};
pub use confiner::Confiner;
pub use hosts::HostPattern;
pub use method::can_confine;
pub use rules::{Rules, Verdict};
pub use settings::{Sandbox, SandboxSettings};
pub use supervision::Subject;

/// What is allowed beyond the defaults. Each root is resolved, and covers itself and all below it.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub hosts: Vec<HostPattern>,
    /// Every host, and every protocol.
    pub network: bool,
}

impl Rights {
    pub fn extend(&mut self, more: Self) {
        self.readable.extend(more.readable);
        self.writable.extend(more.writable);
        self.hosts.extend(more.hosts);
        self.network |= more.network;
    }

    pub fn allows_writing(&self, path: &Path) -> bool {
        self.writable.iter().any(|root| path.starts_with(root))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// From `request_permissions` and from questions about hosts. These widen file calls and commands alike.
    pub permissions: Rights,
    /// Paths approved for a file call or a patch.
    pub files: Vec<ApprovedFile>,
    /// Commands that may run outside the sandbox.
    pub commands: Vec<ApprovedCommand>,
    /// Commands that may run confined although the system cannot hide some files from them.
    pub exposed_commands: Vec<ApprovedCommand>,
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
        self.exposed_commands.extend(more.exposed_commands);
    }
}
