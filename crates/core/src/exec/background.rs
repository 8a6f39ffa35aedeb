//! Background commands: their deadlines, their snapshots, and the listeners that hear of their end exactly once.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use ts_rs::TS;
use wire::keeper::Exit;

use super::artifacts::Artifact;
use super::budget;
use super::command::{Command, End, Stop};
use super::launcher::Program;
use super::requests::{Adopt, StartBackground};
use super::sessions::{Invocation, Scope, Sessions, Setup, is_in, new_handle};
use super::settings::{Shell, checked_variables};
use super::status::BackgroundStatus;
use crate::error::{Code, Result};
use crate::watched::Watched;

const MAX_FINISHED: usize = 256;

pub(super) struct BackgroundRequest {
    pub command: String,
    pub shell: Option<String>,
    /// How long the command may run, counted from `started`.
    pub deadline: Option<Duration>,
    pub started: Instant,
    pub scope: Option<Scope>,
}

#[derive(Clone, Debug, Default, Serialize, TS)]
#[ts(rename = "BackgroundSnapshot", rename_all = "camelCase", optional_fields)]
pub struct Snapshot {
    #[ts(type = "Exclude<NonNullable<BashResult['metadata']['status']>, 'stopped'>")]
    pub status: BackgroundStatus,
    pub session_id: String,
    pub command: String,
    #[ts(optional = false)]
    pub shell: Option<String>,
    pub cwd: String,
    /// Only while running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Its fields are the snapshot's own.
    #[serde(flatten)]
    pub output: Preview,
    /// The caller stopped it, so its end needs no notification.
    #[serde(skip)]
    pub stopped: bool,
}

/// A command's whole output, or its two ends and where to find the rest.
#[derive(Clone, Debug, Default, Serialize, TS)]
#[ts(optional_fields)]
pub struct Preview {
    /// The output so far. Past 12,000 characters, its two ends.
    #[serde(rename = "output")]
    pub text: String,
    /// The size of the whole, if `text` is not all of it.
    #[serde(skip)]
    pub original_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Artifact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip)]
    pub survivors: u32,
}

impl Preview {
    /// Reads a preview of the command's output. Also returns how the command had ended at that moment, if it had.
    pub(super) async fn of(command: &Command) -> (Self, Option<End>) {
        let (output, total_bytes, end) = {
            let state = command.state.lock();
            (state.peek(), state.total_bytes, state.end.clone())
        };
        let (text, truncated) = budget::preview(output.text);
        let mut note = end.as_ref().and_then(|end| end.error.clone().or_else(|| end.note()));
        command.explain_denials(&text, &mut note).await;
        let incomplete = end.as_ref().is_some_and(|end| end.incomplete);
        let artifact =
            if truncated || incomplete || output.is_collapsed { command.artifact(&mut note).await } else { None };
        let survivors = end.as_ref().map_or(0, |end| end.survivors);
        (Self { text, original_bytes: truncated.then_some(total_bytes), artifact, note, survivors }, end)
    }
}

impl Snapshot {
    /// This snapshot with the outcome of `command`, or `None` if that has not ended. The output is not marked as read.
    pub async fn ended(self, command: &Command, overdue: bool) -> Option<Self> {
        let (output, Some(end)) = Preview::of(command).await else { return None };
        let (status, exit_code) = match (end.exit_code(), end.exit) {
            (Some(0), _) if end.error.is_none() => (BackgroundStatus::Completed, 0),
            (Some(code), _) => (BackgroundStatus::Failed, code),
            (None, Some(Exit::Code(code @ 1..))) if overdue => (BackgroundStatus::Timeout, code),
            (None, _) if overdue => (BackgroundStatus::Timeout, -9),
            (None, _) => (BackgroundStatus::Failed, -1),
        };
        Some(Self { status, exit_code: Some(exit_code), output, stopped: end.stopped && !overdue, ..self })
    }
}

/// Gets a background command's final snapshot. It is called under a lock, so it must only pass the snapshot on.
pub type Listener = Box<dyn FnOnce(Snapshot) + Send>;

/// The background commands, in the order in which they started.
#[derive(Default)]
pub struct Tasks {
    all: IndexMap<String, Arc<Task>>,
    /// Each command that is starting holds a clone, so that it already counts towards the limit.
    starting: Arc<()>,
}

struct Task {
    id: String,
    request: BackgroundRequest,
    command: Arc<Command>,
    state: Watched<JobState>,
}

#[derive(Default)]
struct JobState {
    last: Option<Snapshot>,
    listeners: Vec<(CancellationToken, Listener)>,
}

fn deadline_after(seconds: Option<f64>) -> Result<Option<Duration>> {
    match seconds {
        Some(seconds) if seconds.is_nan() || seconds < 0.0 => {
            Err(Code::InvalidArguments.error(format!("timeoutSeconds must be 0 or more, not {seconds}")))
        }
        _ => Ok(seconds.map(|seconds| Duration::from_millis((seconds * 1000.0) as u64))),
    }
}

impl Tasks {
    pub fn running_in(&self, scope: &Scope) -> impl Iterator<Item = String> {
        self.running().filter(move |task| is_in(&task.request.scope, scope)).map(|task| task.id.clone())
    }

    fn running(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.all.values().filter(|task| task.state.lock().last.is_none())
    }
}

impl Sessions {
    pub async fn start_background(&self, request: StartBackground, invocation: &Invocation) -> Result<String> {
        let started = Instant::now();
        let deadline = deadline_after(request.timeout_seconds)?;
        let setup = Setup {
            overrides: checked_variables("env", request.env.unwrap_or_default())?,
            workdir: request.cwd,
            environment_id: request.environment_id,
            escalation: request.escalate,
            ..Setup::default()
        };
        let _place = self.reserve_background()?;
        let shell = Shell { program: request.shell.or_else(|| self.config.shell.program.clone()), ..self.config.shell };
        let command = self.start(Program::Line { text: &request.command, shell: &shell }, invocation, setup).await?;
        let scope = invocation.scope.clone();
        let task = BackgroundRequest { command: request.command, shell: shell.program, deadline, started, scope };
        Ok(self.add_task(task, command))
    }

    /// Makes a command from [`Self::spawn`] a background one, and returns its id.
    pub fn adopt(&self, request: Adopt, command: Arc<Command>) -> Result<String> {
        let age_of = |ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms))?.elapsed().ok();
        let age = request.started_at.and_then(age_of);
        let started = age.and_then(|age| Instant::now().checked_sub(age)).unwrap_or_else(Instant::now);
        let deadline = deadline_after(request.timeout_seconds)?;
        let task = BackgroundRequest { command: request.command, shell: request.shell, deadline, started, scope: None };
        Ok(self.add_task(task, command))
    }

    /// Returns the task's id.
    pub(super) fn add_task(&self, request: BackgroundRequest, command: Arc<Command>) -> String {
        let task = Arc::new(Task { id: new_handle("bg"), request, command, state: Watched::default() });
        let mut tasks = self.background.lock();
        let mut surplus = (tasks.all.len() - tasks.running().count()).saturating_sub(MAX_FINISHED);
        tasks.all.retain(|_, old| {
            let forget = surplus > 0 && old.state.lock().last.is_some();
            surplus -= usize::from(forget);
            !forget
        });
        tasks.all.insert(task.id.clone(), task.clone());
        let id = task.id.clone();
        tokio::spawn(async move { task.watch().await });
        id
    }

    /// The command's current state. If it has exited or passed its deadline, this waits for the final snapshot, so that
    /// the answer is never out of date.
    pub async fn snapshot(&self, id: &str) -> Snapshot {
        let Some(task) = self.task(id) else {
            return Snapshot { status: BackgroundStatus::Missing, session_id: id.into(), ..Snapshot::default() };
        };
        if task.deadline().is_none_or(|deadline| deadline > Instant::now())
            && task.command.state.lock().end.is_none()
            && let (output, None) = Preview::of(&task.command).await
        {
            return Snapshot {
                elapsed_seconds: Some(task.request.started.elapsed().as_secs_f64()),
                output,
                ..task.blank(BackgroundStatus::Running)
            };
        }
        task.last().await
    }

    pub async fn list_background(&self) -> Vec<Snapshot> {
        let ids: Vec<_> = self.background.lock().all.keys().cloned().collect();
        futures_util::future::join_all(ids.iter().map(|id| self.snapshot(id))).await
    }

    /// Stops a background command. If it has finished, this ends the processes that it left running.
    pub async fn stop_background(&self, id: &str) -> Snapshot {
        if let Some(task) = self.task(id) {
            task.command.stop(Stop::Terminate);
            task.last().await;
            task.command.kill().await;
        }
        self.snapshot(id).await
    }

    /// Has `listener` called when the command ends, and returns a function that unsubscribes. Does nothing for an
    /// unknown id.
    pub fn subscribe(&self, id: &str, listener: Listener) -> impl Fn() + use<> {
        let task = self.task(id);
        let cancelled = CancellationToken::new();
        if let Some(task) = &task {
            match &mut *task.state.lock() {
                JobState { last: Some(last), .. } => listener(last.clone()),
                JobState { listeners, .. } => listeners.push((cancelled.clone(), listener)),
            }
        }
        let task = task.as_ref().map(Arc::downgrade).unwrap_or_default();
        move || {
            cancelled.cancel();
            task.upgrade()
                .inspect(|task| task.state.lock().listeners.retain(|(cancelled, _)| !cancelled.is_cancelled()));
        }
    }

    pub(super) fn reserve_background(&self) -> Result<Arc<()>> {
        let tasks = self.background.lock();
        let limit = self.config.max_handles;
        if tasks.running().count() + Arc::strong_count(&tasks.starting) > limit {
            return Err(Code::TooManySessions
                .error(format!("The limit of {limit} background commands (maxHandles) is reached. Stop one first.")));
        }
        Ok(tasks.starting.clone())
    }

    fn task(&self, id: &str) -> Option<Arc<Task>> {
        self.background.lock().all.get(id).cloned()
    }
}

impl Task {
    fn deadline(&self) -> Option<Instant> {
        self.request.started.checked_add(self.request.deadline?)
    }

    fn blank(&self, status: BackgroundStatus) -> Snapshot {
        let BackgroundRequest { command, shell, .. } = &self.request;
        Snapshot {
            status,
            session_id: self.id.clone(),
            command: command.clone(),
            shell: shell.clone(),
            cwd: self.command.shown_cwd.clone(),
            ..Snapshot::default()
        }
    }

    async fn last(&self) -> Snapshot {
        self.state.until(|state| state.last.is_some()).await;
        self.state.lock().last.clone().unwrap_or_default()
    }

    async fn watch(&self) {
        let deadline = self.deadline();
        let overdue = tokio::select! {
            biased;
            () = self.command.ended() => false,
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => true,
        };
        if overdue {
            self.command.stop(Stop::Terminate);
            self.command.ended().await;
        }
        let Some(last) = self.blank(BackgroundStatus::Running).ended(&self.command, overdue).await else { return };
        self.command.state.lock().take();
        self.state.update(|state| {
            state.listeners.drain(..).for_each(|(_, listener)| listener(last.clone()));
            state.last = Some(last);
        });
    }
}
