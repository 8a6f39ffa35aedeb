//! What the keeper and the cell worker change about their own process. Each has one thread when it calls these.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use rustix::process::{chdir, setpgid, setsid};

const CLASSIC_SIGNALS: std::ops::Range<libc::c_int> = 1..32;

/// Sheds the host's terminal, folder, descriptors and signal settings, so that no command inherits them. Call it first.
pub fn detach_keeper() {
    let _ = setsid();
    let _ = chdir("/");
    close_inherited_files();
    // SIGPIPE is left alone: Rust's runtime ignores it in this process, and restores its default in each child.
    for signal in CLASSIC_SIGNALS.filter(|signal| *signal != libc::SIGPIPE) {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    unblock_signals();
}

/// Leaves the host's process group, so that a Ctrl-C for the host misses the worker. Call it first.
pub fn detach_worker() {
    let _ = setpgid(None, None);
    close_inherited_files();
}

/// Closes every descriptor above 2, because the host's other libraries may have opened files without close-on-exec.
fn close_inherited_files() {
    // SAFETY: this runs first, before anything in this process owns a descriptor above 2.
    unsafe { close_fds::close_open_fds(3, &[]) };
}

pub(super) fn unblock_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: the first call fills the set that the second one reads.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

/// Replaces this process's environment variables with `entries`, each of which is `NAME=value` followed by a NUL.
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
pub(super) fn before_exec(command: &mut Command, hook: impl FnMut() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: the keeper has one thread, so its child can run any code.
    unsafe { command.pre_exec(hook) };
}

/// Has `malloc` reuse blocks of up to this size. Fresh pages for each large reply cost more than copying it does.
pub fn keep_freed_memory(bytes: usize) {
    let bytes = bytes.min(16 << 20) as libc::c_int;
    #[cfg(target_env = "gnu")]
    // SAFETY: these only tune the allocator, and no other thread exists.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        libc::mallopt(libc::M_TRIM_THRESHOLD, bytes);
    }
    let _ = bytes;
}

/// Exits without running any exit handler, so it is safe to call inside a signal handler or an allocator.
pub fn exit_at_once(code: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(code) }
}
