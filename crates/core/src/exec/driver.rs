//! The task that serves one command: it drains the output, stops the tree when asked, and decides when the command has ended.
//!
//! It goes on after that for as long as any process of the tree lives, so that survivors stay drained and owned.

use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use sys::pipes::WatchedPipe;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;
use wire::keeper::{Exit, ToKeeper};

use super::command::{Command, End, Stop};
use super::launcher::Relay;
use super::tree::{Event, Tree};
use super::{transcript, wait_for};
use crate::budget::{Budget, INLINE_BYTES};

/// After the leader has exited, its survivors' output is awaited until it pauses, but not for long.
const DRAIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_DRAIN: Duration = Duration::from_secs(2);
/// After this, what has outlived SIGKILL is reported instead of awaited.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_READ_BYTES: u64 = 512 << 10;

pub struct Driver {
    pub command: Arc<Command>,
    pub budget: Arc<Budget>,
    pub tree: Tree,
    /// `None` at its end.
    pub output: Option<WatchedPipe>,
    pub relay: Option<Box<dyn Relay>>,
    /// Survivors that hold the output open are an error.
    pub strict: bool,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    exit: Option<(Exit, Instant)>,
    stopped: bool,
    kill_at: Option<Instant>,
    give_up_at: Option<Instant>,
    counting: bool,
    ended: bool,
    widened: bool,
    /// The terminal has to render what it was given before more is read.
    is_screen_behind: bool,
}

enum Wake {
    Output,
    Rendered { is_behind: bool },
    Keeper(Event),
    Stop(Stop),
    Timer,
}

impl Driver {
    pub async fn run(mut self, mut stops: mpsc::UnboundedReceiver<Stop>, owner_closed: CancellationToken) {
        let mut owned = true;
        while !self.tree.is_empty() {
            let timer = self.next_timer();
            let wake = tokio::select! {
                biased;
                Some(stop) = stops.recv() => Wake::Stop(stop),
                () = owner_closed.cancelled(), if owned => {
                    owned = false;
                    Wake::Stop(Stop::Kill)
                }
                event = self.tree.next() => Wake::Keeper(event),
                () = async { sleep_until(timer.unwrap_or_else(Instant::now)).await }, if timer.is_some() => Wake::Timer,
                wake = next_output(&self.command, self.output.as_ref(), self.progress.is_screen_behind) => wake,
            };
            match wake {
                Wake::Output => {
                    if self.pump().await >= INLINE_BYTES as u64 {
                        self.budget.take_turn().await;
                    }
                }
                Wake::Rendered { is_behind } => self.progress.is_screen_behind = is_behind,
                Wake::Stop(stop) => self.stop(stop).await,
                Wake::Timer => self.on_timer().await,
                Wake::Keeper(Event::Exited(exit)) if self.relay.is_none() => self.exited(exit),
                Wake::Keeper(Event::Census(survivors)) if self.progress.counting => {
                    if let Some(overseer) = &self.command.overseer {
                        overseer.review().await;
                    }
                    self.end(survivors, None);
                }
                Wake::Keeper(Event::Lost) => {
                    self.drain().await;
                    self.end(
                        0,
                        Some("The process that watched this command was killed, so the command was stopped.".into()),
                    );
                }
                Wake::Keeper(_) => {}
            }
        }
        if let Some(overseer) = &self.command.overseer {
            overseer.end().await;
            let gives_up = owner_closed.child_token();
            if self.progress.stopped {
                gives_up.cancel();
            }
            let mut settled = overseer.settle(&gives_up);
            tokio::select! {
                () = &mut settled => {}
                Some(_) = stops.recv() => {
                    gives_up.cancel();
                    settled.await;
                }
            }
        }
        self.finish().await;
    }

    /// With no process left, all that they wrote is already in the pipe.
    async fn finish(mut self) {
        self.drain().await;
        self.output = None;
        if let Some(relay) = self.relay.as_ref().filter(|_| self.progress.kill_at.is_some()) {
            relay.stop(Stop::Kill).await;
        }
        let lost = self.relay.as_ref().filter(|_| self.progress.exit.is_none() && !self.progress.stopped);
        self.end(0, lost.map(|relay| relay.failure()));
        self.command.state.update(|state| (state.gone, state.input) = (true, None));
        let transcript = &self.command.transcript;
        if transcript.lock().await.is_on_disk() {
            let _ = transcript::persist(transcript).await;
            transcript.lock().await.free_buffer();
        }
    }

    /// Bounded, in case a process outside the tree has the pipe and keeps writing.
    async fn drain(&mut self) {
        for _ in 0..8 {
            if self.pump().await < MAX_READ_BYTES {
                return;
            }
        }
    }

    /// Reads what is there, up to a limit, and returns how many bytes that was.
    async fn pump(&mut self) -> u64 {
        let Some(output) = &self.output else { return 0 };
        let mut transcript = self.command.transcript.lock().await;
        let from = transcript.pending.len();
        // Taken before the read, so that clearing it cannot hide output that arrives meanwhile.
        let ready = futures_util::FutureExt::now_or_never(output.readable());
        let read = output.get_ref().take(MAX_READ_BYTES).read_to_end(&mut transcript.pending);
        let count = (transcript.pending.len() - from) as u64;
        let is_open = match read {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ready.and_then(Result::ok).iter_mut().for_each(|ready| ready.clear_ready());
                true
            }
            // A terminal that nobody has open any more gives an error where a pipe gives its end.
            read => read.is_ok() && count == MAX_READ_BYTES,
        };
        if count >= 1 << 16 && !std::mem::replace(&mut self.progress.widened, true) {
            sys::pipes::widen(output.get_ref());
        }

        let was_started = self.relay.as_ref().is_none_or(|relay| relay.has_started());
        self.relay.iter_mut().for_each(|relay| relay.filter(&mut transcript.pending, from));
        let bytes = &transcript.pending[from..];
        if capture(&self.command, bytes)
            && let Some(screen) = &self.command.screen
        {
            self.progress.is_screen_behind = screen.feed(bytes).await;
        }
        let is_full = transcript.is_full();
        drop(transcript);
        if is_full {
            let _ = transcript::persist(&self.command.transcript).await;
        }

        if !is_open {
            self.output = None;
        }
        if !was_started && self.relay.as_ref().is_some_and(|relay| relay.has_started()) {
            self.command.state.update(|state| state.started = true);
        }
        if let Some(exit) = self.relay.as_ref().and_then(|relay| relay.exit()) {
            self.exited(exit);
        }
        count
    }

    fn exited(&mut self, exit: Exit) {
        if self.progress.exit.is_none() {
            self.progress.exit = Some((exit, Instant::now()));
            self.command.state.update(|state| state.exit = Some(exit));
        }
    }

    async fn stop(&mut self, stop: Stop) {
        // A remote command that is on its way can be stopped only once it has said who it is.
        let deadline = Instant::now() + KILL_TIMEOUT;
        while self.relay.as_ref().is_some_and(|relay| !relay.has_started())
            && self.output.is_some()
            && timeout_at(deadline, readable(self.output.as_ref())).await.is_ok()
        {
            self.pump().await;
        }
        self.progress.stopped |= self.progress.exit.is_none();
        match (&self.relay, stop) {
            (_, Stop::Kill) => {}
            (Some(relay), _) => relay.stop(stop).await,
            (None, Stop::Interrupt) => self.tree.send(ToKeeper::Interrupt),
            (None, Stop::Terminate) => self.tree.send(ToKeeper::Terminate),
        }
        let kill_at = Instant::now() + stop.grace();
        self.progress.kill_at = Some(self.progress.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
        self.on_timer().await;
    }

    fn next_timer(&self) -> Option<Instant> {
        self.progress.kill_at.or(self.progress.give_up_at).or_else(|| self.drained_at())
    }

    /// When to stop waiting for the survivors' output.
    fn drained_at(&self) -> Option<Instant> {
        let (_, exited_at) = self.progress.exit.filter(|_| !self.progress.counting && !self.progress.ended)?;
        let paused_at = self.command.state.lock().silence.last_output().max(exited_at) + DRAIN_PAUSE;
        Some(match self.output {
            // A short-lived helper, or a relay, gets the pause to leave in.
            None => exited_at + DRAIN_PAUSE,
            Some(_) if self.strict => exited_at + MAX_DRAIN,
            Some(_) => paused_at.min(exited_at + MAX_DRAIN),
        })
    }

    async fn on_timer(&mut self) {
        let now = Instant::now();
        if self.progress.kill_at.take_if(|at| *at <= now).is_some() {
            if let Some(relay) = &self.relay {
                relay.stop(Stop::Kill).await;
            }
            self.tree.send(ToKeeper::Kill);
            self.progress.give_up_at = Some(Instant::now() + KILL_TIMEOUT);
        } else if self.progress.give_up_at.take_if(|at| *at <= now).is_some() {
            self.end(0, Some("Some of the command's processes could not be killed.".into()));
        } else if self.drained_at().is_some_and(|at| at <= now) {
            self.pump().await;
            // Output that was waiting to be read means that there was no pause.
            if self.drained_at().is_some_and(|at| at <= now) {
                self.progress.counting = true;
                self.tree.send(ToKeeper::Count);
            }
        }
    }

    fn end(&mut self, survivors: u32, error: Option<String>) {
        if std::mem::replace(&mut self.progress.ended, true) {
            return;
        }
        let incomplete = survivors > 0 && self.output.is_some();
        let strict_error =
            || "A process that the command started still holds its output open, so the captured output is incomplete.";
        let error = error.or_else(|| (incomplete && self.strict).then(|| strict_error().into()));
        let exit = self.progress.exit.map(|(exit, _)| exit);
        let end = End { at: Instant::now(), exit, stopped: self.progress.stopped, error, survivors, incomplete };
        self.command.state.update(|state| state.end = Some(end));
    }
}

/// Returns false if there is nothing to add to the unread output.
fn capture(command: &Command, bytes: &[u8]) -> bool {
    let mut state = command.state.lock();
    if bytes.is_empty() || state.end.is_some() {
        return false;
    }
    if state.capture(bytes) {
        drop(state);
        command.state.update(|_| ());
    }
    true
}

/// Waits for output, once the terminal and a waiting pattern have dealt with what came before.
async fn next_output(command: &Command, output: Option<&WatchedPipe>, is_screen_behind: bool) -> Wake {
    if let Some(screen) = command.screen.as_ref().filter(|_| is_screen_behind) {
        let input = command.state.lock().input.clone();
        return Wake::Rendered { is_behind: screen.render(input).await };
    }
    command.state.until(wait_for::has_caught_up).await;
    // A command that never stops printing must not keep other tasks from running.
    tokio::task::coop::consume_budget().await;
    readable(output).await;
    Wake::Output
}

async fn readable(output: Option<&WatchedPipe>) {
    match output {
        Some(output) => drop(output.readable().await),
        None => std::future::pending().await,
    }
}
