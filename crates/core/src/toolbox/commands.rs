//! The tools that run commands and read their saved output. A field's comment is what the model is told.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::native::{Answer, Native};
use crate::error::{Code, Result};
use crate::exec::{
    self, BackgroundStatus, BashRequest, BashResult, BashStatus, ExecRequest, Invocation, Poll, Readout, Stdin,
    Streams, Typed,
};
use crate::workspace::EnvironmentSpec;

/// Each call costs a model a turn, so it may not ask for an answer before there can be one.
const MIN_YIELD_MS: u64 = 250;
const MAX_YIELD_MS: u64 = 30_000;
const MAX_POLL_MS: u64 = 300_000;

/// A host that `wakes` tells a conversation of a command's end.
pub fn tools(environments: &[&EnvironmentSpec], wakes: bool) -> Vec<Native> {
    let mut about = String::from(
        "Runs a shell command, and returns {status, output, exit_code}. One that is still running when the yield time is up \
         returns a session_id for write_stdin. Long output is saved as an artifact, which is no file: use tools.read_artifact or \
         tools.search_artifact inside exec.",
    );
    if wakes {
        about += " You need not poll: if you end your turn, you are told when it finishes.";
    }
    if environments.len() > 1 {
        let listed: Vec<_> = environments.iter().map(|it| format!("{} ({})", it.id, it.cwd)).collect();
        about += &format!(" The environments, the default first: {}.", listed.join(", "));
    }
    vec![
        Native::new("exec_command", &about, exec_command),
        Native::new(
            "write_stdin",
            "Types into a running command, or only waits for it, and returns its new output. \"\\u0003\" interrupts it.",
            write_stdin,
        ),
        Native::new("bash", "Runs a shell command. One that outlasts its timeout goes on in the background.", bash),
        Native::new("check_background_command", "Gives the status and output of a background command of bash.", check),
        Native::new("stop_background_command", "Kills a background command of bash, and all that it started.", stop),
        Native::new(
            "read_artifact",
            "Reads a page of a command's saved output: {text, next_offset, size_bytes}.",
            read_artifact,
        ),
        Native::new(
            "search_artifact",
            "Finds lines in a command's saved output: {matches, truncated}.",
            search_artifact,
        ),
    ]
}

/// What a call asks of its poll, before the limits for a model are applied.
struct PollRequest {
    yield_ms: Option<u64>,
    max_yield_ms: u64,
    wait_for: Option<String>,
    max_tokens: Option<u64>,
    screen: bool,
}

impl Call {
    fn invocation(
        &self,
        workdir: Option<String>,
        environment_id: Option<String>,
        escalation: Option<String>,
    ) -> Invocation {
        Invocation {
            workdir,
            environment_id,
            escalation,
            host_env: self.conversation.host_env.lock().clone(),
            call_id: self.id.clone(),
            scope: self.cell_id.as_ref().map(|cell| self.conversation.exec.scope(cell)),
            detach: false,
            cancel: self.cancel.clone(),
            handover: self.handover.clone(),
        }
    }

    fn poll(&self, request: PollRequest) -> Poll {
        let PollRequest { yield_ms, max_yield_ms, wait_for, max_tokens, screen } = request;
        let is_for_a_script = self.cell_id.is_some();
        let yield_ms = yield_ms.map(|ms| if is_for_a_script { ms } else { ms.clamp(MIN_YIELD_MS, max_yield_ms) });
        let fitting = max_tokens.unwrap_or(exec::DEFAULT_TOKENS as u64).min(self.reply_limit.output_tokens());
        let max_tokens = if is_for_a_script { max_tokens } else { Some(fitting) };
        let yield_time = yield_ms.map(Duration::from_millis);
        Poll { yield_time, wait_for, max_tokens, unbudgeted: is_for_a_script, screen }
    }

    fn answer_about(&self, id: &str, result: BashResult) -> Result<Value> {
        // An id that is missing here may be that of a polled command, whose end still needs a notification.
        if !matches!(result.metadata.status, Some(BackgroundStatus::Running | BackgroundStatus::Missing)) {
            self.conversation.has_heard(id);
        }
        self.answer(result)
    }

    fn answer(&self, result: BashResult) -> Result<Value> {
        if self.cell_id.is_some() {
            return Ok(json!(result));
        }
        let BashResult { status, mut content, metadata, artifact, .. } = result;
        content.extend(artifact.map(|artifact| format!("\n[For read_artifact: {}]", artifact.path)));
        content.extend(metadata.exit_code.filter(|code| *code != 0).map(|code| format!("\n[Exit code {code}]")));
        content.extend(metadata.note.map(|note| format!("\n[{note}]")));
        if status == BashStatus::Error { Err(Code::CommandFailed.error(content)) } else { Ok(content.into()) }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExecCommand {
    cmd: String,
    workdir: Option<String>,
    /// Keep its input open.
    interactive: Option<bool>,
    /// Give it a terminal, as a REPL needs.
    tty: Option<bool>,
    /// Default 10000
    yield_time_ms: Option<u64>,
    /// Return once the output matches this regex.
    wait_for: Option<String>,
    max_output_tokens: Option<u64>,
    environment_id: Option<String>,
    /// Why it must run outside the sandbox. The user is asked.
    escalate: Option<String>,
}

async fn exec_command(call: Call, input: ExecCommand) -> Result<Value> {
    let poll = call.poll(PollRequest {
        yield_ms: input.yield_time_ms,
        max_yield_ms: MAX_YIELD_MS,
        wait_for: input.wait_for,
        max_tokens: input.max_output_tokens,
        screen: false,
    });
    let request = ExecRequest {
        cmd: input.cmd.clone(),
        streams: Streams::new(input.interactive == Some(true), input.tty == Some(true)),
        raw: false,
        invocation: call.invocation(input.workdir, input.environment_id, input.escalate),
    };
    let readout = call.conversation.exec.exec_command(request, poll).await?;
    if let Some(id) = &readout.session_id {
        call.conversation.tell_of_polled(id, input.cmd);
    }
    Ok(readout_value(&call, readout))
}

/// Moves the output instead of copying it, because it can be long.
fn readout_value(call: &Call, mut readout: Readout) -> Value {
    *call.in_flight.lock() = readout.in_flight.take();
    let output = std::mem::take(&mut readout.output);
    let mut value = json!(readout);
    value["output"] = output.into();
    value
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteStdin {
    session_id: String,
    chars: Option<String>,
    /// Then close its input.
    eof: Option<bool>,
    /// Default 250 after input, else 10000; up to 300000 with no input
    yield_time_ms: Option<u64>,
    /// Return once the output matches this regex.
    wait_for: Option<String>,
    max_output_tokens: Option<u64>,
    /// Also return its terminal's screen.
    screen: Option<bool>,
}

async fn write_stdin(call: Call, input: WriteStdin) -> Result<Value> {
    let typed = Typed { chars: input.chars.unwrap_or_default(), eof: input.eof == Some(true) };
    let poll = call.poll(PollRequest {
        yield_ms: input.yield_time_ms,
        max_yield_ms: if typed.chars.is_empty() && !typed.eof { MAX_POLL_MS } else { MAX_YIELD_MS },
        wait_for: input.wait_for,
        max_tokens: input.max_output_tokens,
        screen: input.screen == Some(true),
    });
    let readout = call.conversation.exec.write_stdin(&input.session_id, typed, poll, &call.cancel).await?;
    if readout.session_id.is_none() {
        call.conversation.has_heard(&input.session_id);
    }
    Ok(readout_value(&call, readout))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Bash {
    command: String,
    exec_dir: Option<String>,
    /// Seconds. Default 300
    timeout: Option<u64>,
    stdin: Option<String>,
    /// Answer y to every prompt.
    auto_confirm: Option<bool>,
    run_in_background: Option<bool>,
    environment_id: Option<String>,
    /// Why it must run outside the sandbox. The user is asked.
    escalate: Option<String>,
}

async fn bash(call: Call, input: Bash) -> Result<Value> {
    let request = BashRequest {
        command: input.command,
        timeout_seconds: input.timeout,
        stdin: Stdin { text: input.stdin, auto_confirm: input.auto_confirm == Some(true) },
        in_background: input.run_in_background == Some(true),
        invocation: call.invocation(input.exec_dir, input.environment_id, input.escalate),
    };
    let result = call.conversation.exec.bash(request).await?;
    if let Some(id) = &result.metadata.session_id {
        call.conversation.tell_of_background(id);
    }
    call.answer(result)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Background {
    session_id: String,
}

async fn check(call: Call, input: Background) -> Result<Value> {
    let result = call.conversation.exec.check_background_command(&input.session_id).await;
    call.answer_about(&input.session_id, result)
}

async fn stop(call: Call, input: Background) -> Result<Value> {
    call.answer_about(&input.session_id, call.conversation.exec.stop_background_command(&input.session_id).await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArtifact {
    path: String,
    /// In bytes. A negative one counts from the end.
    offset: Option<i64>,
    length: Option<u64>,
}

async fn read_artifact(call: Call, ReadArtifact { path, offset, length }: ReadArtifact) -> Result<Value> {
    let (length, lines) = if call.cell_id.is_some() {
        (length.unwrap_or(exec::DEFAULT_PAGE_BYTES), usize::MAX)
    } else {
        (length.unwrap_or(u64::MAX).min(call.reply_limit.page_bytes() as u64), call.reply_limit.page_lines())
    };
    let page = call.conversation.exec.artifacts.read(&path, offset.unwrap_or(0), length, lines);
    let page = call
        .file_work(async {
            call.queue_for(2 * length.min(exec::MAX_PAGE_BYTES) as usize).await;
            page.await
        })
        .await?;
    Ok(match call.cell_id {
        Some(_) => json!(page),
        None => format!("{}\n[Bytes {} to {} of {}]", page.text, page.offset, page.next_offset, page.size_bytes).into(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchArtifact {
    path: String,
    /// A regex.
    pattern: String,
    limit: Option<usize>,
}

async fn search_artifact(call: Call, SearchArtifact { path, pattern, limit }: SearchArtifact) -> Result<Answer> {
    let found = call.search(call.conversation.exec.artifacts.search(&path, pattern, call.search_limit(limit))).await?;
    call.listing("matches", found.matches, found.truncated, None).await
}
