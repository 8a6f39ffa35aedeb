//! What an observer gets from a cell.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use ts_rs::TS;

use super::budget;
use super::output::{Item, Output, Reader};
use crate::budget::Budget;

#[derive(Clone, Debug, PartialEq, strum::EnumDiscriminants)]
#[strum_discriminants(name(CellStatus), derive(Serialize, TS), serde(rename_all = "lowercase"))]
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
    /// The calls whose replies the script never saw.
    pub open_calls: Vec<OpenToolCall>,
    pub unhandled_rejection: Option<String>,
    pub pending_timers: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct OpenToolCall {
    pub call_id: String,
    pub name: String,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "CellResponse", optional_fields)]
pub struct Response {
    /// `yielded`: still running. `pending`: frozen after a step. `missing`: no such cell, or its end was already delivered.
    #[ts(inline)]
    pub status: CellStatus,
    pub cell_id: String,
    /// What the script emitted since the last response.
    pub items: Vec<Item>,
    /// Why the cell failed, or is missing.
    pub error_text: Option<String>,
    /// In a result: how many milliseconds it had waited to be collected.
    pub result_buffered_for: Option<f64>,
    /// In a result: the calls that were cancelled because the script ended without waiting for them.
    pub open_tool_calls: Option<Vec<OpenToolCall>>,
    /// In a result without an error: why the first promise that nothing awaited or caught was rejected.
    pub unhandled_rejection: Option<String>,
    /// When pending: the calls that this step made, in order.
    pub pending_tool_call_ids: Option<Vec<String>>,
    /// How long this call took.
    #[serde(skip)]
    pub wall_time: Duration,
    /// In a result: how many timers never fired, because the script had ended.
    #[serde(skip)]
    pub pending_timers: usize,
}

/// A response whose output has not yet been cut to the token budget.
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
        items.extend(overflow.map(Item::text));
        let mut response = Response {
            status: (&self.status).into(),
            cell_id,
            items,
            error_text: error,
            result_buffered_for: None,
            open_tool_calls: None,
            unhandled_rejection: None,
            pending_tool_call_ids: None,
            wall_time,
            pending_timers: 0,
        };
        match self.status {
            Status::Pending { call_ids } => response.pending_tool_call_ids = Some(call_ids),
            Status::Result { buffered_for, loose_ends } => {
                response.result_buffered_for = Some(buffered_for.as_secs_f64() * 1000.0);
                response.open_tool_calls = Some(loose_ends.open_calls).filter(|calls| !calls.is_empty());
                response.unhandled_rejection = loose_ends.unhandled_rejection;
                response.pending_timers = loose_ends.pending_timers;
            }
            Status::Yielded | Status::Terminated | Status::Missing => {}
        }
        response
    }
}

pub(super) fn call_id(call: u32) -> String {
    format!("tool-{call}")
}
