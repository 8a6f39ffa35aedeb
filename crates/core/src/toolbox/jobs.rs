//! The tools for CSV jobs. A job's two files go through the workspace. A field's comment is what the model is told.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::call::Call;
use super::conversation::{Conversation, MAX_RUNNING_JOBS};
use super::native::Native;
use crate::agents::SpawnRequest;
use crate::error::{Code, Result};
use crate::jobs::requests::{CsvJob, Report};
use crate::jobs::{self, Job, JobFile, JobRequest, Jobs, Owner, Run, RunSetup, Worker};
use crate::workspace::Approved;

pub const REPORT: &str = "report_agent_job_result";
const MAX_LISTED: u32 = 20;

pub fn tools() -> Vec<Native> {
    vec![
        Native::new(
            "spawn_agents_on_csv",
            "Runs one subagent for each row of a CSV file, and writes their results to a new CSV. An interrupted job keeps \
             its finished rows: inside exec, tools.agent_job_status({}) finds it and tools.resume_agent_job({job_id}) goes on.",
            spawn_on_csv).returns::<JobSummary>(),
        Native::new(
            "agent_job_status",
            "Gives one CSV job, or without job_id this workspace's latest: {jobs}.",
            status).returns::<OneOrLatest>(),
        Native::new("resume_agent_job", "Runs the unfinished rows of an interrupted or cancelled CSV job.", resume).returns::<JobSummary>(),
        Native::new("cancel_agent_job", "Stops a CSV job and writes the results so far. It can be resumed.", cancel).returns::<JobSummary>(),
        Native::new(REPORT, "For a worker of a CSV job: reports the result of its row, once.", report).returns::<jobs::Verdict>(),
    ]
}

impl JobFile for Approved {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        self.open()
    }

    fn replace(&self, content: &mut dyn Read) -> io::Result<()> {
        self.replace(content)
    }
}

impl Toolbox {
    fn database(&self) -> PathBuf {
        self.setup.exec.artifacts.state_dir.join(jobs::DEFAULT_FILE)
    }

    async fn jobs(&self) -> Result<&Arc<Jobs>> {
        self.jobs.get_or_try_init(|| Jobs::open(self.database(), self.closing.clone())).await
    }

    /// Deletes a conversation's jobs. Its tree has been closed, so this first waits for the running ones to write their
    /// results.
    pub(super) async fn delete_jobs(&self, conversation: &Conversation) -> Result<()> {
        if self.callbacks.host.is_none() || !self.database().exists() {
            return Ok(());
        }
        let runs = std::mem::take(&mut *conversation.jobs.lock());
        futures_util::future::join_all(runs.into_values()).await;
        self.jobs().await?.delete_owned(&conversation.owner).await
    }
}

impl Call {
    fn as_owner(&self) -> Owner {
        let default = self.conversation.workspace.environments()[0];
        let host = default.ssh.as_ref().map(|ssh| format!("{}:", ssh.host)).unwrap_or_default();
        Owner { conversation: self.conversation.owner.to_string(), workspace: host + &default.cwd }
    }

    /// Only the root may control jobs, because a child's workers would have to wait for the slot that the child holds.
    fn check_is_root(&self) -> Result<()> {
        let refusal =
            "Only the top agent controls CSV jobs. Do the work yourself, or say in your answer what is needed.";
        if self.conversation.is_root() { Ok(()) } else { Err(Code::PermissionDenied.error(refusal)) }
    }

    fn take_job_place(&self) -> Result<OwnedSemaphorePermit> {
        self.conversation.job_places.clone().try_acquire_owned().map_err(|_| {
            Code::AgentLimit.error(format!(
                "The limit of {MAX_RUNNING_JOBS} running CSV jobs is reached. Wait for one, or cancel one."
            ))
        })
    }

    async fn file(&self, path: &str, write: bool) -> Result<Arc<Approved>> {
        self.unless_stopped(self.conversation.workspace.approve_file(path, write, &self.access(None)))
            .await
            .map(Arc::new)
    }

    /// Prepares a job's run. Its workers inherit the caller's present profile, whatever the user chooses for later
    /// turns.
    async fn run_setup(&self, tool: &str, output: Arc<Approved>, background: bool) -> Result<RunSetup> {
        let tree = self.conversation.member.tree.clone();
        let inherited = self.permit_child(tool, &SpawnRequest::default()).await?;
        let on_progress = self.conversation.progress_of(self.id.as_deref()).map(|progress| -> jobs::Progress {
            Arc::new(move |job| {
                let Job { completed_items, failed_items, total_items, .. } = job;
                progress.say(&format!("{completed_items} of {total_items} rows done, {failed_items} failed"));
            })
        });
        Ok(RunSetup {
            worker: Worker::Agents { root_stopped: tree.root_stopped(), tree, inherited: Some(inherited.into()) },
            on_progress: on_progress.filter(|_| !background),
            output: Some(output),
            budget: self.conversation.budget.clone(),
            cancel: if background { CancellationToken::new() } else { self.cancel.clone() },
        })
    }

    async fn follow(&self, job: Job, run: Run, place: OwnedSemaphorePermit, background: bool) -> Result<Value> {
        let conversation = &self.conversation;
        conversation.jobs.lock().insert(job.job_id.clone(), run.clone());
        conversation.has_heard(&job.job_id);
        if !background {
            return run.await.map(|job| describe(&job));
        }
        let alive = (self.toolbox.callbacks.keep_alive)();
        tokio::spawn(run.clone().map(|_| drop((alive, place))));
        let aborted = conversation.member.tree.root_stopped();
        let id = job.job_id.clone();
        conversation.tell_when_over(&job.job_id, async move {
            let outcome = run.await.map_or_else(|error| error.message, |job| describe(&job).to_string());
            (!aborted.is_cancelled()).then(|| format!("The CSV job {id} has ended: {outcome}"))
        });
        Ok(describe(&job))
    }
}

/// A job as the tools report it.
#[derive(Serialize, JsonSchema)]
struct JobSummary {
    job_id: String,
    status: &'static str,
    csv_path: String,
    output_csv_path: String,
    total_items: u64,
    completed_items: u64,
    failed_items: u64,
    job_error: Option<String>,
    failed_item_errors: Option<Vec<jobs::FailedItem>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum OneOrLatest {
    One(JobSummary),
    Latest { jobs: Vec<JobSummary> },
}

fn summary(job: &Job) -> JobSummary {
    JobSummary {
        job_id: job.job_id.clone(),
        status: if job.status == jobs::JobStatus::Running && !job.active { "interrupted" } else { job.status.into() },
        csv_path: job.csv_path.to_string_lossy().into(),
        output_csv_path: job.output_csv_path.to_string_lossy().into(),
        total_items: job.total_items,
        completed_items: job.completed_items,
        failed_items: job.failed_items,
        job_error: job.job_error.clone(),
        failed_item_errors: job.failed_item_errors.clone(),
    }
}

fn describe(job: &Job) -> Value {
    json!(summary(job))
}

async fn spawn_on_csv(call: Call, mut job: CsvJob) -> Result<Value> {
    call.check_is_root()?;
    let place = call.take_job_place()?;
    let id = jobs::new_id();
    let background = job.background == Some(true);
    let csv = call.file(&job.csv_path.to_string_lossy(), false).await?;
    job.csv_path = csv.paths[0].clone();
    let output_path = job.output_csv_path.unwrap_or_else(|| jobs::default_output(&job.csv_path, &id));
    let output = call.file(&output_path.to_string_lossy(), true).await?;
    job.output_csv_path = Some(output.paths[0].clone());
    let request = JobRequest { id, owner: Some(call.as_owner()), input: Some(csv), job };
    let run_setup = call.run_setup("spawn_agents_on_csv", output, background).await?;
    let (job, run) = call.toolbox.jobs().await?.start(request, run_setup).await?;
    call.follow(job, run, place, background).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    job_id: String,
    /// Return at once. Its end reaches you by itself.
    background: Option<bool>,
}

async fn resume(call: Call, Resume { job_id, background }: Resume) -> Result<Value> {
    call.check_is_root()?;
    let place = call.take_job_place()?;
    let job = find(&call, &job_id).await?;
    let background = background == Some(true);
    call.file(&job.csv_path.to_string_lossy(), false).await?;
    let output = call.file(&job.output_csv_path.to_string_lossy(), true).await?;
    let run_setup = call.run_setup("resume_agent_job", output, background).await?;
    let (job, run) = call.toolbox.jobs().await?.resume(&job_id, run_setup).await?;
    call.follow(job, run, place, background).await
}

/// Finds a job of this workspace. All workspaces share one database, but each sees only its own jobs.
async fn find(call: &Call, id: &str) -> Result<Job> {
    let missing = || Code::NotFound.error(format!("This workspace has no job {id:?}. agent_job_status lists them."));
    match call.toolbox.jobs().await?.get(id).await {
        Err(error) if error.code != Code::NotFound => Err(error),
        found => found.ok().filter(|job| is_here(call, job)).ok_or_else(missing),
    }
}

fn is_here(call: &Call, job: &Job) -> bool {
    job.owner.as_ref().is_some_and(|owner| owner.workspace == call.as_owner().workspace)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    job_id: Option<String>,
}

async fn status(call: Call, Status { job_id }: Status) -> Result<Value> {
    let show = |job: &Job| {
        if !job.active {
            call.conversation.has_heard(&job.job_id);
        }
        summary(job)
    };
    if let Some(id) = job_id {
        return find(&call, &id).await.map(|job| json!(OneOrLatest::One(show(&job))));
    }
    let latest = call.toolbox.jobs().await?.list(Some(call.as_owner().workspace), MAX_LISTED).await?;
    Ok(json!(OneOrLatest::Latest { jobs: latest.iter().map(show).collect() }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    job_id: String,
}

async fn cancel(call: Call, Cancel { job_id }: Cancel) -> Result<Value> {
    call.check_is_root()?;
    find(&call, &job_id).await?;
    call.conversation.has_heard(&job_id);
    call.toolbox.jobs().await?.cancel(&job_id).await.map(|job| describe(&job))
}

async fn report(call: Call, report: Report) -> Result<Value> {
    Ok(json!(call.toolbox.jobs().await?.report(&call.conversation.owner, report).await))
}
