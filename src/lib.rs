//! The addon: the only code that knows napi. It converts values and delegates to `crates/core`, which has the rules.

// napi's macros expand to `unsafe` code.
#![allow(unsafe_code)]

mod agent_host;
mod agents;
mod bridge;
mod callback;
mod cell;
mod delivery;
mod exec;
mod gate;
mod host_env;
mod jobs;
mod options;
mod output;
mod policy;
mod promise;
mod toolbox;
mod tools;
mod values;
mod waker;
mod workspace;

use napi::Env;
use napi::bindgen_prelude::{Function, Object};
use napi_derive::napi;

#[global_allocator]
static ALLOCATOR: sys::memory::Allocator = sys::memory::Allocator;

/// For scripts/build.mjs. `index.js` does not export it.
#[napi(skip_typescript)]
pub fn core_declarations() -> String {
    tack_core::typescript::declarations()
}

#[napi(module_exports)]
fn on_load(exports: Object, env: Env) -> napi::Result<()> {
    start_log(&env)?;
    support_await_using(exports, &env)
}

fn start_log(env: &Env) -> napi::Result<()> {
    let variables = host_env::object(env)?;
    let variable = |name| Ok::<_, napi::Error>(variables.get::<String>(name)?.filter(|value| !value.is_empty()));
    let file = variable("AGENT_TACK_LOG_FILE")?;
    let Some(level) = variable("AGENT_TACK_LOG")?.or(file.as_ref().map(|_| "info".into())) else { return Ok(()) };
    if let Err(error) = tack_core::log::start(&level, file.as_deref()) {
        // A mistake in a debugging aid must not keep the host's plugin from loading.
        eprintln!("agent-tack keeps no log. {error}");
    }
    Ok(())
}

/// Gives each class that has `close` a `Symbol.asyncDispose` method.
/// That takes JavaScript, because napi cannot declare a method under a symbol.
fn support_await_using(exports: Object, env: &Env) -> napi::Result<()> {
    let script = "(exports) => {
        for (const { prototype } of Object.values(exports)) {
            if (prototype?.close) prototype[Symbol.asyncDispose] = function () { return this.close(); };
        }
    }";
    env.run_script::<_, Function<Object, ()>>(script)?.call(exports)
}
