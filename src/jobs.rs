//! The JavaScript API for CSV jobs: `AgentJobs`.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Function, Reference};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use tack_core::budget::Budget;
use tack_core::error::Result;
use tack_core::exec::state_dir;
use tack_core::jobs::requests::{CsvJob, local_path};
use tack_core::jobs::{
    self, Item as JobItem, Job, JobRequest, Jobs, Progress, Run, RunSetup, Verdict as JobVerdict, Worker,
};

use crate::agents::Agents;
use crate::bridge::Bridge;
use crate::callback::register;
use crate::host_env;
use crate::options::Options;
use crate::output::{Output, camel};
use crate::promise::{Call, KeepAlive, OrInternal, Promise, abortable, promise};
use crate::values::{cast, is, read};

/// The options that every method on one job accepts. A method ignores those that it has no use for.
const JOB_OPTIONS: [&str; 3] = ["offset", "limit", "outputCsvPath"];

/// CSV jobs that survive a crash: one worker for each row, and every result stored before it is acknowledged.
#[napi]
pub struct AgentJobs {
    jobs: Arc<Jobs>,
}

#[napi]
impl AgentJobs {
    /// Rejects with `database`, and leaves the file as it is, if that is damaged or from a newer version.
    #[napi(catch_unwind, ts_args_type = "options?: AgentJobsOptions")]
    pub fn open(env: &Env, options: Option<Unknown>) -> napi::Result<Promise<AgentJobs>> {
        promise(env, |_| {
            let mut options = Options::of(env, options)?;
            let folder = options.get("stateDir")?;
            let path = match options.get::<PathBuf>("path")? {
                Some(path) => local_path("path", &path)?,
                None => state_dir(folder, &host_env::all(env)?)?.join(jobs::DEFAULT_FILE),
            };
            options.finish()?;
            let closed = Bridge::of(env).or_internal()?.mailbox.closed.clone();
            Ok(async { Ok(Self { jobs: Jobs::open(path, closed).await? }) })
        })
    }

    /// Stores a job, runs it and exports its results. A file that is not sound is refused with `invalid_csv`, before any worker starts.
    #[napi(catch_unwind, ts_args_type = "options: CsvJobOptions & JobRunOptions")]
    pub fn run_csv(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<Job>> {
        promise(env, |call| {
            let mut options = Options::of(env, options)?;
            let (run_setup, background) = run_setup(call, &mut options)?;
            let job = options.read_last::<CsvJob>()?.with_local_paths()?;
            let request = JobRequest { id: jobs::new_id(), owner: None, input: None, job };
            let jobs = self.jobs.clone();
            Ok(async move {
                let (job, run) = jobs.start(request, run_setup).await?;
                follow(job, run, background).await
            })
        })
    }

    /// Goes on with a job that was interrupted or cancelled, or joins one that another process is running.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options: JobRunOptions")]
    pub fn resume(&self, env: &Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Promise<Job>> {
        promise(env, |call| {
            let id: String = read(env, "jobId", id)?;
            let mut options = Options::of(env, options)?;
            let (run_setup, background) = run_setup(call, &mut options)?;
            options.finish()?;
            let jobs = self.jobs.clone();
            Ok(async move {
                let (job, run) = jobs.resume(&id, run_setup).await?;
                follow(job, run, background).await
            })
        })
    }

    /// A worker agent's `report_agent_job_result`. Only the item's own thread is accepted, and only once.
    #[napi(catch_unwind, ts_args_type = "report: JobReport")]
    pub fn report(&self, env: &Env, report: Option<Unknown>) -> napi::Result<Promise<JobVerdict>> {
        promise(env, |_| {
            let mut fields = Options::of(env, report)?;
            let thread_id: String = fields.get_required("threadId")?;
            let report = fields.read_last()?;
            let jobs = self.jobs.clone();
            Ok(async move { Ok(jobs.report(&thread_id, report).await) })
        })
    }

    /// Newest first.
    #[napi(catch_unwind)]
    pub fn list(&self, env: &Env) -> napi::Result<Promise<Vec<Job>>> {
        let jobs = self.jobs.clone();
        promise(env, |_| Ok(async move { jobs.list(None, u32::MAX).await }))
    }

    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions")]
    pub fn get(&self, env: &Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Promise<Job>> {
        self.on_job(env, id, options, |jobs, id, _| Ok(async move { jobs.get(&id).await }))
    }

    /// Waits for a job that runs in the background of this process.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions")]
    pub fn wait(&self, env: &Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Promise<Job>> {
        self.on_job(env, id, options, |jobs, id, _| Ok(async move { jobs.wait(&id).await }))
    }

    /// Stops its workers, in whichever process. Their items become pending again, and the job can be resumed.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions")]
    pub fn cancel(&self, env: &Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Promise<Job>> {
        self.on_job(env, id, options, |jobs, id, _| Ok(async move { jobs.cancel(&id).await }))
    }

    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions")]
    pub fn items(&self, env: &Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Promise<Vec<JobItem>>> {
        self.on_job(env, id, options, |jobs, id, options| {
            let range = options.read()?;
            Ok(async move { jobs.items(&id, range).await })
        })
    }

    /// Writes the results as they are now, and resolves with the path.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions")]
    pub fn export_csv(&self, env: &Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Promise<String>> {
        self.on_job(env, id, options, |jobs, id, options| {
            let to = options.get::<PathBuf>("outputCsvPath")?.map(|to| local_path("outputCsvPath", &to)).transpose()?;
            Ok(async move { Ok(jobs.export(&id, to).await?.display().to_string()) })
        })
    }

    /// Stops the jobs that run in this process. They can be resumed.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.jobs.close().map(Ok)))
    }
}

impl AgentJobs {
    fn on_job<T: Output, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        env: &Env,
        id: Unknown,
        options: Option<Unknown>,
        start: impl FnOnce(Arc<Jobs>, String, &mut Options) -> Result<F>,
    ) -> napi::Result<Promise<T>> {
        promise(env, |call| {
            let mut options = Options::of(env, options)?;
            let signal = call.signal(&mut options, "signal")?;
            let work = start(self.jobs.clone(), read(env, "jobId", id)?, &mut options)?;
            options.allow(&JOB_OPTIONS);
            options.finish().map(|()| abortable(signal, work))
        })
    }
}

/// Waits for the job's end. A background job is returned at once instead, and keeps the process alive until it ends.
async fn follow(job: Job, run: Run, background: Option<KeepAlive>) -> Result<Job> {
    let Some(keep_alive) = background else { return run.await };
    tokio::spawn(run.map(|_| drop(keep_alive)));
    Ok(job)
}

/// Reads the options of `JobRunOptions`. For a background job, it also returns a [`KeepAlive`].
fn run_setup(call: &Call, options: &mut Options) -> Result<(RunSetup, Option<KeepAlive>)> {
    let env = call.env;
    let worker = options.required("worker")?;
    let worker = if is(worker, ValueType::Function) {
        let adapt: Function<Unknown, Unknown> = Bridge::of(env)
            .and_then(|bridge| bridge.module(env, "worker", include_str!("job_worker.js")))
            .or_internal()?;
        Worker::Function(register(env, "worker", adapt.call(worker).or_internal()?)?)
    } else {
        let tree = cast::<Reference<Agents>>("worker", worker)?.tree.clone();
        Worker::Agents { root_stopped: tree.root_stopped(), tree, inherited: None }
    };
    let on_progress = options.callback("onProgress")?.map(|listener| -> Progress {
        Arc::new(move |job| drop(listener.call(camel(job).0, "{}".into(), Box::new(drop))))
    });
    let cancel = call.signal(options, "signal")?;
    let background = (options.get("background")? == Some(true)).then(|| KeepAlive::new(env)).transpose()?;
    Ok((RunSetup { worker, on_progress, output: None, budget: Budget::standalone(), cancel }, background))
}
