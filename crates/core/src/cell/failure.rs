//! The error text of a cell that failed: its script's exception with a hint, or the reason why its worker is gone.

use std::io;
use std::process::ExitStatus;

use wire::cell::{Breach, SCRIPT_NAME, Thrown};

use super::catalog::Catalog;
use super::limits::{Limit, Limits};

const USE_TOOLS: &str =
    "A cell has no files, network, environment or modules. Use the functions on `tools` (see ALL_TOOLS).";
const GLOBAL_HINTS: [(&str, &str); 8] = [
    ("console", "Use text(value) to show something."),
    ("require", USE_TOOLS),
    ("process", USE_TOOLS),
    ("fetch", USE_TOOLS),
    ("fs", USE_TOOLS),
    ("__dirname", USE_TOOLS),
    ("Bun", USE_TOOLS),
    ("Deno", USE_TOOLS),
];
/// How V8 reports memory that the system refused, where it does not end the worker.
const REFUSED_MEMORY: [&str; 2] = ["allocation failed", "Out of memory"];

pub fn thrown(thrown: Thrown, tools: &Catalog, limits: &Limits) -> String {
    let (summary, stack, missing_tool) = match thrown {
        Thrown::Value(text) => return text,
        Thrown::Error { summary, stack, missing_tool } => (summary, stack, missing_tool),
    };
    let is_frame = |line: &str| line.starts_with("    at ");
    // V8's stack opens with the summary; QuickJS's has only frames.
    let lacks_summary = stack.is_empty() || is_frame(&stack);
    let hint = hint(&summary, missing_tool.as_deref(), tools, limits);
    let lines = lacks_summary.then_some(summary.as_str()).into_iter();
    let lines = lines.chain(stack.lines().filter(|line| !is_frame(line) || line.contains(SCRIPT_NAME)));
    lines.chain(hint.as_deref()).collect::<Vec<_>>().join("\n")
}

fn hint(summary: &str, missing_tool: Option<&str>, tools: &Catalog, limits: &Limits) -> Option<String> {
    match summary.split_once(": ")? {
        ("ReferenceError", message) => {
            let name = message.strip_suffix(" is not defined")?;
            let is_a_tool = tools.entries().iter().any(|entry| entry.script_name == name);
            let hint = GLOBAL_HINTS.iter().find(|(global, _)| *global == name).map(|(_, hint)| hint.to_string());
            hint.or_else(|| is_a_tool.then(|| format!("Call it as tools.{name}.")))
        }
        ("TypeError", message) if message.contains("not a function") || message.contains("undefined") => {
            // V8 names what was not a function, and QuickJS does not.
            let name = missing_tool.filter(|name| {
                !message.contains(" is not a function") || message.contains(name) || message.contains("tools")
            })?;
            Some(match tools.closest(name).join(", ") {
                closest if closest.is_empty() => format!("There is no tool named \"{name}\": this cell has no tools."),
                closest => format!("There is no tool named \"{name}\". Closest: {closest}. ALL_TOOLS lists them all."),
            })
        }
        ("SyntaxError", "Illegal return statement" | "return not in a function") => {
            Some("A script is a module. Use text(value) to show a result, and exit() to stop early.".into())
        }
        ("RangeError", message) if REFUSED_MEMORY.iter().any(|words| message.contains(words)) => {
            Some(limits.passed(Limit::Heap))
        }
        _ => None,
    }
}

pub fn worker_gone(status: io::Result<ExitStatus>, limits: &Limits) -> String {
    let status = match status {
        Ok(status) => status,
        Err(error) => return no_worker(&error),
    };
    let breached = |breach: Breach| status.code() == Some(breach as i32);
    let breaches = [
        (Breach::Heap, Limit::Heap),
        (Breach::Cpu, Limit::Cpu),
        (Breach::Timers, Limit::Timers),
        (Breach::OpenCalls, Limit::OpenCalls),
    ];
    if let Some((_, limit)) = breaches.into_iter().find(|(breach, _)| breached(*breach)) {
        return limits.passed(limit);
    }
    if breached(Breach::Unconfined) {
        return "The cell did not run: this system does not let its worker confine itself (seccomp, resource limits)."
            .into();
    }
    let cause = match sys::process::ending_signal(status) {
        Some(signal) => format!("was killed by {signal}"),
        None => format!("crashed ({status})"),
    };
    format!("The cell's worker process {cause}. Stored values are unchanged, and the cell can be run again.")
}

pub fn no_worker(error: &io::Error) -> String {
    format!("The cell did not run, for lack of a worker process: {error}")
}

pub const BAD_MESSAGE: &str = "The cell's worker process sent something that it must not, and was stopped.";
