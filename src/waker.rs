//! Wakes a conversation through a `PromptGate`, which lives on the JavaScript thread.

use std::rc::Rc;
use std::sync::Arc;

use napi::bindgen_prelude::{FnArgs, Function, Object};
use napi::{Env, Unknown};
use tack_core::agents::{Delivery, Waker};
use tack_core::error::Result;

use crate::bridge::Bridge;
use crate::callback::Registered;
use crate::output::json;
use crate::promise::OrInternal;

pub struct GateWaker(Arc<Registered>);

impl GateWaker {
    pub fn on(env: &Env, gate: Object) -> Result<Arc<dyn Waker>> {
        let dispatcher = Bridge::of(env)
            .or_internal()?
            .module::<Function<Object, Unknown>>(env, "waker", include_str!("waker.js"))
            .or_internal()?
            .call(gate)
            .or_internal()?;
        Ok(Arc::new(Self(Registered::new(env, "gate", dispatcher)?)))
    }
}

impl Waker for GateWaker {
    fn wake(&self, thread_id: &str, delivery: Delivery) {
        let dispatcher = self.0.clone();
        let thread_id = thread_id.to_owned();
        self.0.mailbox.post(move |env, bridge| {
            let taken = Rc::new(delivery);
            let failed = taken.clone();
            let take = env.create_function_from_closure::<(), _, _>("take", move |_| Ok(json(taken.take())))?;
            let failed = env.create_function_from_closure::<(), _, _>("failed", move |_| {
                failed.failed();
                Ok(())
            })?;
            bridge
                .call::<_, Function<_, Unknown>>(env, "registered", (dispatcher.id,))?
                .call(FnArgs::from((thread_id, take, failed)))
                .map(drop)
        });
    }

    fn withdraw(&self, thread_id: &str) {
        let dispatcher = self.0.clone();
        let thread_id = thread_id.to_owned();
        self.0.mailbox.post(move |env, bridge| {
            bridge.call::<_, Function<String, Unknown>>(env, "registered", (dispatcher.id,))?.call(thread_id).map(drop)
        });
    }
}
