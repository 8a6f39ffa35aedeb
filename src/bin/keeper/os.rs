//! The keeper's calls that need `unsafe`.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::{env, io};

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{Pid, chdir, setsid};

use crate::wire::Exit;

/// Sheds the host's terminal, folder, descriptors and signal settings, so that no command inherits them.
pub fn leave_the_host_behind() {
    let _ = setsid();
    let _ = chdir("/");
    // SAFETY: this runs first, before anything in this process owns a descriptor above 2.
    unsafe { close_fds::close_open_fds(3, &[]) };
    // Rust ignores SIGPIPE here, and restores it in each child.
    for each in Signal::iterator().filter(|each| *each != Signal::SIGPIPE) {
        // SAFETY: the default action runs no code of ours.
        let _ = unsafe { signal(each, SigHandler::SigDfl) };
    }
    let _ = SigSet::empty().thread_set_mask();
}

/// Makes `entries`, each `NAME=value` and a NUL, the whole environment.
pub fn set_environment(entries: &[u8]) {
    let variables = entries.split(|&byte| byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=').filter(|at| *at > 0)?);
        Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
    });
    // SAFETY: the keeper has one thread, and its signal handlers do not read the environment.
    unsafe {
        env::vars_os().for_each(|(name, _)| env::remove_var(name));
        variables.for_each(|(name, value)| env::set_var(name, value));
    }
}

/// Runs `hook` in the child, between its fork and its exec.
pub fn before_exec(command: &mut Command, hook: impl FnMut() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: the keeper has one thread, so its child can run any code.
    unsafe { command.pre_exec(hook) };
}

/// Makes the command the leader of a new session, with its standard input as the controlling terminal.
pub fn lead_terminal(command: &mut Command) {
    before_exec(command, || {
        setsid()?;
        // SAFETY: this request takes an integer and touches no memory.
        Errno::result(unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY as _, 0) })?;
        Ok(())
    });
}

/// Reaps one child that has ended. nix's `waitpid` would lose one that a real-time signal killed.
pub fn reap() -> nix::Result<Option<(Pid, Exit)>> {
    let mut status = 0;
    // SAFETY: `status` is valid for the call.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) })?;
    let status = ExitStatus::from_raw(status);
    let exit = status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code);
    Ok((pid != 0).then(|| (Pid::from_raw(pid), exit)))
}
