//! A process for checks whose cost a model chooses and the host cannot bound: a JSON Schema, or a wide regular
//! expression on a long line. It is the cell worker in another mode, with the same limits on memory and CPU time.

use wire::checker::Request;
pub use wire::checker::{Check, RegexSource, Verdict};

use crate::budget::Budget;
use crate::program::{self, Process, Receiver, Sender};

/// The checker's memory limit. The kernel stops the process at twice this.
const HEAP_BYTES: usize = 96 << 20;
const MAX_VERDICT_BYTES: usize = 1 << 20;

/// A running checker. Dropping it kills the process, which is how a check is cancelled.
pub struct Checker {
    process: Process,
    sender: Sender,
    receiver: Receiver,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it needs too much time, memory or nesting")]
    TooCostly,
    /// The process could not start or was killed from outside, which says nothing about the input.
    #[error("the process that checks it was lost ({0})")]
    Lost(#[from] std::io::Error),
}

impl Checker {
    pub fn start(budget: &Budget) -> Result<Self, Failure> {
        let arguments = [wire::checker::MODE.to_owned(), HEAP_BYTES.to_string(), std::process::id().to_string()];
        let (process, sender, receiver) = program::start("cell-worker", &arguments, &[], Some(budget))?;
        Ok(Self { process, sender, receiver })
    }

    /// Runs one check. The checker is returned only if it answered, so that a dropped or failed check leaves no process
    /// behind.
    pub async fn ask(mut self, check: Check, text: Vec<u8>, cpu_ms: u64) -> Result<(Self, Verdict), Failure> {
        // A failed send is ignored, because the read below notices a process that is gone.
        let _ = self.sender.send_with_body(&Request { check, cpu_ms }, text);
        if let Ok(Ok(verdict)) = self.receiver.next(MAX_VERDICT_BYTES).await.map(postcard::from_bytes) {
            return Ok((self, verdict));
        }
        let status = self.process.stop().await?;
        let was_killed = sys::process::was_ended_from_outside(status);
        Err(if was_killed { std::io::Error::other(status.to_string()).into() } else { Failure::TooCostly })
    }
}
