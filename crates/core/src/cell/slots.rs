//! The process's live cells, and each conversation's share of them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::limits::{Limit, Limits};
use crate::budget::Budget;

static LIVE_CELLS: AtomicUsize = AtomicUsize::new(0);

/// A guard that counts as one live cell, in the process and in its conversation, until it is dropped.
pub struct LiveSlot(Arc<Budget>);

impl LiveSlot {
    pub fn take(limits: &Limits, budget: &Arc<Budget>) -> Result<Self, Limit> {
        let others = LIVE_CELLS.fetch_add(1, Relaxed);
        let own = budget.live_cells.fetch_add(1, Relaxed);
        let slot = Self(budget.clone());
        let free = limits.live_cells.saturating_sub(others);
        match limits.conversation_cells {
            _ if free == 0 => Err(Limit::LiveCells),
            // A conversation that has more cells than there are free slots gets no more, so that some are left for
            // conversations that have none.
            Some(share) if own >= share || own > free => Err(Limit::ConversationCells(own)),
            _ => Ok(slot),
        }
    }
}

impl Drop for LiveSlot {
    fn drop(&mut self) {
        LIVE_CELLS.fetch_sub(1, Relaxed);
        self.0.live_cells.fetch_sub(1, Relaxed);
    }
}
