//! Signals to other processes, and what their exit statuses mean.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use rustix::process::{self, Signal, WaitId, WaitIdOptions};

/// A shell that reports a death by signal exits with this plus the signal's number, and so does the cell worker.
pub(super) const SIGNAL_EXIT_BASE: i32 = 128;

/// A process id. It can be reused once its process is reaped, so signal it only as its parent,
/// or while the parent is known not to reap it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pid(pub i32);

impl Pid {
    pub fn of(child: &Child) -> Self {
        Self(child.id() as i32)
    }

    pub(super) fn own() -> Self {
        Self(std::process::id() as i32)
    }

    /// Sends SIGTERM. Returns whether the process was still there.
    pub fn terminate(self) -> bool {
        self.signal(Signal::TERM)
    }

    pub fn kill(self) {
        self.signal(Signal::KILL);
    }

    /// Sends SIGINT to the group that this process leads, as Ctrl-C would.
    pub fn interrupt_group(self) {
        self.signal_group(Signal::INT);
    }

    pub fn kill_group(self) {
        self.signal_group(Signal::KILL);
    }

    /// Whether this child of ours has been stopped, as by SIGSTOP.
    pub fn is_stopped(self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.valid().is_some_and(|pid| matches!(process::waitid(WaitId::Pid(pid), options), Ok(Some(_))))
    }

    pub fn resume(self) {
        self.signal(Signal::CONT);
    }

    pub(super) fn signal(self, signal: Signal) -> bool {
        self.valid().is_some_and(|pid| process::kill_process(pid, signal).is_ok())
    }

    pub(super) fn signal_group(self, signal: Signal) {
        let _ = self.valid().map(|pid| process::kill_process_group(pid, signal));
    }

    /// Returns the id if it is above 1. With a lower one, a signal could go to our own group or to every process.
    pub(super) fn valid(self) -> Option<process::Pid> {
        Some(self.0).filter(|id| *id > 1).and_then(process::Pid::from_raw)
    }
}

/// Returns the name of a signal, such as `SIGKILL`.
pub fn signal_name(number: i32) -> Option<&'static str> {
    #[cfg(target_os = "linux")]
    match number {
        // These signals exist only on Linux, and signal-hook does not know their names.
        libc::SIGPWR => return Some("SIGPWR"),
        libc::SIGSTKFLT => return Some("SIGSTKFLT"),
        _ => {}
    }
    signal_hook::low_level::signal_name(number)
}

/// The name of the signal that ended a cell worker.
pub fn ending_signal(status: ExitStatus) -> Option<&'static str> {
    ending_signal_number(status).and_then(signal_name)
}

/// Whether another process ended this cell worker, as opposed to a limit or a crash.
pub fn was_ended_from_outside(status: ExitStatus) -> bool {
    matches!(ending_signal_number(status), Some(libc::SIGKILL | libc::SIGTERM))
}

fn ending_signal_number(status: ExitStatus) -> Option<i32> {
    status.signal().or(status.code().map(|code| code - SIGNAL_EXIT_BASE))
}
