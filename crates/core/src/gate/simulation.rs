//! Random interleavings of everything that can happen to a gate, checked against what must never happen.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::Gate;
use super::history::Verdict;
use super::protocol::*;

const SESSIONS: usize = 4;

#[derive(Default)]
struct World {
    gate: Gate,
    now: f64,
    sessions: [Conversation; SESSIONS],
    prompts: Vec<Record>,
}

#[derive(Default)]
struct Conversation {
    timer: Option<(Token, f64)>,
    /// Checks and sends that the host has not answered yet.
    open: Vec<Action>,
    is_busy: bool,
    /// An event has told the gate that the session is busy, and nothing since has said otherwise.
    known_busy: bool,
    is_deleted: bool,
    /// The send that holds the reservation.
    sending: Option<PromptId>,
    last_queued_sent: Option<PromptId>,
}

struct Record {
    session: usize,
    behavior: Behavior,
    sends: u32,
    ends: u32,
}

impl World {
    fn tell(&mut self, index: usize, event: Event) {
        for action in self.gate.handle(&index.to_string(), event, self.now) {
            let session = &mut self.sessions[index];
            match action {
                Action::SetTimer { token, ms, .. } => session.timer = Some((token, self.now + ms)),
                Action::ClearTimer => session.timer = None,
                Action::Released => session.sending = None,
                Action::Reply { id, .. } => assert_eq!(self.prompts[id as usize].ends, 0, "a reply after the end"),
                Action::Settle { id, result } => {
                    let record = &mut self.prompts[id as usize];
                    record.ends += 1;
                    let was_sent =
                        matches!(result, Outcome::Dispatched | Outcome::Failed { dispatch_attempted: true, .. });
                    assert_eq!(record.sends, u32::from(was_sent), "{result:?} is not what happened");
                }
                Action::Merge { id, into } => {
                    assert_eq!(self.prompts[into as usize].ends, 0, "merged into a prompt that has ended");
                    self.prompts[id as usize].ends += 1;
                }
                Action::Send { id, .. } => {
                    let record = &mut self.prompts[id as usize];
                    record.sends += 1;
                    assert_eq!((record.sends, record.ends, record.session), (1, 0, index));
                    assert_eq!(session.sending.replace(id), None, "two sends in flight");
                    assert!(!session.known_busy, "a send in mid-turn");
                    if record.behavior == Behavior::Enqueue {
                        assert!(session.last_queued_sent.replace(id) < Some(id), "out of order");
                    }
                    session.open.push(action);
                }
                Action::CheckStatus { .. } | Action::ReadHistory { .. } => session.open.push(action),
                Action::KeepAlive { .. } => {}
            }
        }
    }

    fn dispatch(&mut self, session: usize, pick: usize) {
        let behavior = [Behavior::Enqueue, Behavior::Enqueue, Behavior::Defer, Behavior::Once][pick % 4];
        let bit = |number: usize| pick >> number & 1 == 1;
        let ms = |number: usize, ms: f64| if bit(number) { ms } else { 0.0 };
        let prompt = Prompt {
            id: self.prompts.len() as PromptId,
            source: format!("hook:{}", pick % 3),
            key: (pick % 7) as u128,
            behavior,
            respects_busy: true,
            asks_status: bit(2),
            reads_history: bit(3),
            has_listener: bit(4),
            times: Times { settle_ms: ms(5, 150.0), post_dispatch_hold_ms: ms(6, 2000.0), ..Times::default() },
        };
        self.prompts.push(Record { session, behavior, sends: 0, ends: 0 });
        self.sessions[session].is_deleted = false;
        self.tell(session, Event::Dispatch(prompt));
    }

    /// Answers one open call. With `pick` at 0 all goes well; otherwise it may have hung or failed.
    fn answer(&mut self, index: usize, pick: usize) {
        let session = &mut self.sessions[index];
        let Some(at) = pick.checked_rem(session.open.len()) else { return };
        let event = match session.open.remove(at) {
            Action::CheckStatus { token, .. } => {
                Event::Status { token, busy: (pick % 5 != 4).then_some(session.is_busy) }
            }
            Action::ReadHistory { token, .. } => Event::History {
                token,
                verdict: if pick % 3 == 2 { Verdict::Blocked(pick as u64 % 2) } else { Verdict::Clear },
            },
            Action::Send { id, .. } => {
                session.sending.take_if(|sending| *sending == id);
                Event::Sent {
                    id,
                    outcome: [SendOutcome::Accepted, SendOutcome::Refused, SendOutcome::Unknown][pick % 3],
                }
            }
            other => unreachable!("{other:?}"),
        };
        self.tell(index, event);
    }

    fn fire_timer(&mut self, index: usize) {
        if let Some((token, at)) = self.sessions[index].timer.take() {
            self.now = self.now.max(at);
            self.tell(index, Event::Timer { token });
        }
    }

    fn set_busy(&mut self, index: usize, busy: bool, with_event: bool) {
        let session = &mut self.sessions[index];
        session.is_busy = busy;
        session.known_busy = busy && !session.is_deleted && (with_event || session.known_busy);
        if with_event {
            self.tell(index, if busy { Event::Busy } else { Event::Idle });
        }
    }

    fn step(&mut self, kind: usize, session: usize, pick: usize, has_events: bool) {
        match kind {
            0..=4 => self.dispatch(session, pick),
            5..=9 => self.answer(session, pick),
            10..=13 => self.fire_timer(session),
            14 => self.now += (pick % 3000) as f64,
            15 => self.set_busy(session, true, has_events),
            // Some idle events are lost.
            16 | 17 => self.set_busy(session, false, has_events && !pick.is_multiple_of(5)),
            18 => self.tell(session, Event::Release { holders: vec![format!("hook:{}", pick % 3)], prefixes: vec![] }),
            19 => self.tell(session, Event::Cancel { id: (self.prompts.len().saturating_sub(pick % 8)) as PromptId }),
            20 if has_events => self.tell(session, Event::Error),
            21 if has_events && pick.is_multiple_of(4) => {
                let conversation = &mut self.sessions[session];
                conversation.is_deleted = true;
                conversation.known_busy = false;
                conversation.sending = None;
                self.tell(session, Event::Deleted);
            }
            _ => self.tell(session, Event::Timer { token: 0 }),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

    #[test]
    fn every_prompt_ends_once_in_order_and_never_in_mid_turn(
        has_events: bool,
        steps in prop::collection::vec((0..23_usize, 0..SESSIONS, 0..10_000_usize), 0..400),
    ) {
        let mut world = World::default();
        world.gate.expect_events(has_events);
        steps.into_iter().for_each(|(kind, session, pick)| world.step(kind, session, pick, has_events));

        for index in 0..SESSIONS {
            world.set_busy(index, false, has_events);
            for _ in 0..2000 {
                world.answer(index, 0);
                world.fire_timer(index);
            }
        }
        let ends: BTreeMap<_, _> = world.prompts.iter().map(|record| record.ends).enumerate().filter(|(_, ends)| *ends != 1).collect();
        prop_assert_eq!(ends, BTreeMap::new());
        prop_assert_eq!(BTreeSet::from_iter(world.gate.session_ids()), BTreeSet::new());
        prop_assert!(world.sessions.iter().all(|session| session.timer.is_none()));
    }
}
