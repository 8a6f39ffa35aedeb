//! The state of one command, shared by its driver task and the `exec_command` and `bash` APIs. Its output and its
//! status are read under one lock.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use wire::keeper::Exit;

use super::artifacts::Artifact;
use super::launcher::Overseer;
use super::plain_text::{PlainText, is_redrawn};
use super::polling::Silence;
use super::screen::Screen;
use super::transcript;
use crate::budget::{Budget, Charge};
use crate::head_tail::{Buffer, Excerpt};
use crate::watched::Watched;

/// How much unread output a command keeps for a model.
/// This much is allowed even when the conversation's budget is full.
pub const DEFAULT_UNREAD_BYTES: usize = 256 << 10;

pub struct Command {
    /// `None` if the command was carried out without starting a process.
    pub pid: Option<i32>,
    pub shown_cwd: String,
    pub(super) state: Watched<State>,
    /// The contents of the command's terminal, or `None` if it has no terminal.
    pub(super) screen: Option<Screen>,
    /// `None` unless the command is confined.
    pub(super) overseer: Option<Arc<dyn Overseer>>,
    pub(super) transcript: transcript::Shared,
    pub(super) stops: mpsc::UnboundedSender<Stop>,
}

/// The ways to stop a command. Each ends its whole process tree:
/// `Interrupt` and `Terminate` kill whatever is left after a grace period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Interrupt,
    Terminate,
    Kill,
}

impl Stop {
    pub fn grace(self) -> Duration {
        Duration::from_millis(if self == Self::Kill { 0 } else { 500 })
    }
}

pub(super) struct State {
    /// Whether redrawn lines are shown as they ended up, even without a terminal.
    pub collapses_redraws: bool,
    /// Whether the command itself has started. Over SSH, that is some time after the local `ssh` process has.
    pub started: bool,
    pub unread: Buffer,
    max_unread_bytes: usize,
    charge: Charge,
    pub total_bytes: u64,
    pub silence: Silence,
    /// The command's standard input, or `None` if it has none or that was closed.
    pub input: Option<Arc<File>>,
    /// Converts terminal output to plain text. `None` without a terminal, or if the caller wants raw output.
    pub plain: Option<PlainText>,
    /// While a call waits for a pattern, this collects the output that has not been searched for the pattern yet.
    pub unmatched: Option<Vec<u8>>,
    pub exit: Option<Exit>,
    pub end: Option<End>,
    /// No process of the tree is left.
    pub gone: bool,
}

/// Output on its way to a reader. Turning it into text can take a while, so that happens outside the lock.
pub(super) struct RawOutput {
    pub bytes: Buffer,
    pub plain: Option<PlainText>,
    pub collapses_redraws: bool,
}

impl RawOutput {
    pub fn into_text(mut self) -> Converted {
        let excerpt = self.bytes.into_excerpt();
        let is_collapsed =
            self.collapses_redraws && self.plain.is_none() && (is_redrawn(&excerpt.head) || is_redrawn(&excerpt.tail));
        let text = match &mut self.plain {
            Some(plain) => plain.convert(excerpt),
            None if is_collapsed => PlainText::default().convert(excerpt),
            None => excerpt.into_text(),
        };
        Converted { text, plain: self.plain, is_collapsed }
    }
}

pub(super) struct Converted {
    pub text: Excerpt,
    /// A terminal's converter, which remembers an unfinished line for the next read.
    pub plain: Option<PlainText>,
    /// Whether output that came through a pipe has lost the earlier frames of its lines.
    pub is_collapsed: bool,
}

/// How a command ended. This is known once its first process, the leader, is reaped and its output has been drained.
#[derive(Clone, Debug)]
pub struct End {
    pub at: Instant,
    pub exit: Option<Exit>,
    /// Whether we stopped the command before its leader exited.
    pub stopped: bool,
    pub error: Option<String>,
    /// How many of the command's processes are still running.
    pub survivors: u32,
    /// Whether those surviving processes still hold the output open, so that more of it may come.
    pub incomplete: bool,
}

impl End {
    pub fn exited(exit: Exit) -> Self {
        Self { at: Instant::now(), exit: Some(exit), stopped: false, error: None, survivors: 0, incomplete: false }
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self.exit {
            Some(Exit::Code(code)) if !self.stopped => Some(code),
            _ => None,
        }
    }

    pub fn note(&self) -> Option<String> {
        let running = "Processes that it started are still running, until this session closes";
        match (self.incomplete && self.error.is_none(), self.survivors) {
            (true, _) => {
                Some(format!("{running}, so the captured output is incomplete. What they print goes to the artifact."))
            }
            (false, 1..) => Some(format!("{running}.")),
            (false, 0) => None,
        }
    }
}

impl Command {
    pub fn stop(&self, stop: Stop) {
        // Sending fails only when the driver task has ended, and then there is nothing to stop.
        let _ = self.stops.send(stop);
    }

    pub async fn ended(&self) {
        self.state.until(|state| state.end.is_some()).await;
    }

    /// Kills the tree and waits until it is gone, or has proved unkillable.
    pub async fn kill(&self) {
        self.stop(Stop::Kill);
        let _ = tokio::time::timeout(Duration::from_secs(5), self.state.until(|state| state.gone)).await;
    }

    /// The first characters of the output, which stay unread.
    pub fn first_characters(&self, count: Option<usize>) -> String {
        self.state.lock().peek().text.head.chars().take(count.unwrap_or(super::budget::PREVIEW_CHARACTERS)).collect()
    }

    /// The end of the unread output, as plain text.
    pub fn latest_output(&self, bytes: usize) -> String {
        PlainText::default().convert_part(&self.state.lock().unread.last(bytes))
    }

    /// Saves the whole output so far as an artifact. If that fails, the reason is appended to `note`.
    pub(super) async fn artifact(&self, note: &mut Option<String>) -> Option<Artifact> {
        transcript::persist(&self.transcript).await.map_err(|reason| append(note, reason)).ok()
    }

    /// Adds to `note` what the sandbox has denied.
    pub(super) async fn explain_denials(&self, output: &str, note: &mut Option<String>) {
        if let Some(overseer) = &self.overseer
            && let Some(denials) = overseer.explain(output).await
        {
            append(note, denials);
        }
    }
}

fn append(note: &mut Option<String>, more: String) {
    *note = Some(note.take().map_or(more.clone(), |note| format!("{note} {more}")));
}

impl State {
    pub fn new(max_unread_bytes: usize, budget: &Arc<Budget>) -> Self {
        Self {
            started: true,
            unread: Buffer::new(max_unread_bytes),
            max_unread_bytes,
            charge: budget.empty_charge(),
            total_bytes: 0,
            silence: Silence::new(Instant::now()),
            input: None,
            plain: None,
            collapses_redraws: false,
            unmatched: None,
            exit: None,
            end: None,
            gone: false,
        }
    }

    /// Adds `bytes` to the unread output. Returns whether a call is waiting to search them for a pattern.
    pub fn capture(&mut self, bytes: &[u8]) -> bool {
        // With the budget full, the buffer stops growing.
        // What it drops is still in the artifact, and the result says so.
        if !self.charge.budget().can_spare(bytes.len()) {
            self.unread.stop_growing(DEFAULT_UNREAD_BYTES);
        }
        self.unread.push(bytes);
        self.charge.overdraw(self.unread.held_bytes());
        self.total_bytes += bytes.len() as u64;
        self.silence.output(Instant::now());
        self.unmatched.as_mut().map(|unmatched| unmatched.extend(bytes)).is_some()
    }

    /// Returns the start and the end of the unread output, which stays unread.
    pub fn peek(&self) -> Converted {
        self.peek_raw(DEFAULT_UNREAD_BYTES).into_text()
    }

    pub fn peek_raw(&self, max_bytes: usize) -> RawOutput {
        RawOutput {
            bytes: self.unread.peek(max_bytes, self.end.is_some()),
            plain: self.plain.clone(),
            collapses_redraws: self.collapses_redraws,
        }
    }

    pub fn take(&mut self) -> RawOutput {
        self.charge.overdraw(0);
        RawOutput {
            bytes: self.unread.take(self.max_unread_bytes, self.end.is_some()),
            plain: self.plain.clone(),
            collapses_redraws: self.collapses_redraws,
        }
    }
}
