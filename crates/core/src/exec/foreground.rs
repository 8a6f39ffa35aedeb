//! The `bash`, `check_background_command` and `stop_background_command` calls. A command runs in the foreground, and
//! moves to the background if it is slow.
//!
//! Every failure is a result with an error code, because these results go to a model as they are.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};
use ts_rs::TS;
use wire::keeper::Streams;

use super::artifacts::Artifact;
use super::background::{BackgroundRequest, Preview, Snapshot};
use super::command::Command;
use super::input;
use super::launcher::Program;
use super::requests::Bash;
use super::sessions::{Invocation, Sessions, Setup};
use super::status::{BackgroundStatus, BashStatus};
use crate::error::{Code, Error, Result};
use crate::watched::Watched;

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const MAX_TIMEOUT_SECONDS: u64 = 600;
const MAX_DEADLINE_SECONDS: u64 = 24 * 60 * 60;

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, JsonSchema, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct BashResult {
    #[ts(inline)]
    pub status: BashStatus,
    /// The output. JSON while running, and for an error that ran nothing.
    pub content: String,
    #[ts(inline)]
    pub metadata: Metadata,
    #[schemars(with = "Option<String>")]
    pub error_code: Option<Code>,
    /// `content` is the two ends of an output of over 12,000 characters.
    pub truncated: bool,
    pub original_bytes: Option<u64>,
    pub visible_bytes: Option<u64>,
    pub artifact: Option<Artifact>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, JsonSchema, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct Metadata {
    #[ts(inline)]
    pub status: Option<BackgroundStatus>,
    pub session_id: Option<String>,
    /// -1 after a signal.
    pub exit_code: Option<i32>,
    pub cwd: Option<String>,
    pub background_processes: Option<u32>,
    pub note: Option<String>,
}

impl From<Error> for BashResult {
    fn from(error: Error) -> Self {
        let code = if error.code == Code::InvalidArguments { Code::InvalidToolArguments } else { error.code };
        let mut content = json!({ "ok": false, "error": error.message, "error_code": code });
        if let Some(field) = error.mistyped_field {
            content["issues"] = json!([{ "instance_path": format!("/{field}"), "rule": "type" }]);
        }
        Self { status: BashStatus::Error, content: content.to_string(), error_code: Some(code), ..Self::default() }
    }
}

impl Sessions {
    /// Runs a command. Returns `Err` only if the call was cancelled or the sessions are closed.
    pub async fn bash(&self, request: Bash, invocation: Invocation) -> Result<BashResult> {
        self.run_bash(request, invocation).await.or_else(|error| match error.code {
            Code::Aborted | Code::Closed => Err(error),
            _ => Ok(error.into()),
        })
    }

    pub async fn check_background_command(&self, id: &str) -> BashResult {
        if id.trim().is_empty() { blank_id() } else { self.snapshot(id).await.into() }
    }

    pub async fn stop_background_command(&self, id: &str) -> BashResult {
        if id.trim().is_empty() {
            return blank_id();
        }
        match self.stop_background(id).await {
            Snapshot { stopped: true, output, .. } => {
                with_output(output, None, Metadata { status: Some(BackgroundStatus::Stopped), ..Metadata::default() })
            }
            other => other.into(),
        }
    }

    /// Waits for a free foreground slot, which is worthwhile because a foreground command soon ends or times out. Fails
    /// once every slot is held by a command that has moved to the background.
    async fn queue_for_foreground(&self) -> Result<OwnedSemaphorePermit> {
        let limit = self.config.max_handles;
        tokio::select! {
            biased;
            Ok(place) = self.foreground.clone().acquire_owned() => Ok(place),
            () = self.moved_to_background.until(|count| *count >= limit) => Err(Code::TooManySessions.error(format!(
                "The limit of {limit} commands (maxHandles) is reached: that many have outlasted their timeout. Stop one first."
            ))),
        }
    }

    async fn run_bash(&self, request: Bash, invocation: Invocation) -> Result<BashResult> {
        let line = request.command;
        let in_background = request.run_in_background == Some(true);
        let auto_confirm = request.auto_confirm == Some(true);
        if request.timeout.is_some_and(f64::is_nan) {
            return Err(Code::InvalidArguments.error("timeout must be 0 or more, not NaN"));
        }
        let timeout_seconds = request.timeout.map(|seconds| seconds as u64);
        if line.trim().is_empty() {
            return Err(Code::CommandRequired.error("command must not be blank."));
        }
        let _place = in_background.then(|| self.reserve_background()).transpose()?;
        let seconds = timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(1, MAX_TIMEOUT_SECONDS);
        let foreground_place = match in_background {
            true => None,
            false => Some(self.unless_stopped(&invocation, self.queue_for_foreground()).await?),
        };
        let has_input = request.stdin.is_some() || auto_confirm;
        let setup = Setup {
            streams: if has_input { Streams::InputAndOutput } else { Streams::Output },
            workdir: request.exec_dir,
            environment_id: request.environment_id,
            escalation: request.escalate,
            ..Setup::default()
        };
        let command = self.start(Program::Line { text: &line, shell: &self.config.shell }, &invocation, setup).await?;
        let started = Instant::now();
        if has_input {
            tokio::spawn(feed(command.clone(), request.stdin.unwrap_or_default(), auto_confirm));
        }
        let shell = self.config.shell.program.clone();
        let in_the_background = |deadline| {
            self.add_task(
                BackgroundRequest { command: line, shell, deadline, started, scope: invocation.scope.clone() },
                command.clone(),
            )
        };

        if in_background {
            let id = in_the_background(
                timeout_seconds.map(|seconds| Duration::from_secs(seconds.clamp(1, MAX_DEADLINE_SECONDS))),
            );
            return Ok(running(json!({ "status": "running", "session_id": id }), id));
        }
        let _ =
            self.await_or_kill(&command, &invocation, timeout(Duration::from_secs(seconds), command.ended())).await?;
        Ok(match Preview::of(&command).await {
            (output, Some(end)) => {
                let exit_code = end.exit_code().unwrap_or(-1);
                let metadata = Metadata {
                    exit_code: Some(exit_code),
                    cwd: Some(command.shown_cwd.clone()),
                    ..Metadata::default()
                };
                with_output(output, (exit_code != 0 || end.error.is_some()).then_some(Code::CommandFailed), metadata)
            }
            (output, None) => {
                let id = in_the_background(None);
                let moved = MovedToBackground::new(&self.moved_to_background, foreground_place);
                let command = command.clone();
                tokio::spawn(async move {
                    command.ended().await;
                    drop(moved);
                });
                let message = format!(
                    "Still running after {seconds} s, now in the background. Follow it with check_background_command."
                );
                let content = json!({ "status": "running", "session_id": id, "transitioned_to_background": true, "output": output.text, "message": message });
                BashResult { artifact: output.artifact, ..running(content, id) }
            }
        })
    }
}

/// Holds a slow command's foreground slot until it ends, so that timing out is no way around the limit on commands.
struct MovedToBackground {
    count: Arc<Watched<usize>>,
    _place: Option<OwnedSemaphorePermit>,
}

impl MovedToBackground {
    fn new(count: &Arc<Watched<usize>>, place: Option<OwnedSemaphorePermit>) -> Self {
        count.update(|count| *count += 1);
        Self { count: count.clone(), _place: place }
    }
}

impl Drop for MovedToBackground {
    fn drop(&mut self) {
        *self.count.lock() -= 1;
    }
}

impl From<Snapshot> for BashResult {
    fn from(snapshot: Snapshot) -> Self {
        let failed = Some(Code::BackgroundCommandFailed);
        let metadata = Metadata { status: Some(snapshot.status), exit_code: snapshot.exit_code, ..Metadata::default() };
        match snapshot.status {
            BackgroundStatus::Running => running(json!(snapshot), snapshot.session_id),
            BackgroundStatus::Completed => with_output(snapshot.output, None, metadata),
            BackgroundStatus::Missing => {
                let text = format!("There is no background command {:?}.", snapshot.session_id);
                with_output(Preview { text, ..Preview::default() }, failed, metadata)
            }
            _ => with_output(snapshot.output, failed, metadata),
        }
    }
}

fn blank_id() -> BashResult {
    Code::SessionIdRequired.error("session_id must not be blank.").into()
}

fn running(content: Value, id: String) -> BashResult {
    let metadata = Metadata { status: Some(BackgroundStatus::Running), session_id: Some(id), ..Metadata::default() };
    BashResult { status: BashStatus::Running, content: content.to_string(), metadata, ..BashResult::default() }
}

fn with_output(output: Preview, error_code: Option<Code>, metadata: Metadata) -> BashResult {
    let Preview { text, original_bytes, artifact, note, survivors } = output;
    BashResult {
        status: if error_code.is_some() { BashStatus::Error } else { BashStatus::Success },
        metadata: Metadata { note, background_processes: (survivors > 0).then_some(survivors), ..metadata },
        error_code,
        truncated: original_bytes.is_some(),
        original_bytes,
        visible_bytes: original_bytes.map(|_| text.len() as u64),
        artifact,
        content: text,
    }
}

/// Writes `text` to the command's input, followed with `auto_confirm` by endless `y` lines. Stops when the command
/// ends, which it may do without reading them.
async fn feed(command: Arc<Command>, text: String, auto_confirm: bool) {
    let Some(file) = command.state.lock().input.take() else { return };
    let write_all = async {
        input::write(&file, text.as_bytes(), Duration::MAX).await?;
        if !auto_confirm {
            return std::io::Result::Ok(());
        }
        loop {
            input::write(&file, "y\n".repeat(2048).as_bytes(), Duration::MAX).await?;
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        _ = write_all => {}
        () = command.ended() => {}
    }
}
