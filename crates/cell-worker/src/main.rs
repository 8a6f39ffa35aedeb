//! Runs one cell at a time for the host on the other end of its standard input.
//!
//! Usage: `cell-worker ENGINE HEAP_BYTES HOST_PID [forgiving]`. Each cell gets a fresh realm, made while the worker is idle.
//! Whatever must stop a script in mid-flight (`exit()`, a limit, the host leaving) ends the process,
//! so no engine has to unwind and no script can catch it.

mod channel;
mod checker;
mod engine;
mod events;
mod limits;
mod quickjs;
mod rejections;
mod script;
mod source;
#[cfg(feature = "v8")]
mod v8;
mod web;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let engine = arguments.next();
    let heap_bytes = arguments.next().and_then(|bytes| bytes.parse().ok());
    let host_pid = arguments.next().and_then(|pid| pid.parse().ok());
    engine::IS_FORGIVING.set(arguments.next().as_deref() == Some(wire::cell::FORGIVING));
    match (engine.as_deref(), heap_bytes, host_pid) {
        #[cfg(feature = "v8")]
        (Some("v8"), Some(heap_bytes), Some(host_pid)) => engine::serve::<v8::V8>(heap_bytes, host_pid),
        (Some(wire::checker::MODE), Some(heap_bytes), Some(host_pid)) => checker::serve(heap_bytes, host_pid),
        (Some("quickjs"), Some(heap_bytes), Some(host_pid)) => engine::serve::<quickjs::QuickJs>(heap_bytes, host_pid),
        _ => {
            eprintln!("cell-worker is started by agent-tack, as: cell-worker ENGINE HEAP_BYTES HOST_PID");
            ExitCode::from(2)
        }
    }
}
