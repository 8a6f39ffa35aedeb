//! Runs a future for JavaScript. Every failure, a wrong argument included, is a rejection with a `code`.

use std::rc::Rc;
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{Object, ToNapiValue};
use tack_core::error::{Code, Error, Result};
use tack_core::exec::Handover;
use tokio_util::sync::CancellationToken;

use crate::bridge::{Bridge, Mailbox};
use crate::cell_results::Delivery;

/// An async method's call, while it reads its arguments.
pub struct Call<'env> {
    pub env: &'env Env,
    bridge: Rc<Bridge>,
    id: i64,
}

impl Call<'_> {
    /// For a call that is often answered sooner than a sleeping thread wakes up.
    pub fn expect_answer_soon(&self) -> Result<()> {
        self.bridge.call::<_, ()>(self.env, "linger", (0,)).or_internal()
    }

    pub fn delivery(&self) -> Delivery {
        Delivery { promise: self.id, mailbox: self.bridge.mailbox.clone() }
    }

    /// A token that `signal` cancels while this call is open.
    pub fn token(&self, name: &str, signal: Option<Object>) -> Result<CancellationToken> {
        let token = CancellationToken::new();
        let Some(signal) = signal else { return Ok(token) };
        let aborted = token.clone();
        let on_abort = self
            .env
            .create_function_from_closure::<(), _, _>("onAbort", move |_| {
                aborted.cancel();
                Ok(())
            })
            .or_internal()?;
        match self.bridge.call(self.env, "listen", (self.id, signal, on_abort)) {
            Ok(()) => Ok(token),
            Err(_) => Err(Code::InvalidArguments.error(format!("{name} must be an AbortSignal"))),
        }
    }
}

/// `start` runs now, on the JavaScript thread, so calls take effect in the order in which they were made.
pub fn promise<'env, T, F>(env: &'env Env, start: impl FnOnce(&Call) -> Result<F>) -> napi::Result<Object<'env>>
where
    T: ToNapiValue + Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    promise_with_last_word(env, |call| start(call).map(|future| async { future.await.map(|value| || Ok(value)) }))
}

/// Like [`promise`], for a call that starts a command. An abort that comes before the promise settles kills the command.
pub fn promise_of_command<'env, T, F>(
    env: &'env Env,
    start: impl FnOnce(&Call, Handover) -> Result<F>,
) -> napi::Result<Object<'env>>
where
    T: ToNapiValue + Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    promise_with_last_word(env, |call| {
        let handover = Handover::default();
        let future = start(call, handover.clone())?;
        Ok(async { future.await.map(|value| || handover.complete(value)) })
    })
}

/// Like [`promise`], but the future's value is made on the JavaScript thread, right as the promise settles.
pub fn promise_with_last_word<'env, T, L, F>(
    env: &'env Env,
    start: impl FnOnce(&Call) -> Result<F>,
) -> napi::Result<Object<'env>>
where
    T: ToNapiValue,
    L: FnOnce() -> Result<T> + Send + 'static,
    F: Future<Output = Result<L>> + Send + 'static,
{
    let bridge = Bridge::of(env)?;
    let id = bridge.new_id();
    let promise = bridge.call(env, "defer", (id,))?;
    bridge.hold_event_loop(env, true)?;
    let settler = Settler { id, mailbox: Some(bridge.mailbox.clone()) };
    let _runtime = bridge.runtime.enter();
    match start(&Call { env, bridge, id }) {
        Ok(future) => drop(tokio::spawn(async move { settler.settle(future.await) })),
        Err(error) => {
            forget_exception(env);
            settler.settle::<T, L>(Err(error));
        }
    }
    Ok(promise)
}

/// A getter among the arguments may have thrown. Left pending, that would be thrown in place of returning the promise,
/// which would then be rejected with nobody to handle it.
fn forget_exception(env: &Env) {
    let mut exception = std::ptr::null_mut();
    // SAFETY: `env` is the live environment of this call, and `exception` is valid to write to.
    unsafe { napi::sys::napi_get_and_clear_last_exception(env.raw(), &mut exception) };
}

/// Rejects with `aborted` as soon as `token` is cancelled, dropping `future`.
pub async fn abortable<T>(token: CancellationToken, future: impl Future<Output = Result<T>>) -> Result<T> {
    token.run_until_cancelled(future).await.ok_or_else(Error::aborted)?
}

/// Keeps the JavaScript thread alive until it is dropped, for a listener that someone is waiting on.
pub struct KeepAlive(Arc<Mailbox>);

impl KeepAlive {
    pub fn new(env: &Env) -> Result<Self> {
        let bridge = Bridge::of(env).or_internal()?;
        bridge.hold_event_loop(env, true).or_internal()?;
        Ok(Self(bridge.mailbox.clone()))
    }

    /// From any thread. It takes effect before whatever is posted later.
    pub fn through(mailbox: &Arc<Mailbox>) -> Self {
        mailbox.post(|env, bridge| bridge.hold_event_loop(env, true));
        Self(mailbox.clone())
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.0.post(|env, bridge| bridge.hold_event_loop(env, false));
    }
}

/// The body of a synchronous method or a constructor, whose failure is thrown with its `code`.
pub fn now<T>(env: &Env, body: impl FnOnce(&Bridge) -> Result<T>) -> napi::Result<T, &'static str> {
    let run = || {
        let bridge = Bridge::of(env).or_internal()?;
        let _runtime = bridge.runtime.enter();
        body(&bridge)
    };
    run().map_err(|error| napi::Error::new(error.code.into(), error.message))
}

/// Settles its promise exactly once, even if the future panics.
struct Settler {
    id: i64,
    mailbox: Option<Arc<Mailbox>>,
}

impl Settler {
    fn settle<T: ToNapiValue, L: FnOnce() -> Result<T> + Send + 'static>(mut self, outcome: Result<L>) {
        self.post(outcome);
    }

    fn post<T: ToNapiValue, L: FnOnce() -> Result<T> + Send + 'static>(&mut self, outcome: Result<L>) {
        let id = self.id;
        let Some(mailbox) = self.mailbox.take() else { return };
        mailbox.post(move |env, bridge| {
            bridge.hold_event_loop(env, false)?;
            let _runtime = bridge.runtime.enter();
            outcome
                .and_then(|value| bridge.call(env, "resolve", (id, value()?)).or_internal())
                .or_else(|error| bridge.call(env, "reject", (id, <&str>::from(error.code), error.message)))
        });
    }
}

impl Drop for Settler {
    fn drop(&mut self) {
        if self.mailbox.is_some() {
            self.post::<(), fn() -> Result<()>>(Err(
                Code::Internal.error("agent-tack hit a bug in this call. Please report it.")
            ));
        }
    }
}

/// A failure of napi itself, such as a JavaScript thread that is ending, becomes an `internal` error.
pub trait OrInternal<T> {
    fn or_internal(self) -> Result<T>;
}

impl<T> OrInternal<T> for napi::Result<T> {
    fn or_internal(self) -> Result<T> {
        self.map_err(|error| Code::Internal.error(error.reason.clone()))
    }
}
