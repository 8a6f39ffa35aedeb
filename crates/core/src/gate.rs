//! The prompt gate: injected prompts reach a conversation once, in order, and never mid-turn.
//!
//! It is a state machine that owns no clock, timer or client. It is given an event and the time, and returns what to
//! do. An event touches one session, so its cost does not depend on how many there are.

pub mod history;
mod protocol;
mod session;
#[cfg(test)]
mod simulation;

use std::collections::{HashMap, VecDeque};

pub use protocol::{Action, Event};
use session::{Session, Turn};

/// How many deleted sessions are remembered. A host may still report a session as busy just after deleting it, which
/// must be ignored.
const DELETED_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Gate {
    sessions: HashMap<String, Session>,
    deleted: VecDeque<String>,
    /// Whether the host sends events about its turns, so that polling is only a safety net.
    has_events: bool,
    last_token: u64,
}

impl Gate {
    /// Applies one event to a session, and returns what the driver must do. `now` is in milliseconds, and may stand
    /// still or jump.
    pub fn handle(&mut self, session_id: &str, event: Event, now: f64) -> Vec<Action> {
        let is_session_event = matches!(event, Event::Busy | Event::Idle | Event::Error | Event::Deleted);
        self.has_events |= is_session_event;
        if matches!(event, Event::Busy) && self.deleted.iter().any(|id| id == session_id) {
            return Vec::new();
        }
        match event {
            Event::Deleted => self.deleted.push_back(session_id.into()),
            Event::Dispatch(_) => self.deleted.retain(|id| id != session_id),
            _ => {}
        }
        self.deleted.drain(..self.deleted.len().saturating_sub(DELETED_REMEMBERED));

        let session = self.sessions.entry(session_id.into()).or_default();
        let mut turn = Turn { now, has_events: self.has_events, last_token: &mut self.last_token, actions: Vec::new() };
        session.handle(event, &mut turn);
        if session.is_empty() {
            self.sessions.remove(session_id);
        }
        turn.actions
    }

    /// Says whether the host sends events about its turns, before the first one has arrived.
    pub fn expect_events(&mut self, expected: bool) {
        self.has_events = expected;
    }

    pub fn session_ids(&self) -> Vec<String> {
        self.sessions.keys().cloned().collect()
    }
}
