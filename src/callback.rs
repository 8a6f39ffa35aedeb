//! Wraps a JavaScript function as a [`Callback`] for the core. If it throws or rejects, only that call fails.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use napi::bindgen_prelude::{Array, Function, FunctionCallContext};
use napi::{Env, JsValue, Unknown, ValueType};
use tack_core::callback::{Callback, Cancel, Done, OnPart, Returned};
use tack_core::error::Result;

use crate::bridge::{Bridge, Mailbox};
use crate::promise::OrInternal;
use crate::values::cast_checked;

static LAST_CALL: AtomicI64 = AtomicI64::new(0);

/// A function that `bridge.js` holds until this is dropped.
pub struct Registered {
    pub id: i64,
    pub mailbox: Arc<Mailbox>,
}

/// The callbacks that an object such as a `Toolbox` was given. They often refer back to the object, and then neither
/// can be collected until they are released.
#[derive(Clone)]
pub struct Held {
    ids: Vec<i64>,
    mailbox: Arc<Mailbox>,
}

impl Held {
    /// Runs `read`, and also returns the functions that it has registered.
    pub fn during<T>(bridge: &Bridge, read: impl FnOnce() -> Result<T>) -> Result<(T, Self)> {
        let outer = bridge.recording.replace(Some(Vec::new()));
        let value = read();
        let ids = bridge.recording.replace(outer).unwrap_or_default();
        Ok((value?, Self { ids, mailbox: bridge.mailbox.clone() }))
    }

    pub fn release_after<F: Future>(&self, closed: F) -> impl Future<Output = F::Output> + use<F> {
        let Self { ids, mailbox } = self.clone();
        closed.inspect(move |_| {
            mailbox.post(move |env, bridge| ids.into_iter().try_for_each(|id| bridge.call(env, "release", (id,))))
        })
    }
}

pub struct OpenCall {
    on_part: Option<OnPart>,
    done: Done,
}

pub fn register(env: &Env, name: &str, function: Unknown) -> Result<Arc<dyn Callback>> {
    Ok(Registered::new(env, name, function)?)
}

/// Like [`register`], for a function that is called with `this`.
pub fn register_method(env: &Env, name: &str, function: Unknown, this: Unknown) -> Result<Arc<dyn Callback>> {
    let function: Function = cast_checked(name, function, ValueType::Function)?;
    register(env, name, function.bind(this).or_internal()?.to_unknown())
}

impl Registered {
    pub fn new(env: &Env, name: &str, function: Unknown) -> Result<Arc<Self>> {
        let function: Unknown = cast_checked(name, function, ValueType::Function)?;
        let bridge = Bridge::of(env).or_internal()?;
        let id = bridge.new_id();
        bridge.call::<_, ()>(env, "register", (id, function)).or_internal()?;
        bridge.recording.borrow_mut().iter_mut().for_each(|ids| ids.push(id));
        Ok(Arc::new(Self { id, mailbox: bridge.mailbox.clone() }))
    }

    fn start(&self, input: String, context: String, open: OpenCall) -> Cancel {
        let id = self.id;
        let call = LAST_CALL.fetch_add(1, Relaxed);
        self.mailbox.post(move |env, bridge| {
            let takes_parts = open.on_part.is_some();
            bridge.open_calls.borrow_mut().insert(call, open);
            bridge.call::<_, Unknown>(env, "invoke", (id, call, input, context, takes_parts)).map(drop)
        });
        let mailbox = self.mailbox.clone();
        Box::new(move || mailbox.post(move |env, bridge| bridge.call(env, "cancel", (call,))))
    }
}

impl Callback for Registered {
    fn call(&self, input: String, context: String, done: Done) -> Cancel {
        self.start(input, context, OpenCall { on_part: None, done })
    }

    fn call_in_parts(&self, input: String, context: String, on_part: OnPart, done: Done) -> Cancel {
        self.start(input, context, OpenCall { on_part: Some(on_part), done })
    }

    fn caught_up(&self) -> BoxFuture<'static, ()> {
        self.mailbox.caught_up().boxed()
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        let id = self.id;
        self.mailbox.post(move |env, bridge| bridge.call(env, "release", (id,)));
    }
}

/// How a call has ended. `bridge.js` is given these numbers by name.
#[derive(Clone, Copy, strum::FromRepr, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
#[repr(u32)]
pub enum OutcomeKind {
    Json,
    Text,
    AfterParts,
    Error,
}

/// Called by `bridge.js` with the id, kind and body of each call that has just finished, in one flat array.
/// Returns whether that sent a message to a worker, such as a tool's reply to a script.
pub fn finish_calls(call: FunctionCallContext) -> napi::Result<bool> {
    let bridge = Bridge::of(call.env)?;
    let finished = call.first_arg::<Array>()?;
    let finish = |at: u32| {
        let open = bridge.open_calls.borrow_mut().remove(&finished.get::<i64>(at).ok()??)?;
        let body = finished.get(at + 2).ok()??;
        (open.done)(match OutcomeKind::from_repr(finished.get(at + 1).ok()??)? {
            OutcomeKind::Json => Ok(Returned::Json(body)),
            OutcomeKind::Text => Ok(Returned::Text(body)),
            OutcomeKind::AfterParts => Ok(Returned::AfterParts(body)),
            OutcomeKind::Error => Err(body),
        });
        Some(())
    };
    Ok(tack_core::program::batched(|| (0..finished.len()).step_by(3).filter_map(finish).for_each(drop)))
}

/// Called by `bridge.js` with a call's id and the next part of the long list that the call returns.
pub fn send_part(call: FunctionCallContext) -> napi::Result<()> {
    let bridge = Bridge::of(call.env)?;
    let (id, part) = call.args::<(i64, String)>()?;
    let on_part = bridge.open_calls.borrow().get(&id).and_then(|open| open.on_part.clone());
    if let Some(on_part) = on_part {
        on_part(part);
    }
    Ok(())
}
