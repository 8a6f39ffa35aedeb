//! Worker processes: a session's idle ones, and one unused spare for the whole process.
//!
//! A worker that has run a cell never leaves its session.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::limits::Limits;
use super::wire::ToWorker;
use crate::program::{self, Process, Receiver, Sender};

/// All that a worker gets of the environment.
pub const LOCALE_VARIABLES: [&str; 4] = ["TZ", "LC_ALL", "LC_MESSAGES", "LANG"];

const MAX_IDLE_WORKERS: usize = 8;
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
/// So that the next spare does not compete with the cell that took the last.
const SPARE_DELAY: Duration = Duration::from_millis(10);

static SPARE: Mutex<Option<Worker>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    V8,
    QuickJs,
}

impl Engine {
    /// Best first.
    pub const BUILT_IN: &[Self] = if cfg!(feature = "v8") { &[Self::V8, Self::QuickJs] } else { &[Self::QuickJs] };
}

/// What a worker is started with, and cannot change.
#[derive(Clone, PartialEq)]
pub struct WorkerSpec {
    pub engine: Engine,
    pub heap_bytes: usize,
    pub env: Vec<(String, String)>,
}

impl WorkerSpec {
    fn is_default(&self) -> bool {
        self.engine == Engine::BUILT_IN[0] && self.heap_bytes == Limits::default().heap_bytes
    }
}

pub struct Worker {
    spec: WorkerSpec,
    pub process: Process,
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Worker {
    fn start(spec: WorkerSpec) -> io::Result<Self> {
        let engine: &str = spec.engine.into();
        let arguments = [engine.to_owned(), spec.heap_bytes.to_string(), std::process::id().to_string()];
        let (process, sender, receiver) = program::start("cell-worker", &arguments, &spec.env)?;
        Ok(Self { spec, process, sender, receiver })
    }
}

/// Starts the spare, if `spec` is the kind that has one.
pub fn warm_spare(spec: &WorkerSpec) {
    let mut spare = SPARE.lock();
    if spec.is_default() && spare.as_ref().is_none_or(|worker| worker.spec != *spec) {
        // The cell that needs a worker will report why none can start.
        *spare = Worker::start(spec.clone()).ok();
    }
}

#[derive(Default)]
pub struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// Each with the time at which it has to leave, oldest first.
    workers: VecDeque<(Instant, Worker)>,
    sweeping: bool,
}

impl Pool {
    /// Sends `run` to the warmest worker that is still alive.
    pub fn dispatch(&self, spec: &WorkerSpec, run: &ToWorker) -> io::Result<Worker> {
        let accepts = |worker: &Worker| worker.spec == *spec && worker.sender.send(run).is_ok();
        while let Some((_, worker)) = self.0.lock().workers.pop_back() {
            if accepts(&worker) {
                return Ok(worker);
            }
        }
        let spare = SPARE.lock().take_if(|worker| worker.spec == *spec);
        let worker = match spare.filter(accepts) {
            Some(worker) => worker,
            // If it has died already, its driver finds out why.
            None => Worker::start(spec.clone()).inspect(|worker| drop(worker.sender.send(run)))?,
        };
        let spec = spec.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SPARE_DELAY).await;
            warm_spare(&spec);
        });
        Ok(worker)
    }

    pub fn put_back(&self, mut worker: Worker) {
        worker.receiver.shrink();
        let mut idle = self.0.lock();
        idle.workers.push_back((Instant::now() + MAX_IDLE_TIME, worker));
        if idle.workers.len() > MAX_IDLE_WORKERS {
            idle.workers.pop_front();
        }
        if !std::mem::replace(&mut idle.sweeping, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }

    /// Ends the idle workers and waits until they are gone.
    pub async fn clear(&self) {
        let workers = std::mem::take(&mut self.0.lock().workers);
        for (_, worker) in workers {
            let _ = worker.process.stop().await;
        }
    }
}

async fn sweep(idle: Weak<Mutex<Idle>>) {
    let next_departure = || {
        let idle = idle.upgrade()?;
        let mut idle = idle.lock();
        idle.workers.retain(|(departure, _)| *departure > Instant::now());
        idle.sweeping = !idle.workers.is_empty();
        idle.workers.front().map(|(departure, _)| *departure)
    };
    while let Some(departure) = next_departure() {
        sleep_until(departure).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_worker_that_stays_idle_leaves() {
        let spec = WorkerSpec { engine: Engine::QuickJs, heap_bytes: 0, env: vec![] };
        let pool = Pool::default();
        pool.put_back(Worker::start(spec).unwrap());
        tokio::time::sleep(MAX_IDLE_TIME - Duration::from_secs(1)).await;
        assert_eq!(pool.0.lock().workers.len(), 1);
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(pool.0.lock().workers.len(), 0);
    }
}
