//! The running script's state, and the one native function through which the prelude reaches it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use wire::cell::{Breach, FromWorker, MAX_FIELD_BYTES, PART_BYTES, Question, Run, SCRIPT_NAME, ScriptLimits, Thrown};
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
    /// Whether the script has printed, stored, yielded or called a tool.
    has_acted: bool,
}

/// What the prelude can ask of [`native`].
#[derive(Clone, Copy, strum::FromRepr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Operation {
    Text,
    Image,
    Audio,
    Notify,
    Yield,
    Call,
    Store,
    Load,
    ToolNames,
    AllTools,
    MissingTool,
    SetTimer,
    ClearTimer,
    ThrowValue,
    ThrowError,
    Exit,
    Intl,
    Web,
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

/// Does an operation for the prelude, and never calls back into the engine. `Call` and `Store` return the reason if
/// they refuse their value.
pub fn native(operation: u32, arguments: Arguments) -> Option<String> {
    use Operation::*;

    let operation = Operation::from_repr(operation as usize)?;
    let [number, second_number] = arguments.numbers;
    let [text, second_text] = arguments.strings;
    SCRIPT.with_borrow_mut(|script| {
        script.has_acted |= matches!(operation, Text | Image | Audio | Notify | Yield | Call | Store);
        match operation {
            Text => send_text(&text),
            Image => channel::send(&FromWorker::Image { url: send_leading_parts(&text), detail: &second_text }),
            Audio => channel::send(&FromWorker::Audio(send_leading_parts(&text))),
            Notify => channel::send_now(&FromWorker::Notify(&field(text))),
            Yield => channel::send_now(&FromWorker::Yield),
            Call => return script.call(number, &text).err().map(|refusal| refusal.to_string()),
            Store if text.len() > MAX_FIELD_BYTES => return Some("A key of store is at most 1 MiB.".into()),
            Store => match json_check::check(&second_text) {
                Ok(()) => channel::send(&FromWorker::Store { key: &text, json: send_leading_parts(&second_text) }),
                Err(refusal) => return Some(refusal.to_string()),
            },
            Load if text.len() > MAX_FIELD_BYTES => {}
            Load => return script.events.ask(Question::Load(&text)),
            ToolNames => return Some(script.tools.clone()),
            AllTools => return script.events.ask(Question::AllTools),
            MissingTool => script.missing_tool = Some(field(text)),
            SetTimer => script.set_timer(number, second_number),
            ClearTimer => script.events.clear_timer(number),
            ThrowValue => script.thrown = Some(Thrown::Value(field(text))),
            ThrowError => {
                let missing_tool = script.missing_tool.take();
                script.thrown = Some(Thrown::Error { summary: field(text), stack: field(second_text), missing_tool });
            }
            Exit => script.finish(false),
            Intl => return script.events.ask(Question::Intl(&field(text))),
            Web => return crate::web::operate(&text, &second_text),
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

/// Sends all parts of `body` but the last, and returns that one for the caller's own message to carry.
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

pub fn has_thrown() -> bool {
    SCRIPT.with_borrow(|script| script.thrown.is_some())
}

/// Fails the script with a syntax error, before any engine has seen it.
pub fn refuse(message: &str, (line, column): (usize, usize)) {
    let summary = field(format!("SyntaxError: {message}"));
    let stack = format!("    at {SCRIPT_NAME}:{line}:{column}");
    SCRIPT.with_borrow_mut(|script| script.thrown = Some(Thrown::Error { summary, stack, missing_tool: None }));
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

/// Records that the module has settled, and returns whether it succeeded. A later throw does not change that.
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
            pending_timers: self.events.pending_timers(),
            reusable,
        });
        if !reusable {
            limits::exit(0);
        }
    }
}
