//! One system call that a command's filter has passed to the supervisor, and the ways to answer it.
//!
//! The caller's other threads can change its memory and descriptors at any time. So a call that is allowed on the
//! strength of what they hold is done by the supervisor, on copies. [`Notification::resume`] is only for a call that the
//! kernel will check itself, or that is judged by its plain arguments.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::unix::AsyncFd;

use super::caller::Caller;
use crate::errors::checked;

pub type Listener = Arc<AsyncFd<File>>;

/// The call fails with `EACCES` if this is dropped without an answer.
pub struct Notification {
    listener: Listener,
    id: u64,
    pub call: libc::c_long,
    pub arguments: [u64; 6],
    pub caller: Caller,
}

impl Notification {
    /// Waits for the next call. `None` once the filter has no process left.
    pub async fn next(listener: &Listener) -> Option<Self> {
        loop {
            let mut ready = listener.readable().await.ok()?;
            // Receiving blocks when nothing is waiting, whatever the file's flags.
            let mut state = [PollFd::new(listener.get_ref(), PollFlags::IN)];
            let _ = poll(&mut state, Some(&Timespec::default()));
            if state[0].revents().contains(PollFlags::HUP) {
                return None;
            }
            if !state[0].revents().contains(PollFlags::IN) {
                ready.clear_ready();
                continue;
            }
            // SAFETY: the structure is plain numbers, and the kernel wants it zeroed.
            let mut raw: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // This fails if a signal has just ended the call.
            if control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw).is_ok() {
                let caller = Caller { thread: raw.pid };
                let listener = listener.clone();
                return Some(Self { listener, id: raw.id, call: raw.data.nr.into(), arguments: raw.data.args, caller });
            }
        }
    }

    /// An argument of C's type `int`.
    pub fn number(&self, index: usize) -> libc::c_int {
        self.arguments[index] as libc::c_int
    }

    /// Call this after reading from `/proc`. If the caller has gone, its id may be another process's by now.
    pub fn check_is_waiting(&self) -> io::Result<()> {
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id }).map(drop)
    }

    /// Ends the call with 0 or an error, without the kernel doing it.
    pub fn finish(&self, outcome: io::Result<()>) {
        self.respond(outcome.err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EACCES)), 0);
    }

    /// Has the kernel do the call.
    pub fn resume(&self) {
        self.respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Ends the call with a new descriptor for `file`. Blocks.
    pub fn finish_with(&self, file: BorrowedFd, closes_on_exec: bool) -> io::Result<()> {
        self.add(file, libc::SECCOMP_ADDFD_FLAG_SEND as u32, 0, closes_on_exec).map(drop)
    }

    /// Gives the caller a new descriptor for `file`, and returns it. Blocks.
    pub fn give(&self, file: BorrowedFd, closes_on_exec: bool) -> io::Result<RawFd> {
        self.add(file, 0, 0, closes_on_exec)
    }

    /// Puts `file` behind one of the caller's descriptors. Blocks.
    pub fn replace(&self, descriptor: RawFd, file: BorrowedFd, closes_on_exec: bool) -> io::Result<()> {
        self.add(file, libc::SECCOMP_ADDFD_FLAG_SETFD as u32, descriptor, closes_on_exec).map(drop)
    }

    fn add(&self, file: BorrowedFd, flags: u32, descriptor: RawFd, closes_on_exec: bool) -> io::Result<RawFd> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd: descriptor as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    /// The kernel takes only the first answer, and none for a caller that has gone.
    fn respond(&self, error: libc::c_int, flags: u32) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error: -error, flags };
        let _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}

impl Drop for Notification {
    fn drop(&mut self) {
        self.respond(libc::EACCES, 0);
    }
}

fn control<T>(listener: &Listener, request: libc::Ioctl, argument: &mut T) -> io::Result<libc::c_int> {
    // SAFETY: each caller in this file passes the type that its request reads and writes.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) })
}
