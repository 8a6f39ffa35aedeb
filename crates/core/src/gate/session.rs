//! The gate's state for one session: its queue, the prompts that it has sent, and its reservation, which the prompt
//! that is being sent holds.

use std::collections::{HashMap, VecDeque};

use super::history::Verdict;
use super::protocol::{Action, Behavior, Event, Outcome, Prompt, PromptId, SendOutcome, Token};

const MAX_QUEUED: usize = 1000;
/// If the host sends events, a busy session is polled only this often, in case its idle event was lost.
const SAFETY_POLL_MS: f64 = 5000.0;
/// Other retries slow down after the first few, to at most this many times their interval.
const MAX_BACKOFF: f64 = 8.0;
/// How long a blocking history is remembered when nothing is waiting on it.
const HISTORY_MEMORY_MS: f64 = 600_000.0;

/// The context for handling one event: the time, and the actions that result. This is not a model's turn.
pub struct Turn<'a> {
    pub now: f64,
    pub has_events: bool,
    pub last_token: &'a mut Token,
    pub actions: Vec<Action>,
}

impl Turn<'_> {
    fn token(&mut self) -> Token {
        *self.last_token += 1;
        *self.last_token
    }

    fn settle(&mut self, id: PromptId, result: Outcome) {
        self.actions.push(Action::Settle { id, result });
    }

    fn fail_unsent(&mut self, id: PromptId, reason: Option<&'static str>) {
        self.settle(id, Outcome::Failed { reason, dispatch_attempted: false });
    }
}

#[derive(Default)]
pub struct Session {
    reservation: Option<Reservation>,
    /// The waiting prompts, without the one that has the reservation.
    queue: VecDeque<Prompt>,
    /// For each key that was sent: the prompt's source, and when the key may be sent again.
    sent: HashMap<u128, (String, f64)>,
    /// When an event last said that a turn is running. `None` once the session is known to be idle.
    busy_since: Option<f64>,
    /// The fingerprint of the message that blocks prompts, and when it was first seen.
    blocking_history: Option<(u64, f64)>,
    /// How many times in a row the queue's head has been blocked. `retry_ms` is the wait before its next attempt.
    retries: i32,
    retry_ms: f64,
    timer: Option<(Token, Wait)>,
    /// Whether the timer holds the process open.
    keep_alive: bool,
}

struct Reservation {
    prompt: Prompt,
    phase: Phase,
    /// What the host has reported since the attempt began, or since its send did.
    saw_busy: bool,
    saw_idle: bool,
    saw_error: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Settling,
    Checking(Token),
    Sending,
    /// The host has accepted the prompt, but no turn has started yet.
    Starting,
    Held {
        until: f64,
        arrived: bool,
    },
}

/// What the timer is waiting for. The timer is not reset while this stays the same.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Settle(PromptId),
    Start(PromptId),
    Hold(f64),
    Retry(i32),
    Sweep,
}

impl Session {
    pub fn is_empty(&self) -> bool {
        self.reservation.is_none()
            && self.queue.is_empty()
            && self.sent.is_empty()
            && self.busy_since.is_none()
            && self.blocking_history.is_none()
    }

    pub fn handle(&mut self, event: Event, turn: &mut Turn) {
        self.reservation.take_if(|held| matches!(held.phase, Phase::Held { until, .. } if until <= turn.now));
        match event {
            Event::Dispatch(prompt) => self.dispatch(prompt, turn),
            Event::Cancel { id } => self.cancel(id, turn),
            Event::Release { holders, prefixes } => self.release(&holders, &prefixes, turn),
            Event::Timer { token } => self.on_timer(token, turn),
            Event::Status { token, busy } if self.phase() == Some(Phase::Checking(token)) => self.on_status(busy, turn),
            Event::History { token, verdict } if self.phase() == Some(Phase::Checking(token)) => {
                self.on_history(verdict, turn)
            }
            Event::Status { .. } | Event::History { .. } => {}
            Event::Sent { id, outcome } => self.on_sent(id, outcome, turn),
            Event::Busy => {
                self.busy_since = Some(turn.now);
                self.blocking_history = None;
                self.note(turn, |reservation| reservation.saw_busy = true);
            }
            Event::Idle => {
                self.busy_since = None;
                self.retries = 0;
                self.retry_ms = 0.0;
                self.note(turn, |reservation| reservation.saw_idle = true);
            }
            Event::Error => self.note(turn, |reservation| reservation.saw_error = true),
            Event::Deleted => self.clear("The session was deleted.", turn),
            Event::Clear => self.clear("The prompt gate was closed.", turn),
        }
        self.set_timer(turn);
    }

    fn phase(&self) -> Option<Phase> {
        self.reservation.as_ref().map(|reservation| reservation.phase)
    }

    // Admission

    fn dispatch(&mut self, prompt: Prompt, turn: &mut Turn) {
        let holder = self.reservation.as_ref().map(|reservation| &reservation.prompt);
        let ahead = holder.or(self.queue.front().filter(|_| prompt.behavior != Behavior::Once));
        let reserved = ahead.map(|ahead| Outcome::Reserved { reserved_by: ahead.source.clone() });
        let repeat = self.sent.get(&prompt.key).filter(|(_, until)| *until > turn.now);
        let repeat = repeat.map(|(source, _)| Outcome::Queued { queued_by: source.clone(), position: 0 });
        let is_blocked = reserved.is_some();
        let refusal = match prompt.behavior {
            Behavior::Defer => reserved.or(repeat),
            Behavior::Once => repeat.or(reserved),
            Behavior::Enqueue if self.merge(&prompt, turn) => return,
            Behavior::Enqueue => repeat,
        };
        match refusal {
            Some(result) => turn.settle(prompt.id, result),
            None if is_blocked => self.enqueue(prompt, turn),
            None => self.attempt(prompt, turn),
        }
    }

    fn merge(&self, prompt: &Prompt, turn: &mut Turn) -> bool {
        let holder = self
            .reservation
            .as_ref()
            .filter(|reservation| !matches!(reservation.phase, Phase::Held { arrived: false, .. }));
        // Merge into a `Defer` or `Once` prompt only after it has been sent. Until then it may give up, where this
        // prompt would wait.
        let holder = holder.filter(|holder| holder.prompt.behavior == Behavior::Enqueue || !holder.is_unsent());
        let queued = (1 + self.being_sent()..).zip(&self.queue);
        let Some((position, same)) = holder
            .map(|holder| (0, &holder.prompt))
            .into_iter()
            .chain(queued)
            .find(|(_, other)| other.key == prompt.key)
        else {
            return false;
        };
        let result = Outcome::Queued { queued_by: same.source.clone(), position };
        if position == 0 && matches!(self.phase(), Some(Phase::Held { .. })) {
            turn.settle(prompt.id, result);
        } else {
            turn.actions
                .extend([Action::Reply { id: prompt.id, result }, Action::Merge { id: prompt.id, into: same.id }]);
        }
        true
    }

    /// 1 if the reservation is held by an `Enqueue` prompt that is not yet through, which counts as the queue's head.
    /// Else 0.
    fn being_sent(&self) -> usize {
        let is_head = |holder: &Reservation| {
            holder.prompt.behavior == Behavior::Enqueue && (holder.is_unsent() || holder.phase == Phase::Sending)
        };
        self.reservation.as_ref().is_some_and(is_head).into()
    }

    fn enqueue(&mut self, prompt: Prompt, turn: &mut Turn) {
        let position = self.being_sent() + self.queue.len() + 1;
        if position > MAX_QUEUED {
            return turn.fail_unsent(prompt.id, Some("This session's queue is full: it holds 1,000 prompts."));
        }
        let holder = self.reservation.as_ref().filter(|_| position == 1);
        let queued_by = holder.map_or(&prompt, |holder| &holder.prompt).source.clone();
        turn.actions.push(Action::Reply { id: prompt.id, result: Outcome::Queued { queued_by, position } });
        self.queue.push_back(prompt);
    }

    // The steps of one attempt to send a prompt

    fn attempt(&mut self, prompt: Prompt, turn: &mut Turn) {
        let is_surely_busy = prompt.respects_busy
            && self.busy_since.is_some_and(|since| !prompt.asks_status || turn.now - since < SAFETY_POLL_MS);
        let settles = prompt.times.settle_ms > 0.0;
        self.reservation =
            Some(Reservation { prompt, phase: Phase::Settling, saw_busy: false, saw_idle: false, saw_error: false });
        if is_surely_busy {
            self.blocked(true, turn);
        } else if !settles {
            self.check_status(turn);
        }
    }

    fn check_status(&mut self, turn: &mut Turn) {
        let Some(Reservation { prompt, phase, .. }) = &mut self.reservation else { return };
        if !prompt.asks_status {
            return self.on_status(None, turn);
        }
        let token = turn.token();
        *phase = Phase::Checking(token);
        turn.actions.push(Action::CheckStatus { id: prompt.id, token, timeout_ms: prompt.times.status_timeout() });
    }

    fn on_status(&mut self, busy: Option<bool>, turn: &mut Turn) {
        let Some(Reservation { prompt, phase, saw_busy, .. }) = &mut self.reservation else { return };
        // Believe an idle answer only if no busy event came during the check, because the event is the newer of the
        // two.
        self.busy_since.take_if(|_| busy == Some(false) && !*saw_busy);
        if busy == Some(true) || (prompt.respects_busy && self.busy_since.is_some()) {
            self.blocking_history = None;
            self.blocked(true, turn);
        } else if prompt.reads_history {
            let token = turn.token();
            *phase = Phase::Checking(token);
            turn.actions.push(Action::ReadHistory { id: prompt.id, token, timeout_ms: prompt.times.history_timeout() });
        } else {
            self.send(turn);
        }
    }

    fn on_history(&mut self, verdict: Verdict, turn: &mut Turn) {
        let Some(Reservation { prompt, .. }) = &self.reservation else { return };
        if prompt.respects_busy && self.busy_since.is_some() {
            return self.blocked(true, turn);
        }
        // An unchanged history blocks only for `stale_history_ms`, because a turn that crashed or was aborted never
        // finishes in it.
        if let Verdict::Blocked(fingerprint) = verdict {
            self.blocking_history.take_if(|(seen, _)| *seen != fingerprint);
            if turn.now - self.blocking_history.get_or_insert((fingerprint, turn.now)).1 < prompt.times.stale_history_ms
            {
                return self.blocked(false, turn);
            }
        }
        self.send(turn);
    }

    fn blocked(&mut self, is_busy: bool, turn: &mut Turn) {
        let Some(Reservation { prompt, saw_idle, .. }) = self.reservation.take() else { return };
        if prompt.behavior != Behavior::Enqueue {
            return turn.settle(prompt.id, Outcome::Active);
        }
        self.retries = self.retries.saturating_add(1);
        self.retry_ms = match is_busy && turn.has_events {
            true if saw_idle && self.busy_since.is_none() => 0.0,
            true => SAFETY_POLL_MS,
            false => prompt.times.queue_retry_ms * 1.5_f64.powi(self.retries - 4).clamp(1.0, MAX_BACKOFF),
        };
        self.back_to_the_head(prompt, turn);
    }

    fn back_to_the_head(&mut self, prompt: Prompt, turn: &mut Turn) {
        turn.actions.push(Action::Reply {
            id: prompt.id,
            result: Outcome::Queued { queued_by: prompt.source.clone(), position: 1 },
        });
        self.queue.push_front(prompt);
    }

    fn send(&mut self, turn: &mut Turn) {
        let Some(reservation) = &mut self.reservation else { return };
        reservation.phase = Phase::Sending;
        reservation.saw_busy = false;
        reservation.saw_error = false;
        self.blocking_history = None;
        self.retries = 0;
        self.retry_ms = 0.0;
        turn.actions
            .push(Action::Send { id: reservation.prompt.id, timeout_ms: reservation.prompt.times.send_timeout() });
    }

    fn on_sent(&mut self, id: PromptId, outcome: SendOutcome, turn: &mut Turn) {
        let result = match outcome {
            SendOutcome::Accepted => Outcome::Dispatched,
            _ => Outcome::Failed { reason: None, dispatch_attempted: outcome != SendOutcome::Withdrawn },
        };
        // If the reservation was released during the send, only report the result.
        let Some(mut reservation) = self.reservation.take_if(|holder| holder.prompt.id == id) else {
            return turn.settle(id, result);
        };
        let Prompt { key, source, times, .. } = &reservation.prompt;
        let arrived = matches!(outcome, SendOutcome::Accepted | SendOutcome::Unknown);
        if arrived && times.dedupe_hold() > 0.0 {
            // Drop expired keys whenever the table would grow, so that it stays small in a session that is never idle.
            if self.sent.len() == self.sent.capacity() {
                self.sent.retain(|_, (_, until)| *until > turn.now);
                self.sent.reserve(self.sent.len());
            }
            self.sent.insert(*key, (source.clone(), turn.now + times.dedupe_hold()));
        }
        if outcome == SendOutcome::Accepted && turn.has_events {
            turn.actions.push(Action::Reply { id, result });
            reservation.phase = Phase::Starting;
            self.reservation = Some(reservation);
            return self.note(turn, |_| {});
        }
        turn.settle(id, result);
        reservation.phase = Phase::Held { until: turn.now + times.post_dispatch_hold_ms, arrived };
        self.reservation = Some(reservation)
            .filter(|held| held.prompt.times.post_dispatch_hold_ms > 0.0 && outcome != SendOutcome::Withdrawn);
    }

    /// Records an event on the reservation. If the prompt was waiting for its turn to start, a busy event or an error
    /// settles it.
    fn note(&mut self, turn: &mut Turn, record: impl FnOnce(&mut Reservation)) {
        self.reservation.as_mut().map(record);
        if let Some(ended) =
            self.reservation.take_if(|holder| holder.phase == Phase::Starting && (holder.saw_busy || holder.saw_error))
        {
            let failed = Outcome::Failed {
                reason: Some("The prompt was accepted, but the session reported an error before a turn started."),
                dispatch_attempted: true,
            };
            turn.settle(ended.prompt.id, if ended.saw_busy { Outcome::Dispatched } else { failed });
        }
    }

    // Cancelling, releasing and clearing

    fn cancel(&mut self, id: PromptId, turn: &mut Turn) {
        let queued = self.queue.iter().position(|prompt| prompt.id == id).and_then(|at| self.queue.remove(at));
        if queued.is_some() || self.reservation.take_if(|holder| holder.prompt.id == id && holder.is_unsent()).is_some()
        {
            turn.fail_unsent(id, None);
        }
    }

    fn release(&mut self, holders: &[String], prefixes: &[String], turn: &mut Turn) {
        let matches = |source: &String| {
            holders.contains(source)
                || prefixes.iter().any(|prefix| prefix.ends_with(':') && source.starts_with(prefix))
        };
        let Some(released) = self.reservation.take_if(|holder| matches(&holder.prompt.source)) else { return };
        turn.actions.push(Action::Released);
        self.sent.remove(&released.prompt.key);
        self.retries = 0;
        self.retry_ms = 0.0;
        if released.is_unsent() && released.prompt.behavior == Behavior::Enqueue {
            self.back_to_the_head(released.prompt, turn);
        } else {
            released.abandon("The reservation was released before the prompt was sent.", turn);
        }
    }

    fn clear(&mut self, reason: &'static str, turn: &mut Turn) {
        let Self { reservation, queue, timer, .. } = std::mem::take(self);
        self.timer = timer;
        reservation.into_iter().for_each(|holder| holder.abandon(reason, turn));
        queue.iter().for_each(|prompt| turn.fail_unsent(prompt.id, Some(reason)));
    }

    // The timer

    fn on_timer(&mut self, token: Token, turn: &mut Turn) {
        match self.timer.take_if(|(current, _)| *current == token).map(|(_, wait)| wait) {
            None => {}
            Some(Wait::Settle(_)) => self.check_status(turn),
            Some(Wait::Start(id)) => {
                self.reservation = None;
                turn.settle(
                    id,
                    Outcome::Failed {
                        reason: Some("The prompt was accepted, but it never started a turn."),
                        dispatch_attempted: true,
                    },
                );
            }
            Some(Wait::Sweep) => {
                self.sent.retain(|_, (_, until)| *until > turn.now);
                self.blocking_history.take_if(|(_, since)| turn.now - *since >= HISTORY_MEMORY_MS);
            }
            Some(Wait::Hold(_) | Wait::Retry(_)) if self.reservation.is_some() => {}
            Some(Wait::Hold(_) | Wait::Retry(_)) => self.drain(turn),
        }
    }

    fn drain(&mut self, turn: &mut Turn) {
        let Some(head) = self.queue.pop_front() else { return };
        // The safety poll's timer has fired, so age `busy_since` enough for a status check, even if the clock stood
        // still.
        if self.retry_ms >= SAFETY_POLL_MS {
            self.busy_since = self.busy_since.map(|since| since.min(turn.now - SAFETY_POLL_MS));
        }
        match self.sent.get(&head.key).filter(|(_, until)| *until > turn.now) {
            // A call that did not wait in the queue has sent the same prompt meanwhile.
            Some((source, _)) => turn.settle(head.id, Outcome::Queued { queued_by: source.clone(), position: 0 }),
            None => self.attempt(head, turn),
        }
    }

    /// Sets the timer for what the session waits for next. Even a queued prompt that could go at once waits for a
    /// timer, so that the caller of the previous send resumes first.
    fn set_timer(&mut self, turn: &mut Turn) {
        let has_queue = !self.queue.is_empty();
        let wait = match &self.reservation {
            Some(Reservation { phase: Phase::Settling, prompt, .. }) => Some(Wait::Settle(prompt.id)),
            Some(Reservation { phase: Phase::Starting, prompt, .. }) => Some(Wait::Start(prompt.id)),
            Some(Reservation { phase: Phase::Held { until, .. }, .. }) => Some(Wait::Hold(*until)),
            Some(_) => None,
            None if has_queue => Some(Wait::Retry(self.retries)),
            None => (!self.sent.is_empty() || self.blocking_history.is_some()).then_some(Wait::Sweep),
        };
        let is_awaited = self.reservation.as_ref().is_some_and(|holder| {
            holder.is_unsent() || (holder.phase == Phase::Starting && holder.prompt.has_listener)
        });
        let keep_alive = has_queue || is_awaited;
        let was_kept_alive = std::mem::replace(&mut self.keep_alive, keep_alive);
        if wait == self.timer.map(|(_, wait)| wait) {
            return turn.actions.extend((keep_alive != was_kept_alive).then_some(Action::KeepAlive { keep_alive }));
        }
        self.timer = wait.map(|wait| (turn.token(), wait));
        let Some((token, wait)) = self.timer else { return turn.actions.push(Action::ClearTimer) };
        let times = self.reservation.as_ref().map(|holder| holder.prompt.times).unwrap_or_default();
        let ms = match wait {
            Wait::Settle(_) => times.settle_ms,
            Wait::Start(_) => times.turn_start_timeout_ms,
            Wait::Hold(until) => until - turn.now,
            Wait::Retry(_) => self.retry_ms,
            Wait::Sweep if self.sent.is_empty() => HISTORY_MEMORY_MS,
            Wait::Sweep => self.sent.values().take(64).map(|(_, until)| until - turn.now).fold(0.0, f64::max),
        };
        turn.actions.push(Action::SetTimer { token, ms, keep_alive });
    }
}

impl Reservation {
    fn is_unsent(&self) -> bool {
        matches!(self.phase, Phase::Settling | Phase::Checking(_))
    }

    /// Settles the reservation's prompt, unless it is settled already, or will be when its send returns.
    fn abandon(self, reason: &'static str, turn: &mut Turn) {
        match self.phase {
            Phase::Settling | Phase::Checking(_) => turn.fail_unsent(self.prompt.id, Some(reason)),
            Phase::Starting => turn.settle(self.prompt.id, Outcome::Dispatched),
            Phase::Sending | Phase::Held { .. } => {}
        }
    }
}
