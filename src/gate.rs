//! The JavaScript API for the prompt gate: `PromptGate`. Its methods forward to `gate.js`, because a dispatch must take
//! effect before it returns, on JavaScript's clock.

use std::cell::RefCell;
use std::rc::Rc;

use napi::bindgen_prelude::{FnArgs, Function, FunctionCallContext, JsObjectValue, Object, This, ToNapiValue};
use napi::{Env, JsValue, Unknown};
use napi_derive::napi;
use tack_core::gate::{Gate, history};

use crate::bridge::{Bridge, export};

/// Lets injected prompts into each session once, in order, and never in the middle of a turn.
#[napi]
pub struct PromptGate {}

#[napi]
impl PromptGate {
    #[napi(constructor, catch_unwind, ts_args_type = "options?: PromptGateOptions")]
    pub fn new(env: &Env, this: This, options: Unknown) -> napi::Result<Self> {
        drive(env, this, "", vec![machine(env)?.to_unknown(), options]).map(|_| Self {})
    }

    /// Sends a prompt now if it can, and otherwise queues it or says why not. A failure of the host is a result.
    #[napi(catch_unwind, ts_args_type = "options: DispatchOptions", ts_return_type = "Promise<DispatchResult>")]
    pub fn dispatch<'env>(&self, env: &'env Env, this: This, options: Unknown) -> napi::Result<Unknown<'env>> {
        drive(env, this, "dispatch", vec![options])
    }

    /// Frees the session's reservation, if `source` holds it or `options` name its holder.
    #[napi(
        catch_unwind,
        ts_args_type = "sessionId: string, source: string, options?: ReleaseOptions",
        ts_return_type = "boolean"
    )]
    pub fn release<'env>(
        &self,
        env: &'env Env,
        this: This,
        session_id: Unknown,
        source: Unknown,
        options: Unknown,
    ) -> napi::Result<Unknown<'env>> {
        drive(env, this, "release", vec![session_id, source, options])
    }

    /// Reports what a session is doing. From the first call on, the gate relies on these, and polls only as a safety net.
    #[napi(
        catch_unwind,
        ts_args_type = "sessionId: string, event: 'busy' | 'idle' | 'error' | 'deleted'",
        ts_return_type = "void"
    )]
    pub fn notify<'env>(
        &self,
        env: &'env Env,
        this: This,
        session_id: Unknown,
        event: Unknown,
    ) -> napi::Result<Unknown<'env>> {
        drive(env, this, "notify", vec![session_id, event])
    }

    /// The sessions that the gate holds anything for.
    #[napi(catch_unwind, ts_return_type = "string[]")]
    pub fn session_ids<'env>(&self, env: &'env Env, this: This) -> napi::Result<Unknown<'env>> {
        drive(env, this, "sessionIds", Vec::new())
    }

    /// Forgets everything. Queued prompts fail.
    #[napi(catch_unwind, ts_return_type = "void")]
    pub fn reset<'env>(&self, env: &'env Env, this: This) -> napi::Result<Unknown<'env>> {
        drive(env, this, "reset", Vec::new())
    }

    /// Like `reset`, and refuses further prompts.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env, this: This) -> napi::Result<Unknown<'env>> {
        drive(env, this, "close", Vec::new())
    }
}

fn drive<'env>(env: &'env Env, this: This, method: &str, values: Vec<Unknown>) -> napi::Result<Unknown<'env>> {
    let driver: Function<_, Unknown> = Bridge::of(env)?.module(env, "gate", include_str!("gate.js"))?;
    driver.call(FnArgs::from((this.object, method, values)))
}

/// Wraps the core's state machine in an object for `gate.js` to call.
fn machine(env: &Env) -> napi::Result<Object<'_>> {
    let mut object = Object::new(env)?;
    let gate = Rc::new(RefCell::new(Gate::default()));
    let mut method = Methods { env, object: &mut object, gate };
    method.add("step", |gate, call| {
        let (session_id, event, now): (String, String, f64) = call.args()?;
        Ok(serde_json::to_string(&gate.handle(&session_id, serde_json::from_str(&event)?, now))?)
    })?;
    method.add("readMessage", |_, call| {
        // A message that serde cannot parse, such as one with half of a surrogate pair, is read as `null`.
        let message = serde_json::from_str(&call.first_arg::<String>()?).unwrap_or_default();
        Ok(serde_json::to_string(&history::read(&message))?)
    })?;
    method.add("sessionIds", |gate, _| Ok(gate.session_ids()))?;
    method.add("expectEvents", |gate, call| call.first_arg().map(|expected| gate.expect_events(expected)))?;
    object.set_named_property("messageKeys", history::KEYS.to_vec())?;
    Ok(object)
}

struct Methods<'a, 'env> {
    env: &'env Env,
    object: &'a mut Object<'env>,
    gate: Rc<RefCell<Gate>>,
}

impl Methods<'_, '_> {
    fn add<T: ToNapiValue>(
        &mut self,
        name: &str,
        body: impl Fn(&mut Gate, FunctionCallContext) -> napi::Result<T> + 'static,
    ) -> napi::Result<()> {
        let gate = self.gate.clone();
        export(self.env, self.object, name, move |call| body(&mut gate.borrow_mut(), call))
    }
}
