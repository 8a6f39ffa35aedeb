//! Waiting on a cell. The call that waits is the cell's observer. A cell has at most one, and output leaves the cell
//! only when the observer returns it.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::response::Report;
use super::state::Cell;
use crate::error::{Code, Result};

#[derive(Clone, Copy)]
pub enum Until {
    /// Until the cell ends or yields, or this many milliseconds pass.
    Yield(Option<u64>),
    /// Until the cell ends, or has nothing left to do and is frozen.
    Idle,
    /// Until the cell ends. It does not yield.
    End,
}

pub struct Observation {
    pub until: Until,
    pub max_output_tokens: Option<u64>,
    /// Cancelling this terminates the cell.
    pub abort: CancellationToken,
    /// Cancelling this makes the call return at once. The cell runs on.
    pub interrupt: CancellationToken,
}

/// The exclusive right to wait on a cell. Dropping it lets another call wait.
pub(super) struct Observer(Arc<Cell>);

impl Observer {
    pub fn attach(cell: Arc<Cell>) -> Result<Self> {
        if std::mem::replace(&mut cell.state.lock().observed, true) {
            let id = cell.id;
            return Err(Code::CellHasObserver
                .error(format!("exec cell {id} already has an observer: another call is waiting on it")));
        }
        Ok(Self(cell))
    }

    pub async fn wait(self, timeout: Duration, observation: &Observation) -> Report {
        let cell = &self.0;
        tokio::select! {
            biased;
            () = observation.abort.cancelled() => {
                cell.stop.cancel();
                cell.state.until(|state| state.ending.is_some()).await;
            }
            () = cell.state.until(|state| state.has_update()) => {}
            () = observation.interrupt.cancelled() => {}
            () = tokio::time::sleep(timeout) => {}
        }
        cell.state.lock().take_report()
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.0.state.lock().observed = false;
    }
}

#[cfg(test)]
mod tests {
    use super::super::limits::Limits;
    use super::super::output::{Item, Output, Reader};
    use super::super::response::Status;
    use super::super::state::Outcome;
    use super::*;
    use crate::budget::Budget;

    fn cell() -> Arc<Cell> {
        Arc::new(Cell::new(1, None, CancellationToken::new(), None, Output::new(Reader::Model, &Budget::standalone())))
    }

    async fn observe(cell: &Arc<Cell>) -> Report {
        let (abort, interrupt) = Default::default();
        let observation = Observation { until: Until::Yield(None), max_output_tokens: None, abort, interrupt };
        Observer::attach(cell.clone()).unwrap().wait(Limits::default().yield_after(None), &observation).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_cell_that_ends_within_the_grace_gives_its_result() {
        for (ends_at_ms, yields) in [(10_500, false), (11_001, true)] {
            let cell = cell();
            let (report, ()) = tokio::join!(observe(&cell), async {
                tokio::time::sleep(Duration::from_millis(ends_at_ms)).await;
                cell.end(Outcome::failed("done".into()));
            });
            assert_eq!(report.status == Status::Yielded, yields);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_abandoned_observer_frees_its_place_and_loses_no_output() {
        let cell = cell();
        let abandoned = Observer::attach(cell.clone()).unwrap();
        cell.state.update(|state| {
            state.output.push_text("before").unwrap();
            state.yield_control();
            state.output.push_text("after").unwrap();
        });
        drop(abandoned);
        for expected in ["before", "after"] {
            assert_eq!(observe(&cell).await.output.into_items().0, [Item::text(expected.into())]);
        }
    }
}
