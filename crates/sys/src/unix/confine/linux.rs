//! Confines a command on Linux. The keeper itself stays free, to end the tree and take the next one.

mod caller;
mod connection;
mod family;
mod file_calls;
mod filter;
mod notification;
mod rules;
mod supervisor;
mod view;

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

pub use connection::Connection;
pub use family::Family;
pub use file_calls::Rename;
pub use rules::has_rules;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};
pub use supervisor::{Supervisor, SystemCall};
pub use view::{View, build_view};
use wire::keeper::Start;
use wire::sandbox::{Confinement, FileLimits};

use crate::own_process::before_exec;
use crate::transport::{receive, send};

/// What root needs to build and unpack files that other users own. With any other, it could leave the sandbox.
const HARMLESS_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// A command that will be confined when it is spawned.
pub(crate) struct Confined {
    from_child: UnixStream,
}

impl Confined {
    /// Call this once the command has been spawned. `None` if the system allows no supervisor, as when the host has
    /// one itself. The calls that a supervisor would decide are then refused.
    pub fn take_notifications(self) -> Option<File> {
        let mut files = Vec::new();
        self.from_child.set_nonblocking(true).and_then(|()| receive(&self.from_child, &mut [0], &mut files)).ok()?;
        files.pop()
    }
}

/// `terminal` is the command's own terminal device, which programs open by name.
pub(crate) fn apply(
    command: &mut Command,
    start: &Start,
    confinement: &Confinement,
    terminal: Option<&Path>,
) -> io::Result<Confined> {
    let (entrance, mut ruleset) = match &confinement.files {
        FileLimits::View(handle) => {
            (Some(view::Entrance::open(handle, &start.cwd)?), rules::beside_a_view(confinement)?)
        }
        FileLimits::Rules(path_rules) => (None, Some(rules::for_files(path_rules, terminal, confinement)?)),
    };
    let filter = filter::Filter::new(confinement, start.detach);
    let kept = capabilities(None)?.permitted & HARMLESS_CAPABILITIES;
    let (from_child, to_keeper) = UnixStream::pair()?;
    before_exec(command, move || {
        entrance.as_ref().map(view::Entrance::enter).transpose()?;
        set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?;
        set_no_new_privs(true)?;
        ruleset.take().map(|ruleset| ruleset.restrict_self()).transpose().map_err(io::Error::other)?;
        filter.install()?.map_or(Ok(()), |notifications| send(&to_keeper, &[0], &[&notifications]))
    });
    Ok(Confined { from_child })
}
