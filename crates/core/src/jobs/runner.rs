//! Runs one job in this process. Each round is one transaction: it stores every result that has come in, and takes
//! an item for every free worker. So the faster the workers, the more each commit carries.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::columns::Columns;
use super::lease::Lease;
use super::model::{Definition, Job};
use super::output_schema::OutputSchema;
use super::store::{Phase, Round};
use super::template::Template;
use super::worker::{Context, Ended, Outcomes, Worker};
use super::{Jobs, RunSetup};
use crate::error::{Code, Result};

/// How often to report progress, and to look for what other processes and the clock have changed.
const TICK: Duration = Duration::from_millis(200);

pub struct Runner<'a> {
    jobs: &'a Jobs,
    context: Arc<Context>,
    run_setup: RunSetup,
    lease: Lease,
    workers: JoinSet<()>,
    outcomes: (mpsc::UnboundedSender<Ended>, mpsc::UnboundedReceiver<Ended>),
    ended: Vec<Ended>,
}

impl<'a> Runner<'a> {
    pub async fn run(jobs: &'a Jobs, definition: Definition, lease: Lease, run_setup: RunSetup) -> Result<Job> {
        let id = definition.id.clone();
        let key = definition.key;
        let context = Arc::new(Context {
            template: Template::new(&definition.instruction, &Columns::new(&definition.headers))
                .map_err(|error| Code::InvalidCsv.error(error))?,
            schema: match &definition.output_schema {
                Some(schema) => Some(OutputSchema::new(schema, &run_setup.budget).await?),
                None => None,
            },
            closing: jobs.closing.clone(),
            definition,
            worker: run_setup.worker.clone(),
            reports: jobs.reports.clone(),
            stopping: match &run_setup.worker {
                Worker::Function(_) => jobs.closing.child_token(),
                Worker::Agents { root_stopped, .. } => root_stopped.child_token(),
            },
        });
        let RunSetup { on_progress, output, .. } = run_setup.clone();
        let worked = Self {
            jobs,
            context,
            run_setup,
            lease,
            workers: JoinSet::new(),
            outcomes: mpsc::unbounded_channel(),
            ended: Vec::new(),
        }
        .work()
        .await;
        if let Err(error) = worked {
            let message = error.message.clone();
            jobs.with_store(move |store| store.fail(key, &message)).await.map_err(|_| error)?;
        }
        if !jobs.closing.is_cancelled()
            && let Err(error) = jobs.deliver(&id, None, output).await
        {
            let id = id.clone();
            jobs.with_store(move |store| store.set_export_error(&id, Some(&error.message))).await?;
        }
        jobs.get(&id).await.inspect(|job| on_progress.iter().for_each(|report| report(job)))
    }

    async fn work(mut self) -> Result<()> {
        let mut next_tick = Instant::now();
        let stopping = self.context.stopping.clone();
        let mut is_cancelled = false;
        loop {
            let is_tick = next_tick <= Instant::now();
            if !is_cancelled
                && !self.jobs.closing.is_cancelled()
                && (self.run_setup.cancel.is_cancelled() || stopping.is_cancelled())
            {
                let id = self.context.definition.id.clone();
                self.jobs.with_store(move |store| store.cancel(&id)).await?;
                stopping.cancel();
                is_cancelled = true;
            }
            while self.workers.try_join_next().is_some() {}
            // Count the workers before collecting outcomes, so that the outcome of each one that has ended is in this
            // round.
            let working = self.workers.len();
            while let Ok(ended) = self.outcomes.1.try_recv() {
                self.ended.push(ended);
            }
            let (phase, lacks_slots) = self.round(working, is_tick).await?;
            if phase == Phase::Cancelled {
                stopping.cancel();
                is_cancelled = true;
            }
            if working == 0
                && self.workers.is_empty()
                && (phase != Phase::Running || is_cancelled || self.jobs.closing.is_cancelled())
            {
                return Ok(());
            }
            if is_tick {
                next_tick = Instant::now() + TICK;
                self.report_progress().await?;
            }
            tokio::select! {
                Some(ended) = self.outcomes.1.recv() => self.ended.push(ended),
                Some(_) = self.workers.join_next() => {}
                () = slot_is_free(&self.context.worker), if lacks_slots => {}
                () = self.run_setup.cancel.cancelled(), if !stopping.is_cancelled() => {}
                () = self.jobs.closing.cancelled(), if !stopping.is_cancelled() => stopping.cancel(),
                () = stopping.cancelled(), if !stopping.is_cancelled() => {}
                () = sleep_until(next_tick) => {}
            }
        }
    }

    /// Stores the outcomes and starts more workers. Also returns whether the agent limit kept any from starting.
    async fn round(&mut self, working: usize, reclaim: bool) -> Result<(Phase, bool)> {
        let room = if self.context.stopping.is_cancelled() {
            0
        } else {
            self.context.definition.max_concurrency as usize - working
        };
        let (wanted, mut slots) = match &self.context.worker {
            Worker::Function(_) => (room, Vec::new()),
            Worker::Agents { tree, .. } => {
                Some(tree.try_slots(room)).map(|slots| (slots.len(), slots)).unwrap_or_default()
            }
        };
        let (ended, acknowledgements): (Vec<_>, Vec<_>) =
            self.ended.drain(..).map(|(row, attempt, stored)| ((row, attempt), stored)).unzip();
        let context = self.context.clone();
        let lease = self.lease.id.clone();
        let leases = self.jobs.leases.clone();
        let (phase, claims) = (self.jobs.with_store(move |store| {
            if reclaim {
                store.reclaim(context.definition.key, &leases)?;
            }
            store.round(&context.definition, Round { lease: &lease, ended: &ended, wanted })
        }))
        .await?;
        for stored in acknowledgements {
            let _ = stored.send(());
        }

        let lacks_slots = phase == Phase::Running && claims.len() == wanted && wanted < room;
        for claim in claims {
            let outcomes = Outcomes::new(claim.row_index, self.outcomes.0.clone());
            self.workers.spawn(self.context.clone().attempt(claim, slots.pop(), outcomes));
            // Tokio runs the newest task first, and workers have to start in row order.
            tokio::task::yield_now().await;
        }
        Ok((phase, lacks_slots))
    }

    async fn report_progress(&self) -> Result<()> {
        let Some(report) = &self.run_setup.on_progress else { return Ok(()) };
        self.jobs.get(&self.context.definition.id).await.map(|job| report(&job))
    }
}

async fn slot_is_free(worker: &Worker) {
    if let Worker::Agents { tree, .. } = worker {
        tree.slot_is_free().await;
    }
}
