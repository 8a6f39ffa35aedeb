//! The keeper's wait, which ends when a child exits, a signal tells the keeper to exit, or there is something to read.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::transport::ProgramEnd;

pub struct Wakeups {
    /// Becomes readable when a signal arrives, because each signal handler writes a byte to this socket's other end.
    signals: UnixStream,
    told_to_leave: Arc<AtomicBool>,
}

pub enum Source<'a> {
    Host(&'a ProgramEnd),
    Output(&'a File),
}

pub struct Wakeup {
    pub is_signalled: bool,
    pub is_readable: bool,
}

impl Wakeups {
    pub fn new() -> io::Result<Self> {
        let (signals, notifier) = UnixStream::pair()?;
        let told_to_leave = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, told_to_leave.clone())?;
        }
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, notifier.try_clone()?)?;
        }
        Ok(Self { signals, told_to_leave })
    }

    pub fn is_told_to_leave(&self) -> bool {
        self.told_to_leave.load(Relaxed)
    }

    pub fn wait(&self, source: Option<Source>, timeout: Option<Duration>) -> Wakeup {
        let signals = self.signals.as_fd();
        let [is_signalled, is_readable] = match source {
            Some(Source::Host(host)) => wait_readable([signals, host.as_fd()], timeout),
            Some(Source::Output(output)) => wait_readable([signals, output.as_fd()], timeout),
            None => [wait_readable([signals], timeout)[0], false],
        };
        if is_signalled {
            let _ = (&self.signals).read(&mut [0; 64]);
        }
        Wakeup { is_signalled, is_readable }
    }
}

/// Says for each source whether a read would return at once. A signal ends the wait early.
pub(super) fn wait_readable<const N: usize>(sources: [BorrowedFd; N], timeout: Option<Duration>) -> [bool; N] {
    let mut watched = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    // macOS refuses a timeout of more than 24 days.
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout.min(Duration::from_secs(86_400))).ok());
    let _ = poll(&mut watched, timeout.as_ref());
    watched.map(|source| !source.revents().is_empty())
}
