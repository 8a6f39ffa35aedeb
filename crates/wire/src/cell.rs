//! What the host and a cell worker say to each other.
//!
//! Script values cross as JSON text, which neither end of the socket parses.

use serde::{Deserialize, Serialize};

/// The file name that a script's own stack frames carry.
pub const SCRIPT_NAME: &str = "cell.js";
/// The last argument of a worker that takes scripts as models write them.
pub const FORGIVING: &str = "forgiving";
/// A longer body crosses in parts, so that the host never has much to read or copy at once.
pub const PART_BYTES: usize = 256 << 10;
/// The size limit of a text that is not sent in parts, such as a key or an exception.
pub const MAX_FIELD_BYTES: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToWorker<'a> {
    Run(#[serde(borrow)] Run<'a>),
    /// The outcome of a tool call. Its body trails the message.
    Settle {
        call: u32,
        kind: ReplyKind,
    },
    /// The answer to the [`Question`] that the script is blocked on. Its text trails the message.
    Answer {
        exists: bool,
    },
    /// Handle what has queued up so far, report [`FromWorker::Idle`] with this number, and freeze.
    Step(u32),
    /// Leave stepping and run freely.
    Resume,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Run<'a> {
    pub source: &'a str,
    /// A JSON array of `[name, takesText]`. A call names its tool by position in it.
    pub tools: &'a str,
    pub limits: ScriptLimits,
    /// Whether the script starts as step 0 instead of running freely.
    pub stepping: bool,
}

/// The limits that the worker applies to each script.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ScriptLimits {
    pub cpu_ms: u64,
    pub open_calls: usize,
    pub timers: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ReplyKind {
    Json,
    /// A string as it is, which spares both ends the escaping.
    Text,
    Error,
    /// Some items of a long list. The call stays open.
    Part,
    /// The end of a value whose long list came in parts: `[]` if the list is the whole value, and else `[the list's
    /// key, the rest of the object]`.
    AfterParts,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker<'a> {
    /// The start of the next message's `url`, `input` or `json`.
    Part(&'a str),
    Text(&'a str),
    /// Continues the last [`Self::Text`].
    MoreText(&'a str),
    Image {
        url: &'a str,
        detail: &'a str,
    },
    Audio(&'a str),
    Notify(&'a str),
    Yield,
    Call {
        call: u32,
        tool: u32,
        input: &'a str,
    },
    Store {
        key: &'a str,
        json: &'a str,
    },
    Ask(#[serde(borrow)] Question<'a>),
    Idle(u32),
    Finished {
        thrown: Option<Thrown>,
        /// Whether the script succeeded. If so, `thrown` is only a rejection that nothing handled.
        succeeded: bool,
        /// `(call, tool)` for each call whose reply the script never saw.
        unanswered: Vec<(u32, u32)>,
        /// How many timers had yet to fire.
        pending_timers: usize,
        /// Whether the worker stays for another cell.
        reusable: bool,
    },
}

/// A request on which the script blocks until the host answers.
#[derive(Debug, Serialize, Deserialize)]
pub enum Question<'a> {
    Load(&'a str),
    AllTools,
    Intl(&'a str),
}

/// An uncaught exception.
#[derive(Debug, Serialize, Deserialize)]
pub enum Thrown {
    /// A thrown value that has no stack, as a string.
    Value(String),
    Error {
        /// `Name: message`, or empty for an object that only has a `stack`.
        summary: String,
        stack: String,
        /// The last name that the script looked up on `tools` and did not find, since the last reply or timer.
        missing_tool: Option<String>,
    },
}

/// A limit that ends the worker. It travels as the exit code, which needs no memory and is safe in a signal handler.
#[derive(Clone, Copy, Debug)]
pub enum Breach {
    Heap = 80,
    Cpu = 81,
    Timers = 82,
    OpenCalls = 83,
    /// Not a limit: the system would not let the worker give up its rights, so it ran nothing.
    Unconfined = 84,
}
