//! Enforces a cell worker's CPU limit from inside it, and ends the worker if the host has gone. It runs on a timer
//! signal, which interrupts even an engine's built-in.
#![allow(unsafe_code)]

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wire::cell::Breach;

use super::errors::checked;
use super::own_process::{exit_at_once, unblock_signals};
use super::process::{Pid, SIGNAL_EXIT_BASE};

/// The tick is counted in CPU time, so an idle worker is never woken.
const TICK: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 2000 };
const FATAL_SIGNALS: [libc::c_int; 6] =
    [libc::SIGTERM, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP];

static WATCHDOG: OnceLock<Watchdog> = OnceLock::new();
static CPU_DEADLINE_MS: AtomicU64 = AtomicU64::new(u64::MAX);

pub struct Watchdog {
    /// The host's id. A busy worker exits when its parent is no longer this process.
    /// A waiting one sees its socket close.
    pub host: Pid,
    pub heap_bytes: usize,
    /// Sends the output that is waiting. It runs in a signal handler, so it must not allocate or wait for a lock.
    pub flush: fn(),
}

impl Watchdog {
    pub fn start(self) -> io::Result<()> {
        WATCHDOG.get_or_init(|| self);
        handle(libc::SIGPROF, on_tick, libc::SA_RESTART)?;
        for signal in FATAL_SIGNALS {
            handle(signal, on_fatal_signal, libc::SA_ONSTACK)?;
        }
        unblock_signals();
        let timer = libc::itimerval { it_interval: TICK, it_value: TICK };
        // SAFETY: `timer` is valid for the call, and the old value is not asked for.
        checked(unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) }).map(drop)
    }
}

/// Lets the process use this much more CPU time.
pub fn allow_cpu(time: Duration) {
    let time_ms = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
    CPU_DEADLINE_MS.store(cpu_ms().saturating_add(time_ms), Relaxed);
}

fn handle(signal: libc::c_int, handler: extern "C" fn(libc::c_int), flags: libc::c_int) -> io::Result<()> {
    // SAFETY: all zeros is a valid action with an empty mask. Both handlers make only calls that are safe in one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        action.sa_flags = flags;
        checked(libc::sigaction(signal, &action, std::ptr::null_mut())).map(drop)
    }
}

extern "C" fn on_tick(_signal: libc::c_int) {
    let Some(watchdog) = WATCHDOG.get() else { return };
    if Pid(std::os::unix::process::parent_id() as i32) != watchdog.host {
        exit_at_once(0);
    }
    (watchdog.flush)();
    if cpu_ms() > CPU_DEADLINE_MS.load(Relaxed) {
        exit_at_once(Breach::Cpu as i32);
    }
    // Linux enforces the memory limit through `RLIMIT_DATA`. macOS does not, so there each tick checks the peak use.
    let max_resident_bytes = watchdog.heap_bytes.saturating_mul(2).saturating_add(32 << 20);
    if cfg!(target_os = "macos") && macos_peak_resident_bytes() > max_resident_bytes {
        exit_at_once(Breach::Heap as i32);
    }
}

extern "C" fn on_fatal_signal(signal: libc::c_int) {
    if let Some(watchdog) = WATCHDOG.get() {
        (watchdog.flush)();
    }
    exit_at_once(SIGNAL_EXIT_BASE + signal)
}

/// Returns the process's CPU time. It uses libc, because rustix's first reading of a clock makes system calls that the
/// worker's seccomp filter refuses.
fn cpu_ms() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

fn macos_peak_resident_bytes() -> usize {
    // SAFETY: all zeros is a valid `rusage`, and it is valid to write to.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss as usize
    }
}
