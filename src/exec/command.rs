//! One command, as its driver and the two faces share it. Output and status are read under one lock.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::artifacts::Artifact;
use super::plain_text::PlainText;
use super::polling::Silence;
use super::screen::Screen;
use super::transcript;
use super::unread::{Excerpt, Unread};
use super::wire::Exit;
use crate::watched::Watched;

/// A pattern may span new output and this much of what came just before it.
const MATCH_OVERLAP_BYTES: usize = 4096;

pub struct Command {
    /// `None` if no process was needed.
    pub pid: Option<i32>,
    pub shown_cwd: String,
    pub(super) state: Watched<State>,
    pub(super) transcript: transcript::Shared,
    pub(super) stops: mpsc::UnboundedSender<Stop>,
}

/// Each ends the whole tree. The polite ones kill whatever is left after a grace.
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
    /// Behind a relay, the real command starts some time after the local process.
    pub started: bool,
    pub unread: Unread,
    pub total_bytes: u64,
    pub silence: Silence,
    /// `None` without open input.
    pub input: Option<Arc<File>>,
    pub terminal: Option<Terminal>,
    /// What a call is waiting to see. Taken when it is seen.
    pub awaited: Option<Arc<Regex>>,
    pub exit: Option<Exit>,
    pub end: Option<End>,
    /// No process of the tree is left.
    pub gone: bool,
}

pub(super) struct Terminal {
    pub screen: Screen,
    /// `None` if the caller wants the raw output.
    pub plain: Option<PlainText>,
}

/// How a command ended. It is set once the leader is reaped and its output has been drained.
#[derive(Clone, Debug)]
pub struct End {
    pub at: Instant,
    pub exit: Option<Exit>,
    /// We stopped it before its leader exited.
    pub stopped: bool,
    pub error: Option<String>,
    /// Processes that are still running.
    pub survivors: u32,
    /// They still hold the output open.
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
        // With no driver left, there is nothing to stop.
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
    pub fn first_characters(&self, count: usize) -> String {
        self.state.lock().peek().head.chars().take(count).collect()
    }

    /// The end of the unread output, as plain text.
    pub fn latest_output(&self, bytes: usize) -> String {
        PlainText::default().convert_part(&self.state.lock().unread.last(bytes))
    }

    /// Saves the whole output so far. If that fails, the reason joins `note`.
    pub(super) async fn artifact(&self, note: &mut Option<String>) -> Option<Artifact> {
        let failed = |reason| *note = Some(note.take().into_iter().chain([reason]).collect::<Vec<_>>().join(" "));
        transcript::persist(&self.transcript).await.map_err(failed).ok()
    }
}

impl State {
    pub fn new(unread_cap: usize, input: Option<File>, terminal: Option<Terminal>) -> Self {
        let (unread, silence, input) = (Unread::new(unread_cap), Silence::new(Instant::now()), input.map(Arc::new));
        Self {
            started: true,
            unread,
            total_bytes: 0,
            silence,
            input,
            terminal,
            awaited: None,
            exit: None,
            end: None,
            gone: false,
        }
    }

    /// Returns whether this was what a call is waiting for.
    pub fn capture(&mut self, bytes: &[u8]) -> bool {
        let seen = self.awaited.as_ref().is_some_and(|pattern| {
            let mut recent = self.unread.last(MATCH_OVERLAP_BYTES);
            recent.extend(bytes);
            match self.terminal.as_ref().and_then(|terminal| terminal.plain.as_ref()) {
                Some(_) => pattern.is_match(&PlainText::default().convert_part(&recent)),
                None => pattern.is_match(&String::from_utf8_lossy(&recent)),
            }
        });
        self.unread.push(bytes);
        self.total_bytes += bytes.len() as u64;
        self.silence.output(Instant::now());
        self.awaited.take_if(|_| seen).is_some()
    }

    pub fn peek(&self) -> Excerpt {
        let excerpt = self.unread.peek(self.end.is_some());
        match self
            .terminal
            .as_ref()
            .and_then(|terminal| terminal.plain.as_ref().filter(|_| !excerpt.head.is_empty()).cloned())
        {
            Some(mut plain) => plain.convert(excerpt),
            None => excerpt.into_text(),
        }
    }

    pub fn take(&mut self) -> Excerpt {
        let excerpt = self.unread.take(self.end.is_some());
        match self.terminal.as_mut().and_then(|terminal| terminal.plain.as_mut()) {
            Some(plain) => plain.convert(excerpt),
            None => excerpt.into_text(),
        }
    }
}
