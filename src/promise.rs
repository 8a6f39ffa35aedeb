//! Runs a future as a JavaScript promise. Every failure, a wrong argument included, is a rejection with a `code`.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::TryFutureExt;
use napi::bindgen_prelude::ToNapiValue;
use napi::sys::{napi_env, napi_value};
use napi::{Env, JsValue, Unknown};
use serde::de::DeserializeOwned;
use tack_core::error::{Code, Error, Result};
use tack_core::exec::Handover;
use tokio_util::sync::CancellationToken;

use crate::bridge::{Bridge, Mailbox};
use crate::delivery::Delivery;
use crate::options::Options;
use crate::output::Output;

/// What an async method returns. napi copies the name of `T` into `index.d.ts`, so a result is imported under its
/// public name.
pub struct Promise<T> {
    value: napi_value,
    result: PhantomData<T>,
}

impl<T> ToNapiValue for Promise<T> {
    unsafe fn to_napi_value(_: napi_env, promise: Self) -> napi::Result<napi_value> {
        Ok(promise.value)
    }
}

/// The context that an async method has while it reads its arguments, on the JavaScript thread.
pub struct Call<'env> {
    pub env: &'env Env,
    bridge: Rc<Bridge>,
    id: i64,
}

impl Call<'_> {
    /// Has the JavaScript thread spin briefly for the answer, for a call that is often answered
    /// sooner than a sleeping thread could wake up.
    pub fn expect_answer_soon(&self) -> Result<()> {
        self.bridge.call::<_, ()>(self.env, "linger", (0,)).or_internal()
    }

    pub fn delivery(&self) -> Delivery {
        Delivery { promise: self.id, mailbox: self.bridge.mailbox.clone() }
    }

    /// Reads a request and its `signal` from `options`, and has `service` answer it.
    pub fn request<S, R: DeserializeOwned, T, F: Future<Output = Result<T>>, A: FnOnce(Arc<S>, R) -> F>(
        &self,
        service: &Arc<S>,
        options: Option<Unknown>,
        answer: A,
    ) -> Result<impl Future<Output = Result<T>> + use<S, R, T, F, A>> {
        let mut options = Options::of(self.env, options)?;
        let signal = self.signal(&mut options, "signal")?;
        Ok(abortable(signal, answer(service.clone(), options.read_last()?)))
    }

    /// Reads an option that is an `AbortSignal`, and returns a token that the signal cancels while this call is open.
    pub fn signal(&self, options: &mut Options, name: &str) -> Result<CancellationToken> {
        let token = CancellationToken::new();
        let Some(signal) = options.value(name)? else { return Ok(token) };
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

/// Returns a promise for the future that `start` makes. `start` runs now, on the JavaScript thread, so calls take
/// effect in the order in which they were made.
pub fn promise<T: Output, F: Future<Output = Result<T>> + Send + 'static>(
    env: &Env,
    start: impl FnOnce(&Call) -> Result<F>,
) -> napi::Result<Promise<T>> {
    promise_with_last_step(env, |call| Ok(start(call)?.map_ok(T::prepare).map_ok(|value| || Ok(value))))
}

/// Like [`promise`], for a call that starts a command. An abort before the promise settles kills the command.
pub fn promise_of_command<T: Output, F: Future<Output = Result<T>> + Send + 'static>(
    env: &Env,
    start: impl FnOnce(&Call, Handover) -> Result<F>,
) -> napi::Result<Promise<T>> {
    promise_with_last_step(env, |call| {
        let handover = Handover::default();
        Ok(start(call, handover.clone())?.map_ok(T::prepare).map_ok(|value| || handover.complete(value)))
    })
}

/// Like [`promise`], but the future returns a closure, which runs on the JavaScript thread just as the promise settles.
pub fn promise_with_last_step<T, L, F>(env: &Env, start: impl FnOnce(&Call) -> Result<F>) -> napi::Result<Promise<T>>
where
    T: Output,
    L: FnOnce() -> Result<T::Js> + Send + 'static,
    F: Future<Output = Result<L>> + Send + 'static,
{
    let bridge = Bridge::of(env)?;
    let id = bridge.new_id();
    let promise: Unknown = bridge.call(env, "defer", (id,))?;
    bridge.hold_event_loop(env, true)?;
    let settler = Settler { id, mailbox: Some(bridge.mailbox.clone()) };
    let _runtime = bridge.runtime.enter();
    match start(&Call { env, bridge, id }) {
        Ok(future) => drop(tokio::spawn(async move { settler.settle(future.await) })),
        Err(error) => {
            forget_exception(env);
            settler.settle::<T::Js, L>(Err(error));
        }
    }
    Ok(Promise { value: promise.raw(), result: PhantomData })
}

/// Clears the pending exception, which a getter among the arguments may have thrown. Otherwise the method would throw
/// it instead of returning its promise, and that promise would be rejected with nobody to handle it.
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

    /// Like [`Self::new`], but callable from any thread. It takes effect before any job that is posted later.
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

/// Runs the body of a synchronous method or a constructor. A failure is thrown as an error with its `code`.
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
