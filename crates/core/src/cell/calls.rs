//! A cell's open calls to the host, so that they can be counted, cancelled and awaited.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::timeout;

use crate::budget::{Budget, Charge, OverBudget};
use crate::callback::{Callback, Cancel, OnPart, Outcome};
use crate::watched::Watched;

/// What an open call is charged beyond its input: its task, and its promise in the host.
pub const CALL_BYTES: usize = 2048;

pub struct Calls(Arc<Watched<Open>>);

struct Open {
    started: u64,
    /// The function that cancels each open call. `None` once the call has been cancelled.
    calls: BTreeMap<u64, Option<Cancel>>,
    input_bytes: usize,
    /// `None` once the cell has ended. A tool that ignores its abort signal and runs on is not charged to the
    /// conversation.
    charge: Option<Charge>,
}

impl Open {
    fn charged_bytes(&self) -> usize {
        self.calls.len() * CALL_BYTES + self.input_bytes
    }
}

impl Calls {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self(Arc::new(Watched::new(Open {
            started: 0,
            calls: BTreeMap::new(),
            input_bytes: 0,
            charge: Some(budget.empty_charge()),
        })))
    }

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
    ) -> Result<(), OverBudget> {
        let context = serde_json::to_string(context).expect("a context is plain data");
        let mut open = self.0.lock();
        let charged_bytes = open.charged_bytes() + CALL_BYTES + input.len();
        open.charge.iter_mut().try_for_each(|charge| charge.resize(charged_bytes))?;
        open.started += 1;
        open.input_bytes += input.len();
        let key = open.started;
        let bytes = input.len();
        let shared = self.0.clone();
        let done = move |outcome| {
            // Remove the call before `done` answers the script, so that this call does not count against its next.
            {
                let mut open = shared.lock();
                open.calls.remove(&key);
                open.input_bytes -= bytes;
                let charged_bytes = open.charged_bytes();
                open.charge.iter_mut().for_each(|charge| charge.overdraw(charged_bytes));
            }
            done(outcome);
            shared.update(|_| ());
        };
        let cancel = match on_part {
            Some(on_part) => callback.call_in_parts(input, context, on_part, Box::new(done)),
            None => callback.call(input, context, Box::new(done)),
        };
        open.calls.insert(key, Some(cancel));
        Ok(())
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
        self.0.lock().charge = None;
    }
}
