//! The limits of a session, and the error text for passing each one.

use std::time::Duration;

use wire::cell::ScriptLimits;

use crate::budget::DEFAULT_HELD_BYTES;
use crate::size::{MIB, in_words as size};

pub const MAX_UNCOLLECTED_CELLS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub heap_bytes: usize,
    pub cpu_ms: u64,
    pub source_bytes: usize,
    pub stored_bytes: usize,
    pub open_calls: usize,
    /// The total size of the inputs of a cell's open tool calls. The host has to parse and hold them.
    pub tool_input_bytes: usize,
    pub timers: usize,
    /// How many cells may run at once, counted over the whole process.
    pub live_cells: usize,
    /// How many live cells one conversation may have. `None` for a session that is not one of many.
    pub conversation_cells: Option<usize>,
    pub yield_ms: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            heap_bytes: 256 * MIB,
            cpu_ms: 300_000,
            source_bytes: 4 * MIB,
            stored_bytes: 64 * MIB,
            open_calls: 10_000,
            tool_input_bytes: 64 * MIB,
            timers: 10_000,
            live_cells: 256,
            conversation_cells: None,
            yield_ms: u64::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Heap,
    Cpu,
    Source,
    Stored,
    OpenCalls,
    ToolInput,
    Timers,
    LiveCells,
    /// The conversation has used up its share of the live cells. Holds how many it has.
    ConversationCells(usize),
    Uncollected,
}

impl Limits {
    /// The allowed heap sizes. An engine cannot start with less, and V8 cannot manage more.
    pub const HEAP_RANGE: std::ops::RangeInclusive<usize> = 8 * MIB..=16_384 * MIB;

    pub(super) fn for_script(&self) -> ScriptLimits {
        ScriptLimits { cpu_ms: self.cpu_ms, open_calls: self.open_calls, timers: self.timers }
    }

    /// These limits, for one of many conversations: it gets only a share of the live cells, so that it cannot take all.
    pub fn shared_by_conversations(self) -> Self {
        Self { conversation_cells: Some(self.live_cells.div_ceil(4).max(8)), ..self }
    }

    /// The default size of a conversation's budget. It grows with the other limits, so that raising one of them is
    /// enough.
    pub fn default_held_bytes(&self) -> usize {
        DEFAULT_HELD_BYTES
            .max(self.heap_bytes / 4 * 3)
            .max(self.stored_bytes.max(self.tool_input_bytes).saturating_add(128 * MIB))
    }

    /// How long an observer waits. A long wait gets a second more, so that a tool with the same timeout ends inside it.
    pub(super) fn yield_after(&self, requested_ms: Option<u64>) -> Duration {
        let requested = requested_ms.unwrap_or(10_000);
        let grace = if requested >= 10_000 { 1000 } else { 0 };
        Duration::from_millis(requested.saturating_add(grace).min(self.yield_ms))
    }

    pub(super) fn passed(&self, limit: Limit) -> String {
        let (what, amount, option, advice) = match limit {
            Limit::Heap => ("heap memory", size(self.heap_bytes), "maxHeapBytes", "Hold less data at once."),
            Limit::Cpu => ("CPU time", format!("{} ms", self.cpu_ms), "maxCpuTimeMs", "Look for an endless loop."),
            Limit::Source => ("source size", size(self.source_bytes), "maxSourceBytes", "Read data through a tool."),
            Limit::Stored => (
                "stored values",
                size(self.stored_bytes),
                "maxStoredBytes",
                "Store null over values that are not needed.",
            ),
            Limit::OpenCalls => {
                ("open tool calls", self.open_calls.to_string(), "maxOpenToolCalls", "Await calls in batches.")
            }
            Limit::ToolInput => {
                ("tool input", size(self.tool_input_bytes), "maxToolInputBytes", "Send less to tools at once.")
            }
            Limit::Timers => ("timers", self.timers.to_string(), "maxTimers", "Clear timers that are not needed."),
            Limit::ConversationCells(count) => {
                return format!(
                    "This conversation has {count} live cells, which is its share of the limit of {} (maxLiveCells). Wait for a cell, or terminate one.",
                    self.live_cells
                );
            }
            Limit::Uncollected => {
                return format!(
                    "The limit of {MAX_UNCOLLECTED_CELLS} finished cells whose results nobody has collected is reached. Call wait for each."
                );
            }
            Limit::LiveCells => {
                ("live cells", self.live_cells.to_string(), "maxLiveCells", "Wait for a cell, or terminate one.")
            }
        };
        format!("The cell passed the {what} limit of {amount} ({option}). {advice}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_gets_grace_and_then_the_cap() {
        const NONE: u64 = u64::MAX;
        for (cap, requested, expected) in [
            (NONE, Some(0), 0),
            (NONE, Some(9999), 9999),
            (NONE, Some(10_000), 11_000),
            (NONE, Some(10_001), 11_001),
            (NONE, None, 11_000),
            (0, Some(0), 0),
            (0, Some(10_000), 0),
            (5000, Some(9999), 5000),
            (10_000, Some(10_000), 10_000),
            (10_500, Some(10_000), 10_500),
            (10_500, Some(5000), 5000),
            (11_000, Some(10_000), 11_000),
            (12_000, Some(10_000), 11_000),
            (u64::MAX, Some(u64::MAX), u64::MAX),
        ] {
            let limits = Limits { yield_ms: cap, ..Limits::default() };
            assert_eq!(limits.yield_after(requested), Duration::from_millis(expected), "{cap} {requested:?}");
        }
    }
}
