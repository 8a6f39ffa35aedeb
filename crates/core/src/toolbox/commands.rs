//! The tools that run commands and read their saved output. Their inputs are in `exec/requests.rs`.

use serde_json::{Value, json};

use super::call::Call;
use super::command_reply;
use super::files::{Matches, match_line};
use super::native::{Answer, Native};
use crate::error::Result;
use crate::exec::requests::{Bash, ExecCommand, ReadArtifact, SearchArtifact, SessionId, WriteStdin};
use crate::exec::{self, BackgroundStatus, BashResult, ExecResult, Invocation, Page};
use crate::workspace::Workspace;

/// The shortest wait that a model may ask for. Each call costs it a turn,
/// which is wasted if no output can be there yet.
const MIN_YIELD_MS: u64 = 250;
const MAX_YIELD_MS: u64 = 30_000;
const MAX_POLL_MS: u64 = 300_000;

/// Returns the command tools. `wakes` says whether the host can wake a conversation when its command ends.
pub fn tools(workspace: &Workspace, wakes: bool) -> Vec<Native> {
    let mut about = String::from(
        "Runs a shell command. One that is still running when the yield time is up returns a session_id for write_stdin.",
    );
    if wakes {
        about += " You need not poll: if you end your turn, you are told when it finishes.";
    }
    about.extend(workspace.describe_sandbox().map(|sandbox| format!(" {sandbox}")));
    let environments = workspace.environments();
    if environments.len() > 1 {
        let listed: Vec<_> = environments.iter().map(|it| format!("{} ({})", it.id, it.cwd)).collect();
        about += &format!(" The environments, the default first: {}.", listed.join(", "));
    }
    vec![
        Native::new("exec_command", &about, exec_command).returns::<ExecResult>(),
        Native::new(
            "write_stdin",
            "Types into a running command, or only waits for it, and returns its new output. \"\\u0003\" interrupts it.",
            write_stdin).returns::<ExecResult>(),
        Native::new("bash", "Runs a shell command. One that outlasts its timeout goes on in the background.", bash).returns::<BashResult>(),
        Native::new("check_background_command", "Gives the status and output of a background command of bash.", check).returns::<BashResult>(),
        Native::new("stop_background_command", "Kills a background command of bash, and all that it started.", stop).returns::<BashResult>(),
        Native::new(
            "read_artifact",
            "Reads a page of a command's saved output.", read_artifact).returns::<Page>(),
        Native::new(
            "search_artifact",
            "Finds lines in a command's saved output.", search_artifact).returns::<Matches>(),
    ]
}

impl Call {
    async fn invocation(&self) -> Invocation {
        self.toolbox.user_path.find(&self.host_env()).await;
        Invocation {
            is_for_a_model: self.cell_id.is_none(),
            is_for_a_script: self.cell_id.is_some(),
            host_env: self.host_env(),
            call_id: self.id.clone(),
            scope: self.cell_id.as_ref().map(|cell| self.conversation.exec.scope(cell)),
            detach: false,
            cancel: self.cancel.clone(),
            handover: self.handover.clone(),
        }
    }

    /// Clamps the time that a model asks to wait. A script may wait for any time.
    fn yield_time_ms(&self, wanted: Option<u64>, max_ms: u64) -> Option<u64> {
        let max_ms = max_ms.min(self.toolbox.setup.cells.limits.yield_ms).max(MIN_YIELD_MS);
        wanted.map(|ms| if self.cell_id.is_some() { ms } else { ms.clamp(MIN_YIELD_MS, max_ms) })
    }

    /// Limits a model's output to what fits its reply. A script may take any amount.
    fn max_output_tokens(&self, wanted: Option<u64>) -> Option<u64> {
        let fitting = wanted.unwrap_or(exec::DEFAULT_TOKENS as u64).min(self.reply_limit.output_tokens());
        if self.cell_id.is_some() { wanted } else { Some(fitting) }
    }

    fn answer_about(&self, id: &str, result: BashResult) -> Result<Value> {
        // The model now knows that the command has ended, and needs no notification. `Missing` does not count, because
        // the id may be that of a running `exec_command`.
        if !matches!(result.metadata.status, Some(BackgroundStatus::Running | BackgroundStatus::Missing)) {
            self.conversation.has_heard(id);
        }
        self.answer(result)
    }

    fn answer(&self, result: BashResult) -> Result<Value> {
        if self.cell_id.is_some() { Ok(json!(result)) } else { command_reply::of_bash(result).map(Value::from) }
    }
}

async fn exec_command(call: Call, mut request: ExecCommand) -> Result<Value> {
    request.yield_time_ms = call.yield_time_ms(request.yield_time_ms, MAX_YIELD_MS);
    request.max_output_tokens = call.max_output_tokens(request.max_output_tokens);
    let line = request.cmd.clone();
    let result = call.conversation.exec.exec_command(request, call.invocation().await).await?;
    if let Some(id) = &result.session_id {
        call.conversation.tell_of_polled(id, line);
    }
    Ok(into_value(&call, result))
}

async fn write_stdin(call: Call, mut request: WriteStdin) -> Result<Value> {
    let max_yield_ms = if request.has_input() { MAX_YIELD_MS } else { MAX_POLL_MS };
    request.yield_time_ms = call.yield_time_ms(request.yield_time_ms, max_yield_ms);
    request.max_output_tokens = call.max_output_tokens(request.max_output_tokens);
    let id = request.session_id.clone();
    let result = call.conversation.exec.write_stdin(request, &call.invocation().await).await?;
    if result.session_id.is_none() {
        call.conversation.has_heard(&id);
    }
    Ok(into_value(&call, result))
}

/// Converts a result to text for a model, or to JSON for a script. The output can be long, so it is moved and not copied.
fn into_value(call: &Call, mut result: ExecResult) -> Value {
    *call.in_flight.lock() = result.in_flight.take();
    if call.cell_id.is_none() {
        return command_reply::polled(result).into();
    }
    let output = std::mem::take(&mut result.output);
    let mut value = json!(result);
    value["output"] = output.into();
    value
}

async fn bash(call: Call, request: Bash) -> Result<Value> {
    let result = call.conversation.exec.bash(request, call.invocation().await).await?;
    if let Some(id) = &result.metadata.session_id {
        call.conversation.tell_of_background(id);
    }
    call.answer(result)
}

async fn check(call: Call, SessionId { session_id }: SessionId) -> Result<Value> {
    call.answer_about(&session_id, call.conversation.exec.check_background_command(&session_id).await)
}

async fn stop(call: Call, SessionId { session_id }: SessionId) -> Result<Value> {
    call.answer_about(&session_id, call.conversation.exec.stop_background_command(&session_id).await)
}

async fn read_artifact(call: Call, mut request: ReadArtifact) -> Result<Value> {
    let mut max_lines = usize::MAX;
    if call.cell_id.is_none() {
        request.length = Some(request.length.unwrap_or(u64::MAX).min(call.reply_limit.page_bytes() as u64));
        max_lines = call.reply_limit.page_lines();
    }
    let page_bytes = request.length.unwrap_or(exec::DEFAULT_PAGE_BYTES).min(exec::MAX_PAGE_BYTES) as usize;
    let read = async {
        // Reserve twice the page's size, because its bytes and its text exist at the same time.
        call.queue_for(2 * page_bytes).await;
        call.conversation.exec.artifacts.read(request, max_lines).await
    };
    let page = call.file_work(read).await?;
    Ok(match call.cell_id {
        Some(_) => json!(page),
        None => format!("{}\n[Bytes {} to {} of {}]", page.text, page.offset, page.next_offset, page.size_bytes).into(),
    })
}

async fn search_artifact(call: Call, SearchArtifact { path, pattern, limit }: SearchArtifact) -> Result<Answer> {
    let found = call.search(call.conversation.exec.artifacts.search(&path, pattern, call.search_limit(limit))).await?;
    call.listing("matches", found.matches, match_line, found.truncated, None).await
}
