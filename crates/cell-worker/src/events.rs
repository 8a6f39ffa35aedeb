//! A script's event loop, which hands it tool replies and due timers one at a time.
//!
//! The loop either runs freely or is stepped by the host. In a step, the script handles only the events that had queued
//! up when the step began. The worker then reports that it is idle, and freezes until the host starts the next step or
//! resumes it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use wire::cell::{FromWorker, Question, ToWorker};

use crate::channel::{self, Frame};

pub enum Event {
    /// Holds a [`ToWorker::Settle`].
    Reply(Frame),
    Timer(u32),
}

#[derive(Clone, Copy, Default)]
enum Pace {
    #[default]
    Free,
    /// The script is handling the events in `ready`. Later ones wait for the next step, which keeps steps repeatable.
    Step(u32),
    Frozen,
}

#[derive(Default)]
pub struct Events {
    pace: Pace,
    ready: VecDeque<Event>,
    /// Replies that have been read from the socket, but not yet moved to `ready`.
    held: Vec<Frame>,
    timers: BTreeSet<(Instant, u32)>,
    deadlines: HashMap<u32, Instant>,
}

impl Events {
    pub fn new(stepping: bool) -> Self {
        Self { pace: if stepping { Pace::Step(0) } else { Pace::Free }, ..Self::default() }
    }

    /// Returns how many timers are now set.
    pub fn set_timer(&mut self, id: u32, delay: Duration) -> usize {
        let deadline = Instant::now() + delay;
        self.timers.insert((deadline, id));
        self.deadlines.insert(id, deadline);
        self.deadlines.len()
    }

    pub fn pending_timers(&self) -> usize {
        self.deadlines.len()
    }

    pub fn clear_timer(&mut self, id: u32) {
        if let Some(deadline) = self.deadlines.remove(&id) {
            self.timers.remove(&(deadline, id));
        }
    }

    /// Blocks until there is something for the script to do.
    pub fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return event;
            }
            match self.pace {
                Pace::Step(step) => {
                    channel::send_now(&FromWorker::Idle(step));
                    self.pace = Pace::Frozen;
                }
                Pace::Frozen => self.accept(channel::receive()),
                Pace::Free => self.wait_freely(),
            }
        }
    }

    /// Asks the host and blocks for its answer. Replies that arrive first are kept for later.
    pub fn ask(&mut self, question: Question) -> Option<String> {
        channel::send_now(&FromWorker::Ask(question));
        loop {
            let frame = if channel::spin() { channel::receive_ready() } else { channel::receive() };
            if let ToWorker::Answer { exists } = frame.message() {
                return exists.then(|| String::from_utf8_lossy(frame.body()).into_owned());
            }
            self.accept(frame);
        }
    }

    /// Looks at the socket and at the timers on every round, so that neither starves the other.
    fn wait_freely(&mut self) {
        let deadline = self.timers.first().map(|(deadline, _)| *deadline);
        let timer_is_due = deadline.is_some_and(|deadline| deadline <= Instant::now());
        if self.held.is_empty() && ((!timer_is_due && channel::spin()) || channel::wait(deadline)) {
            self.accept(channel::receive_ready());
        }
        self.release();
    }

    fn accept(&mut self, frame: Frame) {
        match frame.message() {
            ToWorker::Settle { .. } => self.held.push(frame),
            ToWorker::Step(step) => {
                self.pace = Pace::Step(step);
                self.release();
            }
            ToWorker::Resume => self.pace = Pace::Free,
            ToWorker::Run(_) | ToWorker::Answer { .. } => {}
        }
    }

    fn release(&mut self) {
        self.ready.extend(self.held.drain(..).map(Event::Reply));
        let now = Instant::now();
        while let Some(&(_, id)) = self.timers.first().filter(|(deadline, _)| *deadline <= now) {
            self.clear_timer(id);
            self.ready.push_back(Event::Timer(id));
        }
    }
}
