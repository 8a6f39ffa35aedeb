//! The worker's process-level duties: leaving at once, and watching itself while a script is busy.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::time::ClockId;
use nix::unistd::{Pid, getppid, setpgid};

use crate::channel;
use crate::wire::Breach;

/// Counted in CPU time, so an idle worker is never woken.
const WATCHDOG_TICK: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 2000 };

static HOST: AtomicI32 = AtomicI32::new(0);
static CPU_DEADLINE_MS: AtomicU64 = AtomicU64::new(u64::MAX);
static MAX_RESIDENT_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

pub fn exit(code: i32) -> ! {
    channel::flush();
    // SAFETY: `_exit` runs no handler and is allowed anywhere, also inside a signal handler or an allocator.
    unsafe { libc::_exit(code) }
}

pub fn breach(breach: Breach) -> ! {
    exit(breach as i32)
}

pub fn host_socket() -> UnixStream {
    // SAFETY: the host passes its socket as standard input, which nothing else in this process uses.
    unsafe { UnixStream::from_raw_fd(libc::STDIN_FILENO) }
}

/// Leaves the host's process group, so that a Ctrl-C for the host misses the worker, and closes what the host's other
/// libraries opened without close-on-exec.
pub fn leave_the_host_behind() {
    let _ = setpgid(Pid::this(), Pid::this());
    // SAFETY: this runs first, before anything in this process owns a descriptor above 2.
    unsafe { close_fds::close_open_fds(3, &[]) }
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

/// Lets the process use this much more CPU time.
pub fn allow_cpu(time: Duration) {
    let time_ms = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
    CPU_DEADLINE_MS.store(cpu_ms().saturating_add(time_ms), Relaxed);
}

/// A waiting worker sees the host's death on its socket. A busy one is interrupted by this, even inside a built-in.
pub fn start_watchdog(host_pid: i32, heap_bytes: usize) -> io::Result<()> {
    HOST.store(host_pid, Relaxed);
    MAX_RESIDENT_BYTES.store(heap_bytes.saturating_mul(2).saturating_add(32 << 20), Relaxed);
    let action = SigAction::new(SigHandler::Handler(watch), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: `watch` only touches atomics and makes system calls that are safe in a signal handler.
    unsafe { sigaction(Signal::SIGPROF, &action) }?;
    let action = SigAction::new(SigHandler::Handler(last_words), SaFlags::SA_ONSTACK, SigSet::empty());
    for signal in [Signal::SIGTERM, Signal::SIGABRT, Signal::SIGBUS, Signal::SIGILL, Signal::SIGSEGV, Signal::SIGTRAP] {
        // SAFETY: `last_words` only writes to the socket and exits.
        unsafe { sigaction(signal, &action) }?;
    }
    SigSet::empty().thread_set_mask()?;
    let timer = libc::itimerval { it_interval: WATCHDOG_TICK, it_value: WATCHDOG_TICK };
    // SAFETY: `timer` is valid for the call, and the old value is not asked for.
    Errno::result(unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) })?;
    Ok(())
}

extern "C" fn watch(_signal: libc::c_int) {
    if getppid().as_raw() != HOST.load(Relaxed) {
        exit(0);
    }
    channel::flush();
    if cpu_ms() > CPU_DEADLINE_MS.load(Relaxed) {
        breach(Breach::Cpu);
    }
    // Linux enforces `RLIMIT_DATA`. macOS does not, so there the peak, which it gives in bytes, is watched.
    if cfg!(target_os = "macos")
        && getrusage(UsageWho::RUSAGE_SELF)
            .is_ok_and(|usage| usage.max_rss() as usize > MAX_RESIDENT_BYTES.load(Relaxed))
    {
        breach(Breach::Heap);
    }
}

/// Sends the output that is still in the outbox, and exits with the code that a shell would give.
extern "C" fn last_words(signal: libc::c_int) {
    exit(128 + signal)
}

fn cpu_ms() -> u64 {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(0, |time| Duration::from(time).as_millis() as u64)
}

/// Reports running out of memory as the heap limit, where Rust would abort with no reason that the host can see.
struct ExitWhenFull;

#[global_allocator]
static ALLOCATOR: ExitWhenFull = ExitWhenFull;

pub fn or_heap_breach<T>(allocation: *mut T) -> *mut T {
    if allocation.is_null() { breach(Breach::Heap) } else { allocation }
}

// SAFETY: every method forwards to `System` under the same contract.
unsafe impl GlobalAlloc for ExitWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_heap_breach(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_heap_breach(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above.
        or_heap_breach(unsafe { System.realloc(pointer, layout, new_size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
