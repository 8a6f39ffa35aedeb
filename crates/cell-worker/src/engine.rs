//! The interface between the worker and a JavaScript engine, and the loop that drives either engine through it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use strum::VariantNames;
use wire::cell::{Breach, ReplyKind, ToWorker};

use crate::events::Event;
use crate::source::{self, Entry};
use crate::{channel, limits, script};

thread_local! {
    /// Whether scripts may be TypeScript, have the web's globals, and catch `Error`s instead of strings.
    pub static IS_FORGIVING: Cell<bool> = const { Cell::new(false) };
}

/// Evaluates to a function that takes [`script::native`], installs the helpers and returns the engine's hooks:
/// `[deliver, fail, isLoneFunction, callDefaultExport]`.
pub fn prelude() -> String {
    let [prelude, plain_json] =
        [include_str!("prelude.js"), wire::PLAIN_JSON_JS].map(|file| file.trim_end_matches([';', '\n']));
    // Parentheses have V8 compile a function as it reads it, instead of reading it twice.
    with_numbers(&format!("((native) => ({prelude})(native, {plain_json}))"))
}

/// Gives a JavaScript expression the constants that numbers.d.ts lists, so that no number is written twice.
pub fn with_numbers(expression: &str) -> String {
    let operations = script::Operation::VARIANTS.iter().enumerate().map(|(number, name)| format!("{name} = {number}"));
    let replies = ReplyKind::VARIANTS.iter().enumerate().map(|(number, name)| format!("{name}_REPLY = {number}"));
    let constants = operations.chain(replies).collect::<Vec<_>>().join(", ");
    let expression = expression.trim_end_matches([';', '\n']);
    let is_forgiving = IS_FORGIVING.get();
    format!("(() => {{ const {constants}, TIMER = {TIMER}, IS_FORGIVING = {is_forgiving}; return ({expression}); }})()")
}

/// The host hides stack frames from files whose names start like this.
pub const PRELUDE_NAME: &str = "agent-tack:prelude";

/// A worker whose heap has grown past this leaves after its cell, which gives the memory back at once.
const REUSABLE_HEAP_BYTES: usize = 128 << 20;
/// The kind that `deliver` is given for a timer: the first number that [`ReplyKind`] does not use.
const TIMER: u32 = ReplyKind::VARIANTS.len() as u32;

pub trait Engine {
    /// Starts the engine and loads whatever it needs from files, because the worker cannot open any afterwards. A heap
    /// that outgrows `heap_bytes` must end the process with [`Breach::Heap`].
    fn start(heap_bytes: usize) -> Self;

    /// Makes a realm with the prelude installed, lends it to `cell`, and discards it.
    fn with_realm(&mut self, cell: impl FnOnce(&mut dyn Realm));
}

pub trait Realm {
    /// Starts `source` as a module.
    fn run(&mut self, source: &str);

    /// Asks the prelude whether `code` is one function and nothing else.
    fn is_lone_function(&mut self, code: &str) -> bool;

    /// Has the prelude call the module's default export, if that is a function. [`Self::drain`] then waits for that
    /// call.
    fn call_default_export(&mut self);

    /// Calls the prelude's `deliver`. `body` is UTF-8.
    fn deliver(&mut self, kind: u32, id: u32, body: &[u8]);

    /// Runs every queued job and tells whether the module has settled, passing its error to the prelude's `fail`.
    fn drain(&mut self) -> bool;

    /// Passes the reason of a rejection that nothing has handled, if there is one, to the prelude's `fail`.
    fn report_unhandled(&mut self);

    fn heap_bytes(&mut self) -> usize;
}

pub fn import_error(specifier: &str) -> String {
    format!("Cannot import \"{specifier}\": a cell has no modules. Use the functions on `tools` (see ALL_TOOLS).")
}

pub fn serve<E: Engine>(heap_bytes: usize, host_pid: i32) -> ! {
    sys::own_process::detach_worker();
    sys::own_process::keep_freed_memory(heap_bytes / 16);
    let mut engine = E::start(heap_bytes);
    if limits::impose(host_pid, heap_bytes).is_err() {
        limits::breach(Breach::Unconfined);
    }
    loop {
        engine.with_realm(|realm| {
            let was_idle = !channel::wait(Some(Instant::now()));
            run_cell(realm);
            // On a quiet machine the host shares this core, and making the next realm now would delay the result.
            if was_idle {
                channel::wait(Some(Instant::now() + Duration::from_millis(1)));
            }
        });
    }
}

fn run_cell(realm: &mut dyn Realm) {
    let entry = start_next_script(realm);
    run_until_settled(realm);
    if (entry == Entry::Always && !script::has_thrown()) || (entry == Entry::IfIdle && script::did_nothing()) {
        realm.call_default_export();
        run_until_settled(realm);
    }
    if script::settle() {
        realm.report_unhandled();
    }
    // Describing an error runs script code, whose jobs must not wait for the next cell.
    realm.drain();
    script::finish(realm.heap_bytes() < REUSABLE_HEAP_BYTES);
}

fn run_until_settled(realm: &mut dyn Realm) {
    while !realm.drain() {
        match script::next_event() {
            Event::Timer(id) => realm.deliver(TIMER, id, b""),
            Event::Reply(frame) => {
                if let ToWorker::Settle { call, kind } = frame.message() {
                    if !matches!(kind, ReplyKind::Part) {
                        script::answered(call);
                    }
                    realm.deliver(kind as u32, call, frame.body());
                }
            }
        }
    }
}

fn start_next_script(realm: &mut dyn Realm) -> Entry {
    loop {
        // Any message but `Run` was meant for the previous cell, and is ignored.
        if let ToWorker::Run(run) = channel::receive().message() {
            script::begin(&run);
            return if IS_FORGIVING.get() {
                start_as_written(realm, run.source)
            } else {
                start_module(realm, run.source)
            };
        }
    }
}

fn start_as_written(realm: &mut dyn Realm, text: &str) -> Entry {
    match source::to_module(text) {
        Ok(module) => {
            realm.run(&module.code);
            module.entry
        }
        Err(mistake) => {
            script::refuse(&mistake.message, mistake.position(text));
            Entry::Never
        }
    }
}

fn start_module(realm: &mut dyn Realm, text: &str) -> Entry {
    let code = after_comments(text);
    if ["async", "function", "("].iter().any(|start| code.starts_with(start)) && realm.is_lone_function(code) {
        let comments = &text[..text.len() - code.len()];
        realm.run(&format!("{comments}export default {code}"));
        return Entry::IfIdle;
    }
    realm.run(text);
    if text.contains("export") { Entry::IfIdle } else { Entry::Never }
}

fn after_comments(mut source: &str) -> &str {
    loop {
        source = source.trim_start();
        let end = if source.starts_with("//") {
            "\n"
        } else if source.starts_with("/*") {
            "*/"
        } else {
            return source;
        };
        source = source[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}
