//! A JavaScript function as a [`Callback`]. Whatever it throws or rejects with costs only its own call.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use napi::bindgen_prelude::{Function, FunctionCallContext};
use napi::{Env, ValueType};

use super::bridge::{Bridge, Mailbox};
use super::options::expect_type;
use crate::callback::{Callback, Cancel, Done, Returned};
use crate::error::Result;

static LAST_CALL: AtomicI64 = AtomicI64::new(0);

struct JsCallback {
    id: i64,
    mailbox: Arc<Mailbox>,
}

pub fn register(env: &Env, name: &str, function: Function) -> Result<Arc<dyn Callback>> {
    let function = expect_type(name, function, ValueType::Function)?;
    let bridge = Bridge::of(env)?;
    let id = bridge.new_id();
    bridge.call::<_, ()>(env, "register", (id, function))?;
    Ok(Arc::new(JsCallback { id, mailbox: bridge.mailbox.clone() }))
}

impl Callback for JsCallback {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        let (id, call) = (self.id, LAST_CALL.fetch_add(1, Relaxed));
        self.mailbox.post(move |env, bridge| {
            bridge.open_calls.borrow_mut().insert(call, done);
            bridge.call::<_, napi::Unknown>(env, "invoke", (id, call, input, context)).map(drop)
        });
        let mailbox = self.mailbox.clone();
        Box::new(move || mailbox.post(move |env, bridge| bridge.call(env, "cancel", (call,))))
    }
}

impl Drop for JsCallback {
    fn drop(&mut self) {
        let id = self.id;
        self.mailbox.post(move |env, bridge| bridge.call(env, "release", (id,)));
    }
}

/// Called by `bridge.js` with a call's outcome.
pub fn finish_call(call: FunctionCallContext) -> napi::Result<()> {
    let (id, kind, body): (i64, u32, String) = call.args()?;
    let done = Bridge::of(call.env)?.open_calls.borrow_mut().remove(&id);
    if let Some(done) = done {
        done(match kind {
            0 => Ok(Returned::Json(body)),
            1 => Ok(Returned::Text(body)),
            _ => Err(body),
        });
    }
    Ok(())
}
