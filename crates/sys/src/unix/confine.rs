//! Has the operating system restrict a command or a cell worker.
//!
//! A command's files are limited by a [`View`] where the system allows one, and otherwise by rules on the real file
//! system. Its connections and signals go to a [`Supervisor`] in the host, which does them on its behalf.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;
pub mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;

#[cfg(target_os = "linux")]
use linux as system;
pub(crate) use system::{Confined, apply};
pub use system::{Connection, Family, Rename, Supervisor, SystemCall, View, build_view, has_rules};
#[cfg(not(target_os = "linux"))]
use unsupported as system;

/// Whether some systems of this kind can confine a command. Only trying tells whether this one can.
pub const IS_POSSIBLE: bool = cfg!(target_os = "linux");

/// A system call that the core has to decide. The command waits, and dropping the request refuses it.
pub enum Request {
    Connect(Connection),
    Rename(Rename),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Tcp(SocketAddr),
    /// A confined command can send no datagram. Its attempt is reported so that the failure can be explained.
    Udp(SocketAddr),
    /// The socket's path without links, or `@` and its abstract name.
    Unix(PathBuf),
}

/// Who listens at a destination.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    /// A command of the same [`Family`].
    Own,
    /// Another program on this machine.
    Local,
    /// The address is this machine's, and nothing listens there.
    Nobody,
    Remote,
}
