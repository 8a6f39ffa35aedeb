//! Starts the executables that ship beside the addon, each with a socket to the host as its standard input.
//!
//! The host never forks, installs no signal handler and waits for no child but these.

mod link;

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};

use futures_util::future::OptionFuture;
pub use link::{Receiver, Sender, batched};
use sys::process::Pid;
use sys::transport::HostEnd;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;

use crate::blocking::spawn_blocking;
use crate::budget::Budget;

/// Limits how many programs start at once. A start is mostly a wait for a CPU core, so a burst would fill the system's
/// run queue and delay the host's own thread.
static STARTING: Semaphore = Semaphore::const_new(2);

/// A running executable. Dropping this kills and reaps it.
pub struct Process {
    pid: Arc<OnceLock<Pid>>,
    stop: oneshot::Sender<()>,
    status: JoinHandle<io::Result<ExitStatus>>,
}

impl Process {
    /// `None` until the process has started.
    pub fn pid(&self) -> Option<Pid> {
        self.pid.get().copied()
    }

    /// Sends SIGTERM, if the process has started. It is not reaped before `self` is gone,
    /// so its id cannot have been reused.
    pub fn terminate(&self) -> bool {
        self.pid.get().is_some_and(|pid| pid.terminate())
    }

    pub fn children(&self) -> Vec<Pid> {
        self.pid.get().map_or(Vec::new(), |&pid| sys::tree::children(pid))
    }

    pub fn is_stopped(&self) -> bool {
        self.pid.get().is_some_and(|pid| pid.is_stopped())
    }

    /// Undoes a SIGSTOP, which a command can send to its keeper.
    pub fn resume(&self) {
        if let Some(pid) = self.pid.get() {
            pid.resume();
        }
    }

    /// Kills the process and tells how it ended, or why it never started.
    pub async fn stop(self) -> io::Result<ExitStatus> {
        drop(self.stop);
        self.status.await?
    }
}

/// Starts the executable `name` and returns at once: messages can be sent while it starts. If it cannot start, the
/// socket closes. With a `budget`, the start first waits behind that conversation's other starts.
pub fn start(
    name: &'static str,
    arguments: &[String],
    env: &[(String, String)],
    budget: Option<&Budget>,
) -> io::Result<(Process, Sender, Receiver)> {
    let (ours, theirs) = HostEnd::new()?;
    let (sender, receiver) = link::split(ours);
    let mut command = Command::new(sys::paths::beside_addon(name)?);
    command.args(arguments).env_clear().envs(env.iter().cloned());
    command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());

    let (stop, stopped) = oneshot::channel();
    let pid = Arc::new(OnceLock::new());
    let started = pid.clone();
    let own_starts = budget.map(|budget| budget.process_starts.clone());
    let status = tokio::spawn(async move {
        let own_turn = OptionFuture::from(own_starts.map(Semaphore::acquire_owned)).await;
        let turn = STARTING.acquire().await;
        let mut child = spawn_blocking(move || {
            let name = Path::new(command.get_program()).display().to_string();
            command.spawn().map_err(|error| {
                let is_broken = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
                let advice = if is_broken { ". Install agent-tack again, where programs may run" } else { "" };
                io::Error::new(error.kind(), format!("cannot start {name}: {error}{advice}"))
            })
        })
        .await??;
        drop((turn, own_turn));
        let pid = *started.get_or_init(|| Pid::of(&child));
        tracing::debug!(program = name, pid = pid.0, "a program started");
        let _ = stopped.await;
        child.kill()?;
        // Reap on a blocking thread, because the kernel takes a while to free a large heap.
        let status = spawn_blocking(move || child.wait()).await??;
        tracing::debug!(program = name, pid = pid.0, %status, "a program was ended, or had ended");
        Ok(status)
    });
    Ok((Process { pid, stop, status }, sender, receiver))
}
