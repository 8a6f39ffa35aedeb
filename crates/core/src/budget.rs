//! What one conversation may cost its host: memory, threads and process starts. Its subagents share it.
//!
//! Memory that stays, such as output, mail and stored values, is [`Charge`]d, and refused past the limit. Replies pass
//! through, so they queue instead: see [`Budget::queue_for`].

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Semaphore;

use crate::blocking::spawn_blocking;
use crate::error::{Code, Error};
use crate::watched::Watched;

pub const DEFAULT_HELD_BYTES: usize = 192 << 20;
/// The limit for a `Workspace` or an `ExecSessions` without a toolbox. It is high because the caller is a program, and
/// has no option to raise it.
const STANDALONE_HELD_BYTES: usize = 2 << 30;
const MAX_THREADS: usize = 8;
/// Converting more bytes than this on the runtime's own thread would hold up every other task.
pub const INLINE_BYTES: usize = 64 << 10;

pub struct Budget {
    max_bytes: usize,
    held_bytes: AtomicUsize,
    in_flight_bytes: Watched<usize>,
    /// Held by the reply that is first in the queue. Tokio's mutex is fair, so small replies do not starve a large one.
    reply_queue: tokio::sync::Mutex<()>,
    turns: tokio::sync::Mutex<()>,
    threads: Arc<Semaphore>,
    /// A permit is held while a process starts. One conversation's burst then waits here, and not in the queue that all
    /// share.
    pub process_starts: Arc<Semaphore>,
    /// Held by a search while it has a very long line in memory.
    pub long_line: parking_lot::Mutex<()>,
    pub live_cells: AtomicUsize,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "This conversation would hold more than its limit of {} (maxHeldBytes). Ask for less at a time, collect finished \
     cells with wait, read its mail, or store null over values that are not needed.",
    crate::size::in_words(*max_bytes)
)]
pub struct OverBudget {
    max_bytes: usize,
}

impl From<OverBudget> for Error {
    fn from(over: OverBudget) -> Self {
        Code::OverBudget.error(over.to_string())
    }
}

impl Budget {
    pub fn new(max_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            max_bytes,
            held_bytes: AtomicUsize::new(0),
            in_flight_bytes: Watched::default(),
            reply_queue: Default::default(),
            turns: Default::default(),
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
            process_starts: Arc::new(Semaphore::new(2)),
            live_cells: AtomicUsize::new(0),
            long_line: Default::default(),
        })
    }

    pub fn standalone() -> Arc<Self> {
        Self::new(STANDALONE_HELD_BYTES)
    }

    /// A charge of zero bytes, to be resized later.
    pub fn empty_charge(self: &Arc<Self>) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Result<Charge, OverBudget> {
        let mut charge = self.empty_charge();
        charge.resize(bytes)?;
        Ok(charge)
    }

    pub fn free_bytes(&self) -> usize {
        self.max_bytes.saturating_sub(self.held_bytes.load(Relaxed))
    }

    pub fn check_has_room(&self, bytes: usize) -> Result<(), OverBudget> {
        if bytes <= self.free_bytes() { Ok(()) } else { Err(self.refusal()) }
    }

    /// Whether holding `bytes` more would still leave room for replies. Optional buffers check this before they grow.
    pub fn can_spare(&self, bytes: usize) -> bool {
        self.free_bytes() >= bytes.saturating_add(self.max_in_flight_bytes())
    }

    /// Waits until a reply of about this size may be made. One that is larger than the whole allowance goes alone.
    pub async fn queue_for(self: &Arc<Self>, bytes: usize) -> InFlight {
        let _first_in_line = self.reply_queue.lock().await;
        let fits = |in_flight: &mut usize| *in_flight == 0 || *in_flight + bytes <= self.max_in_flight_bytes();
        self.in_flight_bytes.until(fits).await;
        self.in_flight(bytes)
    }

    /// Counts a reply as in flight without queueing, for a reply that exists already and so cannot wait.
    pub fn in_flight(self: &Arc<Self>, bytes: usize) -> InFlight {
        *self.in_flight_bytes.lock() += bytes;
        InFlight { budget: self.clone(), bytes }
    }

    /// Yields the runtime's thread, for a task that has kept it busy and has more to do. Only one such task of a
    /// conversation goes on in each round of the runtime, so many tasks get a conversation no larger share.
    pub async fn take_turn(&self) {
        let _turn = self.turns.lock().await;
        tokio::task::yield_now().await;
    }

    /// Waits for a permit to use one blocking thread. Dropping the permit gives it back.
    pub async fn thread(&self) -> impl Send + use<> {
        self.threads.clone().acquire_owned().await
    }

    /// Runs `work` on one of this conversation's threads. Work that is still queued is dropped with the future.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let thread = self.thread().await;
        spawn_blocking(move || {
            let _thread = thread;
            work()
        })
        .await
    }

    /// Runs `work` on a blocking thread if `is_long`, and else in place, because short work is not worth waking a
    /// thread.
    pub async fn blocking_if<T: Send + 'static>(
        &self,
        is_long: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        if is_long { self.blocking(work).await } else { Ok(work()) }
    }

    pub fn refusal(&self) -> OverBudget {
        tracing::warn!(max_bytes = self.max_bytes, held_bytes = self.held_bytes.load(Relaxed), "a budget is used up");
        OverBudget { max_bytes: self.max_bytes }
    }

    fn max_in_flight_bytes(&self) -> usize {
        self.max_bytes / 3
    }
}

/// Memory that counts against a budget until this is dropped.
pub struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    /// Sets the charge to `bytes`, or fails if the budget has no room. Shrinking always succeeds.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.budget.check_has_room(bytes.saturating_sub(self.bytes))?;
        self.overdraw(bytes);
        Ok(())
    }

    /// Sets the charge to `bytes`, even past the limit. This is for small amounts, without which a conversation at its
    /// limit could not recover.
    pub fn overdraw(&mut self, bytes: usize) {
        // When the charge shrinks, the difference wraps around, and adding it subtracts.
        self.budget.held_bytes.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.overdraw(0);
    }
}

/// A reply on its way to a script. Others queue behind it until this is dropped.
pub struct InFlight {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.budget.in_flight_bytes.update(|in_flight| *in_flight -= self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn charges_never_pass_the_limit_and_all_come_back(steps in prop::collection::vec((0..4_usize, 0..80_usize), 0..40)) {
            let budget = Budget::new(100);
            let mut charges = [(); 4].map(|()| budget.empty_charge());
            for (which, bytes) in steps {
                let others = 100 - budget.free_bytes() - charges[which].bytes;
                prop_assert_eq!(charges[which].resize(bytes).is_ok(), others + bytes <= 100);
            }
            drop(charges);
            prop_assert_eq!(budget.free_bytes(), 100);
        }
    }

    #[tokio::test]
    async fn replies_queue_in_order_and_a_large_one_goes_alone() {
        let budget = Budget::new(300);
        let first = budget.queue_for(60).await;
        let mut large = Box::pin(budget.queue_for(500));
        let mut small = Box::pin(budget.queue_for(1));
        assert!(large.as_mut().now_or_never().is_none() && small.as_mut().now_or_never().is_none());
        drop(first);
        let large = large.await;
        assert!(small.as_mut().now_or_never().is_none());
        drop(large);
        assert!(small.now_or_never().is_some());
    }
}
