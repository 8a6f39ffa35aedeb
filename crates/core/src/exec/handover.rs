//! Covers the time between a call's result and its arrival at the caller. If an abort comes then, the caller never
//! learns of the command that the call started, so the command is killed.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::command::{Command, Stop};
use crate::error::{Error, Result};

/// The command that a call has started. The call and the code that delivers its result each hold a clone.
#[derive(Clone, Default)]
pub struct Handover(Arc<OnceLock<Started>>);

struct Started {
    command: Arc<Command>,
    cancel: CancellationToken,
}

impl Handover {
    pub(super) fn begin(&self, command: &Arc<Command>, cancel: &CancellationToken) {
        self.0.get_or_init(|| Started { command: command.clone(), cancel: cancel.clone() });
    }

    /// Returns `result`, or kills the command if the call has been aborted. Call this on the caller's own thread, as
    /// the last step before the caller gets the result.
    pub fn complete<T>(self, result: T) -> Result<T> {
        match self.0.get() {
            Some(Started { command, cancel }) if cancel.is_cancelled() => {
                command.stop(Stop::Kill);
                Err(Error::aborted())
            }
            _ => Ok(result),
        }
    }
}
