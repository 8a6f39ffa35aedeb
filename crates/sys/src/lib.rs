//! Every call that differs between operating systems. No other crate names a system, a signal or a descriptor.
//!
//! `unix/` serves Linux and macOS. Another system adds a folder beside it, with the same modules.

mod file_info;
#[cfg(unix)]
mod unix;

pub use file_info::{Entry, Identity, Kind, Metadata, Owner};
#[cfg(unix)]
pub use unix::{
    confine, errors, files, folder_watch, launch, lease, memory, own_process, paths, pipes, private, process, terminal,
    transport, tree, wakeups, watchdog,
};
