//! Reads the callbacks that run and watch agents, for `Agents` and `Toolbox`.

use napi::bindgen_prelude::Object;
use napi::{Env, JsValue, ValueType};
use strum::VariantNames;
use tack_core::agents::{Callbacks, Hook, HookEvent, Host};
use tack_core::error::Result;

use crate::bridge::Bridge;
use crate::callback::{register, register_method};
use crate::options::Options;
use crate::promise::{KeepAlive, OrInternal};
use crate::values::{cast, invalid, is};
use crate::waker::GateWaker;

/// Reads the agents' callbacks from the options named `host_option`, `hooks_option` and `gate`.
pub fn callbacks(options: &mut Options, host_option: &str, hooks_option: &str) -> Result<Callbacks> {
    let env = options.env;
    let mailbox = Bridge::of(&env).or_internal()?.mailbox.clone();
    Ok(Callbacks {
        keep_alive: Box::new(move || Box::new(KeepAlive::through(&mailbox))),
        host: options.object(host_option)?.map(|object| host(&env, object)).transpose()?,
        hooks: options.object(hooks_option)?.map(|object| hooks(&env, object)).transpose()?.unwrap_or_default(),
        waker: options.object("gate")?.map(|gate| GateWaker::on(&env, gate)).transpose()?,
        on_event: None,
        on_thread: None,
    })
}

fn host(env: &Env, object: Object) -> Result<Host> {
    let this = object.to_unknown();
    let mut methods = Options::of(env, Some(this))?;
    let mut method = |name: &str| {
        methods.value(name)?.map(|function| register_method(env, &format!("host.{name}"), function, this)).transpose()
    };
    let missing = |name| invalid(format!("host.{name} is missing"));
    Ok(Host {
        create: method("create")?.ok_or_else(|| missing("create"))?,
        prompt: method("prompt")?.ok_or_else(|| missing("prompt"))?,
        abort: method("abort")?,
        fork: method("fork")?,
    })
}

fn hooks(env: &Env, object: Object) -> Result<Vec<Hook>> {
    let mut by_event = Options::of(env, Some(object.to_unknown()))?;
    let mut hooks = Vec::new();
    for name in Object::keys(&object).or_internal()? {
        let unknown = |_| invalid(format!("Unknown hook {name:?}. The hooks are: {}", HookEvent::VARIANTS.join(", ")));
        let event: HookEvent = name.parse().map_err(unknown)?;
        let value = by_event.required(&name)?;
        if is(value, ValueType::Function) {
            hooks.push(Hook::new(event, None, register(env, &name, value)?)?);
            continue;
        }
        for entry in cast::<Vec<_>>(&name, value)? {
            let mut entry = Options::of(env, Some(entry))?;
            let matcher: Option<String> = entry.get("matcher")?;
            hooks.push(Hook::new(event, matcher.as_deref(), register(env, "run", entry.required("run")?)?)?);
        }
    }
    Ok(hooks)
}
