//! What an observer gets from a cell.

use std::sync::Arc;
use std::time::Duration;

use super::budget;
use super::output::{Item, Output, Reader};
use crate::budget::Budget;

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// Still running.
    Yielded,
    /// Frozen after a step, in which it made these calls.
    Pending {
        call_ids: Vec<String>,
    },
    Result {
        /// How long the result had waited for an observer.
        buffered_for: Duration,
        loose_ends: LooseEnds,
    },
    Terminated,
    Missing,
}

/// What a script did not await.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LooseEnds {
    /// The id and tool of each call whose reply it never saw.
    pub open_calls: Vec<(String, String)>,
    pub unhandled_rejection: Option<String>,
}

#[derive(Debug)]
pub struct Response {
    pub cell_id: String,
    pub status: Status,
    pub items: Vec<Item>,
    pub error: Option<String>,
    /// How long this call took.
    pub wall_time: Duration,
}

/// A response before its budget is applied.
pub(super) struct Report {
    pub status: Status,
    pub output: Output,
    pub error: Option<String>,
}

impl Report {
    pub fn missing(cell_id: &str, budget: &Arc<Budget>) -> Self {
        Self {
            status: Status::Missing,
            output: Output::new(Reader::Model, budget),
            error: Some(format!("exec cell {cell_id} not found")),
        }
    }

    pub fn into_response(self, cell_id: String, max_tokens: Option<u64>, wall_time: Duration) -> Response {
        let budget =
            max_tokens.filter(|_| self.status != Status::Missing).map_or(budget::DEFAULT_TOKENS, |max| max as usize);
        let (items, overflow) = self.output.into_items();
        let (mut items, error) = budget::fit(items, self.error, budget);
        items.extend(overflow.map(Item::Text));
        Response { cell_id, status: self.status, items, error, wall_time }
    }
}

pub(super) fn call_id(call: u32) -> String {
    format!("tool-{call}")
}
