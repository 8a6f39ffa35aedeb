//! CSV jobs: one worker for each row, with every result in SQLite before it is acknowledged.
//!
//! The rows are copied into the database first, so a job needs nothing else to resume, and memory does not depend on
//! their number.

pub mod columns;
mod dialect;
mod export;
mod input;
mod lease;
mod model;
mod output_schema;
mod padding;
mod quotes;
mod reports;
pub mod requests;
mod runner;
mod schema;
mod status;
mod store;
mod table;
pub mod template;
mod worker;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lease::Leases;
use model::LocalFile;
pub use model::{FailedItem, Item, Job, JobFile, JobRequest, Owner, default_output, new_id};
use output_schema::OutputSchema;
use parking_lot::Mutex;
pub use reports::Verdict;
use requests::ItemRange;
use runner::Runner;
pub use status::{ItemStatus, JobStatus};
use store::Store;
use sys::paths::is_same_file;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
pub use worker::{JobTask, Worker};

use crate::blocking::spawn_blocking;
use crate::budget::Budget;
use crate::error::{Code, Error, Result};

/// The name of the job database in the state folder.
pub const DEFAULT_FILE: &str = "jobs.db";
const DEFAULT_ITEMS: u64 = 1000;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// The most memory that an import holds: the longest row, in its several forms.
const IMPORT_BYTES: usize = 32 << 20;

pub type Progress = Arc<dyn Fn(&Job) + Send + Sync>;
/// A future that ends when the job's run does. Dropping it does not stop the run.
pub type Run = Shared<BoxFuture<'static, Result<Job>>>;

/// What one run of a job needs: its worker, and who is told of its progress.
#[derive(Clone)]
pub struct RunSetup {
    pub worker: Worker,
    pub on_progress: Option<Progress>,
    /// If set, the export goes here instead of to the local file at the job's output path.
    pub output: Option<Arc<dyn JobFile>>,
    /// Cancelling this cancels the job.
    pub cancel: CancellationToken,
    pub budget: Arc<Budget>,
}

pub struct Jobs {
    path: PathBuf,
    /// `None` once the database is closed.
    store: Arc<Mutex<Option<Store>>>,
    /// Calls queue here for the store, so that they do not wait on blocking threads that everything else needs too.
    store_queue: Arc<tokio::sync::Mutex<()>>,
    leases: Arc<Leases>,
    reports: reports::Reports,
    /// The jobs that run in this process.
    runs: Mutex<HashMap<String, (Run, CancellationToken)>>,
    starting: tokio::sync::Mutex<()>,
    closing: CancellationToken,
}

impl Jobs {
    /// Opens the job database. Cancelling `parent` stops the runs.
    pub async fn open(path: PathBuf, parent: CancellationToken) -> Result<Arc<Self>> {
        let open = move || {
            let mut store = Store::open(&path)?;
            let path = path.canonicalize()?;
            let leases = Arc::new(Leases::beside(&path));
            store.discard_broken_imports(&leases)?;
            let store = Arc::new(Mutex::new(Some(store)));
            let closing = parent.child_token();
            Ok(Arc::new(Self {
                path,
                store,
                store_queue: Arc::default(),
                leases,
                reports: Default::default(),
                runs: Mutex::default(),
                starting: Default::default(),
                closing,
            }))
        };
        spawn_blocking(open).await?
    }

    /// Checks and stores the whole input, and starts the job. No worker starts unless every row is valid.
    pub async fn start(self: &Arc<Self>, request: JobRequest, run_setup: RunSetup) -> Result<(Job, Run)> {
        self.check_open()?;
        run_setup.worker.check_has_room()?;
        if let Some(schema) = &request.job.output_schema {
            OutputSchema::new(schema, &run_setup.budget).await?;
        }
        let jobs = self.clone();
        let cancel = run_setup.cancel.clone();
        let output = run_setup.output.clone();
        let import = move || {
            input::import(request, output.as_deref(), &jobs, || cancel.is_cancelled() || jobs.closing.is_cancelled())
        };
        let in_flight = run_setup.budget.queue_for(IMPORT_BYTES).await;
        let id = run_setup.budget.blocking(import).await??;
        drop(in_flight);
        self.run(&id, run_setup).await
    }

    /// Goes on with a job that was interrupted or cancelled, or joins one that another process is running.
    pub async fn resume(self: &Arc<Self>, id: &str, run_setup: RunSetup) -> Result<(Job, Run)> {
        self.check_open()?;
        run_setup.worker.check_has_room()?;
        let Job { csv_path, output_csv_path, .. } = self.get(id).await?;
        let output = run_setup.output.clone();
        let database = self.path.clone();
        let check = move || {
            let target = LocalFile(output_csv_path);
            export::check_target(&target.0, output.as_deref().unwrap_or(&target), &csv_path, &database)
        };
        run_setup.budget.blocking(check).await??;
        self.run(id, run_setup).await
    }

    async fn run(self: &Arc<Self>, id: &str, run_setup: RunSetup) -> Result<(Job, Run)> {
        self.check_open()?;
        let _starting = self.starting.lock().await;
        if self.runs.lock().contains_key(id) {
            return Err(Code::InvalidArguments
                .error(format!("The job {id} is running here already. Wait for it, or cancel it first.")));
        }
        let owned_id = id.to_owned();
        let leases = self.leases.clone();
        let (definition, lease) =
            self.with_store(move |store| Ok((store.reopen(&owned_id)?, leases.take(&owned_id)?))).await?;
        let job = self.get(id).await?;

        let jobs = self.clone();
        let owned_id = id.to_owned();
        let cancel = run_setup.cancel.clone();
        let mut runs = self.runs.lock();
        let task = tokio::spawn(async move {
            let outcome = Runner::run(&jobs, definition, lease, run_setup).await;
            jobs.runs.lock().remove(&owned_id);
            outcome
        });
        let run = async { task.await? }.boxed().shared();
        runs.insert(id.into(), (run.clone(), cancel));
        Ok((job, run))
    }

    /// Waits for this process's run of a job, if it has one.
    pub async fn wait(&self, id: &str) -> Result<Job> {
        let run = self.runs.lock().get(id).map(|(run, _)| run.clone());
        match run {
            Some(run) => run.await,
            None => self.get(id).await,
        }
    }

    /// Cancels a job, in whichever process its workers run. Their items become pending again.
    pub async fn cancel(&self, id: &str) -> Result<Job> {
        let owned_id = id.to_owned();
        self.with_store(move |store| store.cancel(&owned_id)).await?;
        self.runs.lock().get(id).inspect(|(_, cancel)| cancel.cancel());
        let mut job = self.wait(id).await?;
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        // Wait for a runner in another process, which finds out only when it next looks at the database.
        while job.active && job.status == JobStatus::Cancelled && Instant::now() < deadline {
            sleep(Duration::from_millis(20)).await;
            job = self.get(id).await?;
        }
        Ok(job)
    }

    pub async fn get(&self, id: &str) -> Result<Job> {
        let id = id.to_owned();
        let leases = self.leases.clone();
        self.with_store(move |store| store.job(&id, &leases)).await
    }

    /// The jobs of one workspace or of all, newest first.
    pub async fn list(&self, workspace: Option<String>, limit: u32) -> Result<Vec<Job>> {
        let leases = self.leases.clone();
        self.with_store(move |store| store.ids(workspace, limit)?.iter().map(|id| store.job(id, &leases)).collect())
            .await
    }

    pub async fn items(&self, id: &str, range: ItemRange) -> Result<Vec<Item>> {
        let offset = range.offset.unwrap_or(0);
        let limit = range.limit.unwrap_or(DEFAULT_ITEMS);
        let id = id.to_owned();
        self.with_store(move |store| {
            let mut items = Vec::new();
            store.each_item(&store.definition(&id)?, offset, limit, |item| {
                items.push(item);
                Ok(())
            })?;
            Ok(items)
        })
        .await
    }

    /// Writes the results as they are now, and returns where.
    pub async fn export(&self, id: &str, to: Option<PathBuf>) -> Result<PathBuf> {
        self.check_open()?;
        let path = self.deliver(id, to, None).await?;
        let id = id.to_owned();
        // An error is ignored: the export has succeeded, even if the database has closed meanwhile.
        let _ = self.with_store(move |store| store.set_export_error(&id, None)).await;
        Ok(path)
    }

    /// Writes the export to `to`, or else to the job's output path. If `output` is set, it is used instead of the local
    /// file there.
    async fn deliver(&self, id: &str, to: Option<PathBuf>, output: Option<Arc<dyn JobFile>>) -> Result<PathBuf> {
        let id = id.to_owned();
        let database = self.path.clone();
        // Export on a separate connection, so that a long export holds up no running job.
        spawn_blocking(move || export::write(&Store::reader(&database)?, &id, to, output.as_deref(), &database)).await?
    }

    /// Forgets the jobs that a conversation started. Their exports stay.
    pub async fn delete_owned(&self, conversation: &str) -> Result<()> {
        let conversation = conversation.to_owned();
        let leases = self.leases.clone();
        self.with_store(move |store| store.delete_owned(&conversation, &leases)).await
    }

    /// Stops this process's runs. They stay in the database, to be resumed.
    pub fn close(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let jobs = self.clone();
        async move {
            let _starting = jobs.starting.lock().await;
            let runs: Vec<_> = jobs.runs.lock().values().map(|(run, _)| run.clone()).collect();
            futures_util::future::join_all(runs).await;
            let store = jobs.store.clone();
            let _ = spawn_blocking(move || drop(store.lock().take())).await;
        }
    }

    fn check_open(&self) -> Result<()> {
        if self.closing.is_cancelled() { Err(closed()) } else { Ok(()) }
    }

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        let turn = self.store_queue.clone().lock_owned().await;
        let work = move || {
            // The turn is held here, so that a caller who stops waiting does not let the next one onto a thread.
            let _turn = turn;
            store.lock().as_mut().ok_or_else(closed).and_then(work)
        };
        spawn_blocking(work).await?
    }
}

fn closed() -> Error {
    Code::Closed.error("These jobs have been closed.")
}
