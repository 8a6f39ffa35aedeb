//! Worker processes: a session's idle ones, and one unused spare for the whole process.
//!
//! A worker that has run a cell never leaves its session.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use wire::cell::ToWorker;

use super::limits::Limits;
use crate::budget::Budget;
use crate::program::{self, Process, Receiver, Sender};

/// The only environment variables that a worker gets.
pub const LOCALE_VARIABLES: [&str; 4] = ["TZ", "LC_ALL", "LC_MESSAGES", "LANG"];

/// The limit on idle workers in the whole process.
const MAX_IDLE_WORKERS: usize = 16;
const MAX_IDLE_PER_SESSION: usize = 8;
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
/// How long the next spare waits to start, so that it does not compete with the cell that took the last one.
const SPARE_DELAY: Duration = Duration::from_millis(10);

static SPARE: Mutex<Option<Worker>> = Mutex::new(None);
static IDLE: Mutex<Idle> = Mutex::new(Idle { workers: Vec::new(), sweeping: false });
static LAST_POOL: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, ts_rs::TS)]
#[strum(serialize_all = "lowercase")]
#[ts(rename_all = "lowercase")]
pub enum Engine {
    V8,
    QuickJs,
}

impl Engine {
    /// The engines in this build, best first.
    pub const BUILT_IN: &[Self] = if cfg!(feature = "v8") { &[Self::V8, Self::QuickJs] } else { &[Self::QuickJs] };
}

/// What a worker is started with, and cannot change.
#[derive(Clone, PartialEq)]
pub struct WorkerSpec {
    pub engine: Engine,
    pub heap_bytes: usize,
    pub is_forgiving: bool,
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
    fn start(spec: WorkerSpec, budget: Option<&Budget>) -> io::Result<Self> {
        let engine: &str = spec.engine.into();
        let mut arguments = vec![engine.to_owned(), spec.heap_bytes.to_string(), std::process::id().to_string()];
        arguments.extend(spec.is_forgiving.then(|| wire::cell::FORGIVING.into()));
        let (process, sender, receiver) = program::start("cell-worker", &arguments, &spec.env, budget)?;
        Ok(Self { spec, process, sender, receiver })
    }
}

/// Starts the spare worker if none fits `spec`. Only the default engine and heap size get a spare.
pub fn warm_spare(spec: &WorkerSpec) {
    let mut spare = SPARE.lock();
    if spec.is_default() && spare.as_ref().is_none_or(|worker| worker.spec != *spec) {
        // An error is ignored here. The cell that needs a worker will report why none can start.
        *spare = Worker::start(spec.clone(), None).ok();
    }
}

/// One session's share of the idle workers. Dropping it ends them.
pub struct Pool {
    id: u64,
}

struct Idle {
    /// Oldest first.
    workers: Vec<IdleWorker>,
    sweeping: bool,
}

struct IdleWorker {
    pool: u64,
    departure: Instant,
    worker: Worker,
}

impl Idle {
    fn count_of(&self, pool: u64) -> usize {
        self.workers.iter().filter(|idle| idle.pool == pool).count()
    }

    /// Ends the oldest worker of the session that has the most, if there are too many.
    fn trim(&mut self) {
        let counts = self.workers.iter().map(|idle| self.count_of(idle.pool)).enumerate();
        if let Some((oldest, count)) = counts.min_by_key(|(_, count)| std::cmp::Reverse(*count))
            && (count > MAX_IDLE_PER_SESSION || self.workers.len() > MAX_IDLE_WORKERS)
        {
            self.workers.remove(oldest);
        }
    }
}

impl Pool {
    pub fn new() -> Self {
        Self { id: LAST_POOL.fetch_add(1, Relaxed) }
    }

    /// Sends `run` to a live worker: the session's most recently used one, or else the spare, or else a new one.
    pub fn dispatch(&self, spec: &WorkerSpec, run: &ToWorker, budget: &Arc<Budget>) -> io::Result<Worker> {
        let accepts = |worker: &Worker| worker.spec == *spec && worker.sender.send(run).is_ok();
        while let Some(worker) = self.take_newest() {
            if accepts(&worker) {
                return Ok(worker);
            }
        }
        let spare = SPARE.lock().take_if(|worker| worker.spec == *spec);
        let worker = match spare.filter(accepts) {
            Some(worker) => worker,
            // A failed send is ignored: if the new worker has died already, the cell's driver finds out why.
            None => Worker::start(spec.clone(), Some(budget)).inspect(|worker| drop(worker.sender.send(run)))?,
        };
        worker.sender.charge_to(budget);
        let spec = spec.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SPARE_DELAY).await;
            warm_spare(&spec);
        });
        Ok(worker)
    }

    pub fn put_back(&self, mut worker: Worker) {
        worker.receiver.shrink();
        let mut idle = IDLE.lock();
        idle.workers.push(IdleWorker { pool: self.id, departure: Instant::now() + MAX_IDLE_TIME, worker });
        idle.trim();
        if !std::mem::replace(&mut idle.sweeping, true) {
            tokio::spawn(sweep());
        }
    }

    /// Ends the idle workers and waits until they are gone.
    pub async fn clear(&self) {
        while let Some(worker) = self.take_newest() {
            let _ = worker.process.stop().await;
        }
    }

    fn take_newest(&self) -> Option<Worker> {
        let mut idle = IDLE.lock();
        let newest = idle.workers.iter().rposition(|idle| idle.pool == self.id)?;
        Some(idle.workers.remove(newest).worker)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        IDLE.lock().workers.retain(|idle| idle.pool != self.id);
    }
}

async fn sweep() {
    let next_departure = || {
        let mut idle = IDLE.lock();
        idle.workers.retain(|idle| idle.departure > Instant::now());
        idle.sweeping = !idle.workers.is_empty();
        idle.workers.first().map(|idle| idle.departure)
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
        let spec = WorkerSpec { engine: Engine::QuickJs, heap_bytes: 0, is_forgiving: false, env: vec![] };
        let pool = Pool::new();
        pool.put_back(Worker::start(spec, None).unwrap());
        tokio::time::sleep(MAX_IDLE_TIME - Duration::from_secs(1)).await;
        assert_eq!(IDLE.lock().count_of(pool.id), 1);
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(IDLE.lock().count_of(pool.id), 0);
    }
}
