//! The running script's state, and the one native function through which the prelude reaches it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use wire::cell::{Breach, FromWorker, MAX_FIELD_BYTES, PART_BYTES, Question, Run, ScriptLimits, Thrown};
use wire::ends::without_middle;
use wire::json_check;
use wire::tokens::BYTES_PER_TOKEN;

use crate::events::{Event, Events};
use crate::{channel, limits};

thread_local! {
    static SCRIPT: RefCell<Script> = RefCell::default();
}

#[derive(Default)]
struct Script {
    events: Events,
    limits: ScriptLimits,
    tools: String,
    last_call: u32,
    /// The tool of each call that is still waiting for its reply.
    open_calls: BTreeMap<u32, u32>,
    missing_tool: Option<String>,
    thrown: Option<Thrown>,
    succeeded: bool,
    /// It has printed, stored or called something.
    has_acted: bool,
}

/// The operations of [`native`], numbered as in `prelude.js`.
mod op {
    pub const TEXT: u32 = 0;
    pub const IMAGE: u32 = 1;
    pub const AUDIO: u32 = 2;
    pub const NOTIFY: u32 = 3;
    pub const YIELD: u32 = 4;
    pub const CALL: u32 = 5;
    pub const STORE: u32 = 6;
    pub const LOAD: u32 = 7;
    pub const TOOL_NAMES: u32 = 8;
    pub const ALL_TOOLS: u32 = 9;
    pub const MISSING_TOOL: u32 = 10;
    pub const SET_TIMER: u32 = 11;
    pub const CLEAR_TIMER: u32 = 12;
    pub const THROW_VALUE: u32 = 13;
    pub const THROW_ERROR: u32 = 14;
    pub const EXIT: u32 = 15;
    pub const INTL: u32 = 16;
}

/// The arguments of [`native`] after the operation: up to two numbers and two strings, in any order.
#[derive(Default)]
pub struct Arguments {
    numbers: [u32; 2],
    number_count: usize,
    strings: [String; 2],
    string_count: usize,
}

impl Arguments {
    pub fn push_number(&mut self, number: f64) {
        self.numbers[self.number_count.min(1)] = number as u32;
        self.number_count += 1;
    }

    pub fn push_string(&mut self, string: String) {
        self.strings[self.string_count.min(1)] = string;
        self.string_count += 1;
    }
}

/// Never calls back into the engine. `CALL` and `STORE` return the reason if they refuse their value.
pub fn native(operation: u32, arguments: Arguments) -> Option<String> {
    let [number, second_number] = arguments.numbers;
    let [text, second_text] = arguments.strings;
    SCRIPT.with_borrow_mut(|script| {
        script.has_acted |= operation <= op::STORE;
        match operation {
            op::TEXT => send_text(&text),
            op::IMAGE => channel::send(&FromWorker::Image { url: send_leading_parts(&text), detail: &second_text }),
            op::AUDIO => channel::send(&FromWorker::Audio(send_leading_parts(&text))),
            op::NOTIFY => channel::send_now(&FromWorker::Notify(&field(text))),
            op::YIELD => channel::send_now(&FromWorker::Yield),
            op::CALL => return script.call(number, &text).err().map(|refusal| refusal.to_string()),
            op::STORE if text.len() > MAX_FIELD_BYTES => return Some("A key of store is at most 1 MiB.".into()),
            op::STORE => match json_check::check(&second_text) {
                Ok(()) => channel::send(&FromWorker::Store { key: &text, json: send_leading_parts(&second_text) }),
                Err(refusal) => return Some(refusal.to_string()),
            },
            op::LOAD if text.len() > MAX_FIELD_BYTES => {}
            op::LOAD => return script.events.ask(Question::Load(&text)),
            op::TOOL_NAMES => return Some(script.tools.clone()),
            op::ALL_TOOLS => return script.events.ask(Question::AllTools),
            op::MISSING_TOOL => script.missing_tool = Some(field(text)),
            op::SET_TIMER => script.set_timer(number, second_number),
            op::CLEAR_TIMER => script.events.clear_timer(number),
            op::THROW_VALUE => script.thrown = Some(Thrown::Value(field(text))),
            op::THROW_ERROR => {
                let missing_tool = script.missing_tool.take();
                script.thrown = Some(Thrown::Error { summary: field(text), stack: field(second_text), missing_tool });
            }
            op::EXIT => script.finish(false),
            op::INTL => return script.events.ask(Question::Intl(&field(text))),
            _ => {}
        }
        None
    })
}

fn parts(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let part;
        (part, text) = text.split_at(text.floor_char_boundary(PART_BYTES));
        Some(part).filter(|part| !part.is_empty())
    })
}

fn send_text(text: &str) {
    let mut parts = parts(text);
    channel::send(&FromWorker::Text(parts.next().unwrap_or_default()));
    parts.for_each(|part| channel::send(&FromWorker::MoreText(part)));
}

/// Returns the last part, for the message itself.
fn send_leading_parts(body: &str) -> &str {
    let send_earlier = |earlier, later| {
        channel::send(&FromWorker::Part(earlier));
        later
    };
    parts(body).reduce(send_earlier).unwrap_or_default()
}

fn field(text: String) -> String {
    without_middle(text, MAX_FIELD_BYTES / BYTES_PER_TOKEN)
}

/// Whether the module has run without an error, and without any effect.
pub fn did_nothing() -> bool {
    SCRIPT.with_borrow(|script| !script.has_acted && script.thrown.is_none())
}

pub fn begin(run: &Run) {
    sys::watchdog::allow_cpu(Duration::from_millis(run.limits.cpu_ms));
    SCRIPT.set(Script {
        events: Events::new(run.stepping),
        limits: run.limits,
        tools: run.tools.to_owned(),
        ..Script::default()
    });
}

pub fn next_event() -> Event {
    SCRIPT.with_borrow_mut(|script| {
        script.missing_tool = None;
        script.events.next()
    })
}

pub fn answered(call: u32) {
    SCRIPT.with_borrow_mut(|script| script.open_calls.remove(&call));
}

/// The module has settled. Returns whether it succeeded, which nothing that is thrown afterwards changes.
pub fn settle() -> bool {
    SCRIPT.with_borrow_mut(|script| {
        script.succeeded = script.thrown.is_none();
        script.succeeded
    })
}

/// Reports the end of the script, and ends the process unless it is `reusable`.
pub fn finish(reusable: bool) {
    SCRIPT.take().finish(reusable);
    sys::watchdog::allow_cpu(Duration::MAX);
}

impl Script {
    fn call(&mut self, tool: u32, input: &str) -> Result<(), json_check::Refusal> {
        json_check::check(input)?;
        if self.open_calls.len() >= self.limits.open_calls {
            limits::breach(Breach::OpenCalls);
        }
        self.last_call += 1;
        self.open_calls.insert(self.last_call, tool);
        channel::send(&FromWorker::Call { call: self.last_call, tool, input: send_leading_parts(input) });
        Ok(())
    }

    fn set_timer(&mut self, id: u32, delay_ms: u32) {
        if self.events.set_timer(id, Duration::from_millis(delay_ms.into())) > self.limits.timers {
            limits::breach(Breach::Timers);
        }
    }

    fn finish(&mut self, reusable: bool) {
        let unanswered = std::mem::take(&mut self.open_calls).into_iter().collect();
        channel::send_now(&FromWorker::Finished {
            thrown: self.thrown.take(),
            succeeded: self.succeeded,
            unanswered,
            reusable,
        });
        if !reusable {
            limits::exit(0);
        }
    }
}
