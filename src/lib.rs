//! The addon: the only code that knows napi. It converts values and delegates to `crates/core`, which has the rules.

// napi's macros expand to `unsafe` code.
#![allow(unsafe_code)]

mod agents;
mod bridge;
mod callback;
mod cell;
mod cell_results;
mod cell_settings;
mod cell_types;
mod exec;
mod exec_settings;
mod exec_types;
mod gate;
mod jobs;
mod json;
mod options;
mod policy;
mod promise;
mod toolbox;
mod waker;
mod workspace;
mod workspace_types;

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

/// It reads `process.env`, because under Bun and in Workers that is not the real environment.
fn start_log(env: &Env) -> napi::Result<()> {
    let variables: Object = env.run_script("process.env")?;
    let variable = |name| Ok::<_, napi::Error>(variables.get::<String>(name)?.filter(|value| !value.is_empty()));
    let file = variable("AGENT_TACK_LOG_FILE")?;
    let Some(level) = variable("AGENT_TACK_LOG")?.or(file.as_ref().map(|_| "info".into())) else { return Ok(()) };
    if let Err(error) = tack_core::log::start(&level, file.as_deref()) {
        // A mistake in a debugging aid must not keep the host's plugin from loading.
        eprintln!("agent-tack keeps no log. {error}");
    }
    Ok(())
}

/// napi has no way to declare a method under a symbol.
fn support_await_using(exports: Object, env: &Env) -> napi::Result<()> {
    let script = "(exports) => {
        for (const { prototype } of Object.values(exports)) {
            if (prototype?.close) prototype[Symbol.asyncDispose] = function () { return this.close(); };
        }
    }";
    env.run_script::<_, Function<Object, ()>>(script)?.call(exports)
}
