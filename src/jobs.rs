//! `AgentJobs`. Its results are declared in `header.d.ts`.

use std::path::{PathBuf, absolute};
use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Function, Object, Reference};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;
use tack_core::budget::Budget;
use tack_core::error::Result;
use tack_core::jobs::{JobRequest, Jobs, Progress, Report, RunSetup, Worker};

use crate::agents::Agents;
use crate::bridge::Bridge;
use crate::callback::register;
use crate::json::{camel, json};
use crate::options::{self, Group, amount, argument, invalid};
use crate::promise::{Call, KeepAlive, OrInternal, abortable, promise};

/// A worker takes one object, which has the signal and `stop` beside the task. All share one getter, as in `bridge.js`.
const WORKER_ADAPTER: &str = "{
    const CONTEXT = Symbol('context');
    const SIGNAL = { enumerable: true, get() { return this[CONTEXT].signal; } };
    (worker) => async (task, context) => {
        let stop = false;
        task.stop = () => void (stop = true);
        Object.defineProperty(task, CONTEXT, { value: context });
        try {
            return { result: await worker(Object.defineProperty(task, 'signal', SIGNAL)), stop };
        } catch (error) {
            if (!stop) throw error;
            return { error: String(error?.message ?? error), stop };
        }
    };
}";

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct AgentJobsOptions {
    /// The SQLite database, which is made if it is missing. Default: `jobs.db` in the state folder.
    pub path: Option<String>,
    /// Default: `agent-tack` in `$XDG_STATE_HOME` or `~/.local/state`.
    pub state_dir: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct CsvJobOptions<'env> {
    pub csv_path: String,
    /// `{column}` becomes the row's value. `{{` and `}}` are literal braces.
    pub instruction: String,
    /// The input's, such as `windows-1252`. Default: UTF-8. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// Default: `<stem>.agent-job-<start of the job's id>.csv`, beside the input. A file there is replaced only if it is an export.
    pub output_csv_path: Option<String>,
    /// Default: items are `row-1`, `row-2`, …
    pub id_column: Option<String>,
    /// A JSON Schema that every result must fit.
    #[napi(ts_type = "object")]
    pub output_schema: Option<Unknown<'env>>,
    /// From 1 to 64. Default: 16.
    pub max_concurrency: Option<f64>,
    /// For each attempt. Default: 1,800.
    pub max_runtime_seconds: Option<f64>,
    /// Default: 1.
    pub max_attempts: Option<f64>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct JobRunOptions<'env> {
    #[napi(ts_type = "JobWorker | Agents")]
    pub worker: Unknown<'env>,
    /// Resolve as soon as the job has started. `wait` gives its end.
    pub background: Option<bool>,
    /// Called about five times a second, and at the end.
    #[napi(ts_type = "(job: Job) => unknown")]
    pub on_progress: Option<Function<'env>>,
    /// Cancels the job, until this call resolves.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct JobReport<'env> {
    /// The thread that is reporting, as the host knows it and not as the model says.
    pub thread_id: String,
    pub job_id: String,
    pub item_id: String,
    pub result: Unknown<'env>,
    /// Cancel the job, once the running workers have finished.
    pub stop: Option<bool>,
}

/// What calls on one job take. An option that a call has no use for is ignored.
#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct JobOptions<'env> {
    /// `items`: the first row. Default: 0.
    pub offset: Option<f64>,
    /// `items`: default 1,000.
    pub limit: Option<f64>,
    /// `exportCsv`: default the job's own.
    pub output_csv_path: Option<String>,
    /// Ends the wait, and not the job.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

/// CSV jobs that survive a crash: one worker for each row, and every result stored before it is acknowledged.
#[napi]
pub struct AgentJobs {
    jobs: Arc<Jobs>,
}

#[napi]
impl AgentJobs {
    /// Rejects with `database`, and leaves the file as it is, if that is damaged or from a newer version.
    #[napi(catch_unwind, ts_args_type = "options?: AgentJobsOptions", ts_return_type = "Promise<AgentJobs>")]
    pub fn open<'env>(env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let AgentJobsOptions { path, state_dir } = options::read(env, options)?;
            let path = path.map_or_else(
                || Ok(options::state_dir(env, state_dir)?.join(tack_core::jobs::DEFAULT_FILE)),
                |path| file("path", &path),
            )?;
            Ok(Jobs::open(path, Bridge::of(env).or_internal()?.mailbox.closed.clone())
                .map(|jobs| jobs.map(|jobs| Self { jobs })))
        })
    }

    /// Stores a job, runs it and exports its results. A file that is not sound is refused with `invalid_csv`, before any worker starts.
    #[napi(catch_unwind, ts_args_type = "options: CsvJobOptions & JobRunOptions", ts_return_type = "Promise<Job>")]
    pub fn run_csv<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let mut group = Group::of(env, options)?;
            let options: CsvJobOptions = group.read()?;
            let request = JobRequest {
                id: tack_core::jobs::new_id(),
                owner: None,
                input: None,
                csv_path: file("csvPath", &options.csv_path)?,
                output_csv_path: options.output_csv_path.map(|path| file("outputCsvPath", &path)).transpose()?,
                instruction: options.instruction,
                encoding: options.encoding,
                id_column: options.id_column,
                output_schema: options
                    .output_schema
                    .map(|schema| options::json(env, "outputSchema", schema))
                    .transpose()?,
                max_concurrency: amount("maxConcurrency", options.max_concurrency)?,
                max_runtime_seconds: amount("maxRuntimeSeconds", options.max_runtime_seconds)?,
                max_attempts: amount("maxAttempts", options.max_attempts)?,
            };
            let jobs = self.jobs.clone();
            let (run_setup, background) = run_setup(call, group)?;
            Ok(async move { finish(jobs.start(request, run_setup).await?, background).await })
        })
    }

    /// Goes on with a job that was interrupted or cancelled, or joins one that another process is running.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options: JobRunOptions", ts_return_type = "Promise<Job>")]
    pub fn resume<'env>(&self, env: &'env Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let jobs = self.jobs.clone();
            let id = argument::<String>("jobId", id)?;
            let (run_setup, background) = run_setup(call, Group::of(env, options)?)?;
            Ok(async move { finish(jobs.resume(&id, run_setup).await?, background).await })
        })
    }

    /// A worker agent's `report_agent_job_result`. Only the item's own thread is accepted, and only once.
    #[napi(
        catch_unwind,
        ts_args_type = "report: JobReport",
        ts_return_type = "Promise<{ accepted: boolean; reason?: string }>"
    )]
    pub fn report<'env>(&self, env: &'env Env, report: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let jobs = self.jobs.clone();
            let JobReport { thread_id, job_id, item_id, result, stop } = options::read(env, report)?;
            let report = Report {
                thread_id,
                job_id,
                item_id,
                result: options::json(env, "result", result)?,
                stop: stop == Some(true),
            };
            Ok(async move { Ok(json(jobs.report(report).await)) })
        })
    }

    /// Newest first.
    #[napi(catch_unwind, ts_return_type = "Promise<Job[]>")]
    pub fn list<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let jobs = self.jobs.clone();
        promise(env, |_| Ok(async move { jobs.list(None, u32::MAX).await.map(camel) }))
    }

    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions", ts_return_type = "Promise<Job>")]
    pub fn get<'env>(&self, env: &'env Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.on_job(env, id, options, |jobs, id, _| Ok(async move { jobs.get(&id).await.map(camel) }))
    }

    /// Waits for a job that runs in the background of this process.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions", ts_return_type = "Promise<Job>")]
    pub fn wait<'env>(&self, env: &'env Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.on_job(env, id, options, |jobs, id, _| Ok(async move { jobs.wait(&id).await.map(camel) }))
    }

    /// Stops its workers, in whichever process. Their items become pending again, and the job can be resumed.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions", ts_return_type = "Promise<Job>")]
    pub fn cancel<'env>(&self, env: &'env Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.on_job(env, id, options, |jobs, id, _| Ok(async move { jobs.cancel(&id).await.map(camel) }))
    }

    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions", ts_return_type = "Promise<JobItem[]>")]
    pub fn items<'env>(&self, env: &'env Env, id: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.on_job(env, id, options, |jobs, id, options| {
            let offset = amount("offset", options.offset)?.unwrap_or(0);
            let limit = amount("limit", options.limit)?.unwrap_or(1000);
            Ok(async move { jobs.items(&id, offset, limit).await.map(json) })
        })
    }

    /// Writes the results as they are now, and resolves with the path.
    #[napi(catch_unwind, ts_args_type = "jobId: string, options?: JobOptions", ts_return_type = "Promise<string>")]
    pub fn export_csv<'env>(
        &self,
        env: &'env Env,
        id: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_job(env, id, options, |jobs, id, options| {
            let to = options.output_csv_path.map(|path| file("outputCsvPath", &path)).transpose()?;
            Ok(async move { jobs.export(&id, to).await.map(json) })
        })
    }

    /// Stops the jobs that run in this process. They can be resumed.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.jobs.close().map(Ok)))
    }
}

impl AgentJobs {
    fn on_job<'env, F>(
        &self,
        env: &'env Env,
        id: Unknown,
        options: Option<Unknown>,
        start: impl FnOnce(Arc<Jobs>, String, JobOptions) -> Result<F>,
    ) -> napi::Result<Object<'env>>
    where
        F: Future<Output = Result<crate::json::Json>> + Send + 'static,
    {
        promise(env, |call| {
            let options: JobOptions = options::read(env, options)?;
            Ok(abortable(
                call.token("signal", options.signal)?,
                start(self.jobs.clone(), argument("jobId", id)?, options)?,
            ))
        })
    }
}

/// A job in the background keeps the process alive until it ends.
async fn finish(
    (job, run): (tack_core::jobs::Job, tack_core::jobs::Run),
    background: Option<KeepAlive>,
) -> Result<crate::json::Json> {
    let Some(keep_alive) = background else { return run.await.map(camel) };
    tokio::spawn(run.map(|_| drop(keep_alive)));
    Ok(camel(job))
}

fn run_setup(call: &Call, mut group: Group) -> Result<(RunSetup, Option<KeepAlive>)> {
    let env = call.env;
    let JobRunOptions { worker, background, on_progress, signal } = group.read()?;
    group.finish()?;
    let worker = if worker.get_type().or_internal()? == ValueType::Function {
        let adapter: Function<Unknown, Function> =
            Bridge::of(env).or_internal()?.module(env, "worker", WORKER_ADAPTER).or_internal()?;
        Worker::Function(register(env, "worker", adapter.call(worker).or_internal()?)?)
    } else {
        let tree = argument::<Reference<Agents>>("worker", worker)?.tree.clone();
        Worker::Agents { root_stopped: tree.root_stopped(), tree, inherited: None }
    };
    let on_progress = on_progress.map(|listener| register(env, "onProgress", listener)).transpose()?;
    let on_progress = on_progress.map(|listener| -> Progress {
        Arc::new(move |job| drop(listener.call(camel(job).0, "{}".into(), Box::new(drop))))
    });
    Ok((
        RunSetup {
            worker,
            on_progress,
            output: None,
            budget: Budget::standalone(),
            cancel: call.token("signal", signal)?,
        },
        (background == Some(true)).then(|| KeepAlive::new(env)).transpose()?,
    ))
}

fn file(name: &str, path: &str) -> Result<PathBuf> {
    if path.trim().is_empty() { Err(invalid(format!("{name} must not be blank"))) } else { Ok(absolute(path)?) }
}
