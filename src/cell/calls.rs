//! A cell's open calls to the host, so that they can be counted, cancelled and awaited.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::timeout;

use crate::callback::{Callback, Cancel, OnPart, Outcome};
use crate::watched::Watched;

#[derive(Default)]
pub struct Calls(Arc<Watched<Open>>);

#[derive(Default)]
struct Open {
    started: u64,
    /// `None` once cancelled.
    calls: BTreeMap<u64, Option<Cancel>>,
    input_bytes: usize,
}

impl Calls {
    /// How many calls are open, and the size of their inputs.
    pub fn load(&self) -> (usize, usize) {
        let open = self.0.lock();
        (open.calls.len(), open.input_bytes)
    }

    pub fn start(
        &self,
        callback: &dyn Callback,
        input: String,
        context: &impl Serialize,
        on_part: Option<OnPart>,
        done: impl FnOnce(Outcome) + Send + 'static,
    ) {
        let context = serde_json::to_string(context).expect("a context is plain data");
        let mut open = self.0.lock();
        open.started += 1;
        open.input_bytes += input.len();
        let (key, bytes, shared) = (open.started, input.len(), self.0.clone());
        let done = move |outcome| {
            // First, so that the script's next call finds the place free.
            {
                let mut open = shared.lock();
                open.calls.remove(&key);
                open.input_bytes -= bytes;
            }
            done(outcome);
            shared.update(|_| ());
        };
        let cancel = match on_part {
            Some(on_part) => callback.call_in_parts(input, context, on_part, Box::new(done)),
            None => callback.call(input, context, Box::new(done)),
        };
        open.calls.insert(key, Some(cancel));
    }

    pub async fn until_below(&self, calls: usize, input_bytes: usize) {
        self.0.until(|open| open.calls.len() < calls && open.input_bytes <= input_bytes).await;
    }

    pub async fn wait(&self, at_most: Duration) {
        let _ = timeout(at_most, self.until_below(1, 0)).await;
    }

    pub async fn cancel_and_wait(&self, at_most: Duration) {
        let cancels: Vec<Cancel> = self.0.lock().calls.values_mut().filter_map(Option::take).collect();
        cancels.into_iter().for_each(|cancel| cancel());
        self.wait(at_most).await;
    }
}
