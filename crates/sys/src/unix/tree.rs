//! Signals and reaps a keeper's process tree: its command and all that command's descendants.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[cfg(target_os = "linux")]
pub use linux::{RESCAN_INTERVAL, Tree, children};
#[cfg(target_os = "macos")]
pub use macos::{RESCAN_INTERVAL, Tree, children};
use rustix::process::Signal;
use wire::keeper::Exit;

use super::errors::checked;
use super::process::Pid;

pub struct Reaped {
    /// How the command's first process ended, if it was among those just reaped.
    pub leader_exit: Option<Exit>,
    pub is_empty: bool,
}

impl Tree {
    /// Sends SIGTERM to the tree's processes.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGKILL to the tree's processes. Their deaths can uncover more, so call this until the tree is empty.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
    }

    /// Reaps every child that has ended.
    pub fn reap(&mut self, leader: Option<Pid>) -> Reaped {
        let mut leader_exit = None;
        let has_children = loop {
            let mut status = 0;
            // SAFETY: `status` is valid to write to.
            match checked(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) }) {
                Ok(0) => break true,
                Ok(pid) if Some(Pid(pid)) == leader => leader_exit = Some(exit_of(ExitStatus::from_raw(status))),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => break false,
            }
        };
        Reaped { leader_exit, is_empty: self.is_empty(has_children) }
    }
}

fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code)
}
