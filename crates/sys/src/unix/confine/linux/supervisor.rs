//! Serves the system calls that one command's filter passes to the host.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::io::Interest;
use wire::sandbox::{Access, FileLimits};

use super::connection::{self, Connection};
use super::family::Family;
use super::file_calls::{self, Rename};
use super::notification::{Listener, Notification};
use crate::confine::Request;
use crate::process::Pid;

/// The command belongs to its family until this is dropped. From then on, the calls that it would serve fail.
pub struct Supervisor {
    listener: Listener,
    command: Arc<Supervised>,
}

struct Supervised {
    family: Arc<Family>,
    keeper: i32,
    /// `None` for a command in a view.
    writable: Option<Vec<PathBuf>>,
}

impl Supervisor {
    /// `notifications` came from `keeper`, when it started the command.
    pub fn new(notifications: File, keeper: Pid, family: Arc<Family>, files: &FileLimits) -> io::Result<Self> {
        let listener = Arc::new(crate::pipes::watch(notifications, Interest::READABLE)?);
        let writable = match files {
            FileLimits::View(_) => None,
            FileLimits::Rules(rules) => {
                Some(rules.iter().filter(|rule| rule.access == Access::Write).map(|rule| rule.path.clone()).collect())
            }
        };
        family.keepers.lock().insert(keeper.0);
        Ok(Self { listener, command: Arc::new(Supervised { family, keeper: keeper.0, writable }) })
    }

    /// `None` once the command has no process left.
    pub async fn next(&self) -> Option<SystemCall> {
        Some(SystemCall { call: Notification::next(&self.listener).await?, command: self.command.clone() })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.command.family.keepers.lock().remove(&self.command.keeper);
    }
}

pub struct SystemCall {
    call: Notification,
    command: Arc<Supervised>,
}

impl SystemCall {
    /// Answers the call, unless the core has to decide it. Blocks, because the caller's memory can be slow to read.
    pub fn serve(self) -> Option<Request> {
        let Self { call, command } = self;
        let open = file_calls::OPENS.iter().find(|open| open.number == call.call);
        let served = match (call.call, open, &command.writable) {
            (libc::SYS_connect, ..) => return Connection::read(call, &command.family).map(Request::Connect),
            (libc::SYS_socket, ..) => connection::make_socket(&call),
            (libc::SYS_socketpair, ..) => connection::make_pair(&call),
            (libc::SYS_kill, ..) => command.family.signal(&call, command.keeper),
            (libc::SYS_listen, ..) => {
                // A server that cannot be noted still runs, and counts as the user's.
                let _ = command.family.add_server(&call);
                call.resume();
                Ok(())
            }
            (_, Some(open), _) => file_calls::open_terminal(&call, open),
            (_, _, None) => return Rename::read(call).map(Request::Rename),
            (number, _, Some(writable)) if file_calls::CHANGES.contains(&number) => file_calls::change(&call, writable),
            (_, _, Some(writable)) => file_calls::move_or_link(&call, writable),
        };
        if served.is_err() {
            call.finish(served);
        }
        None
    }
}
