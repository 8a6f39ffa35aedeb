//! How the core calls its host: JSON in, one outcome back, on whichever thread has it.

/// What a callback gave.
#[derive(Debug)]
pub enum Returned {
    Json(String),
    /// A string, without the cost of quoting it.
    Text(String),
}

/// `Err` holds the message of what the callback threw.
pub type Outcome = Result<Returned, String>;
pub type Done = Box<dyn FnOnce(Outcome) + Send>;
/// Asks a call to stop. The call may ignore that, so nobody may wait for it without a deadline.
pub type Cancel = Box<dyn FnOnce() + Send>;

pub trait Callback: Send + Sync {
    /// Starts a call with JSON `input` and a JSON object as its `context`.
    /// It neither blocks nor calls `done` before it returns, so it can be used under a lock.
    fn call(&self, input: String, context: String, done: Done) -> Cancel;
}
