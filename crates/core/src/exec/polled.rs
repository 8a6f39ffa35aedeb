//! The `exec_command` and `write_stdin` calls. Each returns the output since the previous call, and a handle to poll
//! with while the command runs.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout};
use ts_rs::TS;
use wire::keeper::{Exit, Streams};

use super::artifacts::Artifact;
use super::command::{Command, Converted, DEFAULT_UNREAD_BYTES, End, Stop};
use super::launcher::Program;
use super::polling::Polling;
use super::requests::{ExecCommand, Resize, WriteStdin};
use super::sessions::{Invocation, MAX_TEXT_BYTES, Scope, Sessions, Setup, is_in, new_handle};
use super::status::PolledStatus;
use super::{budget, input, transcript, wait_for};
use crate::budget::InFlight;
use crate::checker::RegexSource;
use crate::error::{Code, Error, Result};
use crate::pattern::Pattern;

pub const DEFAULT_TOKENS: usize = 2000;
const MAX_TOKENS: usize = 8192;
/// How much unread output a command keeps for a script.
const SCRIPT_UNREAD_BYTES: usize = 16 << 20;
const DEFAULT_YIELD: Duration = Duration::from_secs(10);
const YIELD_AFTER_INPUT: Duration = Duration::from_millis(250);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REMEMBERED_EXPIRED: usize = 1024;

/// How long one call waits, and what it returns.
struct Poll {
    yield_time: Option<Duration>,
    /// A regular expression that ends the wait as soon as the output matches it.
    wait_for: Option<String>,
    max_tokens: Option<u64>,
    /// Whether a script reads the output. If so, `max_tokens` has no default and no ceiling.
    is_for_a_script: bool,
    screen: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, JsonSchema, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct ExecResult {
    /// `completed` with any exit code. `error`: the output or the clean-up is in doubt.
    #[ts(inline)]
    pub status: PolledStatus,
    /// Since the last result.
    pub output: String,
    /// Only while running.
    pub session_id: Option<String>,
    pub exit_code: Option<i32>,
    /// The signal that ended it, such as `SIGSEGV`.
    pub signal: Option<&'static str>,
    pub output_omitted_bytes: Option<u64>,
    pub error: Option<String>,
    /// Only while running.
    #[schemars(skip)]
    pub polling: Option<Polling>,
    /// How many processes it left running. They end when the sessions close.
    pub background_processes: Option<u32>,
    pub note: Option<String>,
    /// When output was omitted, or is still coming from processes that it left running.
    pub artifact: Option<Artifact>,
    pub screen: Option<String>,
    /// Held by whoever has to pass a long output on.
    #[serde(skip)]
    pub in_flight: Option<InFlight>,
}

#[derive(Default)]
pub struct Handles {
    open: HashMap<String, Arc<Handle>>,
    starting: usize,
    /// The latest `wait_for` pattern, kept compiled because callers wait for the same prompt again and again.
    pattern: Option<Arc<Pattern>>,
    /// The id of each expired handle, and what to say about its output.
    expired: VecDeque<(String, Arc<SetOnce<String>>)>,
}

struct Handle {
    id: String,
    command: Arc<Command>,
    scope: Option<Scope>,
    /// Held during a call, so that calls on one handle run one at a time.
    turn: tokio::sync::Mutex<()>,
}

/// Counts against the limit on handles while a command is starting and has no handle yet.
struct Reservation<'a>(&'a Sessions);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.polled.lock().starting -= 1;
    }
}

impl Sessions {
    pub async fn exec_command(&self, request: ExecCommand, invocation: Invocation) -> Result<ExecResult> {
        let cmd = request.cmd;
        let streams = Streams::new(request.interactive == Some(true), request.tty == Some(true));
        let poll = Poll {
            yield_time: request.yield_time_ms.map(Duration::from_millis),
            wait_for: request.wait_for,
            max_tokens: request.max_output_tokens,
            is_for_a_script: invocation.is_for_a_script,
            screen: request.screen == Some(true),
        };
        for (name, value) in [("cmd", Some(&cmd)), ("workdir", request.workdir.as_ref())] {
            if value.is_some_and(|value| value.trim().is_empty()) {
                return Err(Code::InvalidArguments.error(format!("{name} must not be blank.")));
            }
        }
        let reservation = self.reserve()?;
        let pattern = self.pattern(&poll).await?;
        let unread_cap = if poll.is_for_a_script { SCRIPT_UNREAD_BYTES } else { DEFAULT_UNREAD_BYTES };
        let setup = Setup {
            streams,
            defaults: quiet_variables(streams, &invocation.host_env),
            unread_cap,
            raw: request.raw == Some(true),
            workdir: request.workdir,
            environment_id: request.environment_id,
            escalation: request.escalate,
            ..Setup::default()
        };
        let command = self.start(Program::Line { text: &cmd, shell: &self.config.shell }, &invocation, setup).await;
        // `exec_command` reports a bad working folder as an invalid argument. Only `bash` has separate codes for it.
        let command = command.map_err(|error| match error.code {
            Code::PathEscapesWorkspace | Code::InvalidExecDir => Code::InvalidArguments.error(error.message),
            _ => error,
        })?;
        let handle = Arc::new(Handle {
            id: new_handle("sh"),
            command,
            scope: invocation.scope.clone(),
            turn: Default::default(),
        });
        self.polled.lock().open.insert(handle.id.clone(), handle.clone());
        drop(reservation);

        let waiting = self.wait(&handle.command, pattern.as_ref(), poll.yield_time.unwrap_or(DEFAULT_YIELD));
        let note =
            self.await_or_kill(&handle.command, &invocation, waiting).await.inspect_err(|_| self.forget(&handle.id))?;
        self.read(&handle, &poll, note).await
    }

    /// Types into a command or polls it. Cancelling the call leaves the command running and its output unread.
    pub async fn write_stdin(&self, request: WriteStdin, invocation: &Invocation) -> Result<ExecResult> {
        let cancel = &invocation.cancel;
        let poll = Poll {
            yield_time: request.yield_time_ms.map(Duration::from_millis),
            wait_for: request.wait_for.clone(),
            max_tokens: request.max_output_tokens,
            is_for_a_script: invocation.is_for_a_script,
            screen: request.screen == Some(true),
        };
        if request.chars().len() > MAX_TEXT_BYTES {
            return Err(Code::InvalidArguments.error("chars is over 65,536 bytes. Send it in several calls."));
        }
        let handle = self.handle(&request.session_id).await?;
        let command = &handle.command;
        let interrupts = request.chars() == "\u{3}" && command.screen.is_none() && !cancel.is_cancelled();
        if interrupts && command.state.lock().exit.is_none() {
            command.stop(Stop::Interrupt);
        }
        let take_turn = async {
            let turn = handle.turn.lock().await;
            if interrupts {
                command.ended().await;
                return Ok((turn, None));
            }
            let pattern = self.pattern(&poll).await?;
            let has_input = request.has_input();
            if has_input {
                type_into(command, &request).await?;
            }
            let default_time = if has_input && pattern.is_none() { YIELD_AFTER_INPUT } else { DEFAULT_YIELD };
            Ok::<_, Error>((turn, self.wait(command, pattern.as_ref(), poll.yield_time.unwrap_or(default_time)).await))
        };
        let (_turn, note) = cancel.run_until_cancelled(take_turn).await.ok_or_else(Error::aborted)??;
        self.read(&handle, &poll, note).await
    }

    pub async fn resize(&self, request: Resize) -> Result<()> {
        let Resize { session_id, rows, columns } = request;
        if ![rows, columns].iter().all(|count| (2..=1000).contains(count)) {
            return Err(Code::InvalidArguments.error("rows and columns must be from 2 to 1,000."));
        }
        let handle = self.handle(&session_id).await?;
        let screen = handle.command.screen.as_ref();
        screen
            .ok_or_else(|| Code::InvalidArguments.error("This command has no terminal."))?
            .resize(rows, columns)
            .await;
        let state = handle.command.state.lock();
        Ok(state.input.as_deref().map_or(Ok(()), |master| sys::terminal::resize(master, rows, columns))?)
    }

    /// Kills a command, terminal or not. The next poll has the rest of its output.
    pub async fn kill(&self, id: &str) -> Result<()> {
        self.handle(id).await?.command.kill().await;
        Ok(())
    }

    /// Returns the ids of the polled and background commands that were started in `scope` and are still running.
    pub fn running_in(&self, scope: &Scope) -> Vec<String> {
        let is_running =
            |handle: &&Arc<Handle>| is_in(&handle.scope, scope) && handle.command.state.lock().end.is_none();
        let mut ids: Vec<_> =
            self.polled.lock().open.values().filter(is_running).map(|handle| handle.id.clone()).collect();
        ids.extend(self.background.lock().running_in(scope));
        ids
    }

    pub fn command(&self, id: &str) -> Option<Arc<Command>> {
        self.polled.lock().open.get(id).map(|handle| handle.command.clone())
    }

    fn forget(&self, id: &str) {
        self.polled.lock().open.remove(id);
    }

    async fn pattern(&self, poll: &Poll) -> Result<Option<Arc<Pattern>>> {
        let Some(text) = &poll.wait_for else { return Ok(None) };
        if let Some(known) = self.polled.lock().pattern.clone().filter(|known| known.source.text == *text) {
            return Ok(Some(known));
        }
        let source = RegexSource { text: text.clone(), ignore_case: false, by_lines: false };
        let pattern = Arc::new(Pattern::compile(source, &self.budget).await?);
        self.polled.lock().pattern = Some(pattern.clone());
        Ok(Some(pattern))
    }

    /// Waits until the command ends, its unread output matches `pattern`, or the time is up. Returns a note if
    /// searching for the pattern failed.
    async fn wait(&self, command: &Command, pattern: Option<&Arc<Pattern>>, time: Duration) -> Option<String> {
        let matched = async {
            match pattern {
                Some(pattern) => wait_for::until_match(command, pattern, &self.budget).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = command.ended() => None,
            matched = timeout(time, matched) => Some(matched.ok()?.err()?.message),
        }
    }

    async fn read(&self, handle: &Handle, poll: &Poll, note: Option<String>) -> Result<ExecResult> {
        let unread_bytes = handle.command.state.lock().unread.held_bytes();
        // Reserve four times the output's size: its bytes, its text and that text's escaped JSON
        // exist at the same time.
        let in_flight =
            OptionFuture::from((unread_bytes > DEFAULT_UNREAD_BYTES).then(|| self.budget.queue_for(4 * unread_bytes)))
                .await;
        let tokens = match poll.max_tokens.map(|tokens| tokens as usize) {
            tokens if poll.is_for_a_script => tokens.unwrap_or(usize::MAX).max(1),
            tokens => tokens.unwrap_or(DEFAULT_TOKENS).clamp(1, MAX_TOKENS),
        };
        let (unread, mut result, incomplete) = {
            let state = &mut *handle.command.state.lock();
            let result = state.end.as_ref().map_or_else(
                || ExecResult {
                    status: PolledStatus::Running,
                    session_id: Some(handle.id.clone()),
                    polling: Some(state.silence.readout(Instant::now(), state.exit.is_some(), self.config.result_ttl)),
                    ..ExecResult::default()
                },
                final_result,
            );
            (state.take(), result, state.end.as_ref().is_some_and(|end| end.incomplete))
        };
        if result.session_id.is_none() {
            self.forget(&handle.id);
        }
        result.note = result.note.or(note);
        if let Some(screen) = handle.command.screen.as_ref().filter(|_| poll.screen) {
            result.screen = screen.contents().await;
        }
        let is_long = unread.bytes.held_bytes() > wait_for::INLINE_TERMINAL_BYTES;
        let convert = move || {
            let Converted { text, plain, is_collapsed } = unread.into_text();
            (budget::fit(text, tokens), plain, is_collapsed)
        };
        let ((output, omitted), plain, is_collapsed) = self.budget.blocking_if(is_long, convert).await?;
        handle.command.state.lock().plain = plain;
        handle.command.explain_denials(&output, &mut result.note).await;
        if omitted > 0 || incomplete || is_collapsed {
            result.artifact = handle.command.artifact(&mut result.note).await;
        }
        Ok(ExecResult { output, in_flight, output_omitted_bytes: (omitted > 0).then_some(omitted), ..result })
    }

    async fn handle(&self, id: &str) -> Result<Arc<Handle>> {
        let saved = {
            let mut handles = self.polled.lock();
            if let Some(handle) = handles.open.get(id).cloned() {
                let ended_at = handle.command.state.lock().end.as_ref().map(|end| end.at);
                if ended_at.is_none_or(|at| at.elapsed() < self.config.result_ttl) {
                    return Ok(handle);
                }
                handles.expire(&handle);
            }
            handles.expired.iter().find(|(expired, _)| expired == id).map(|(_, saved)| saved.clone())
        };
        let mut message = format!(
            "There is no session {id:?}. A handle ends with its final result, or can expire unread. Host restart also ends it."
        );
        if let Some(saved) = saved {
            message.extend([" ", saved.wait().await]);
        }
        Err(Code::UnknownSession.error(message))
    }

    /// Reserves room for one more handle, expiring finished ones early if need be. A running command is never evicted.
    fn reserve(&self) -> Result<Reservation<'_>> {
        let mut handles = self.polled.lock();
        let limit = self.config.max_handles;
        let ended = |handle: &Arc<Handle>| Some((handle.command.state.lock().end.as_ref()?.at, handle.clone()));
        let mut finished: Vec<_> =
            handles.open.values().filter(|handle| Arc::strong_count(handle) == 1).filter_map(ended).collect();
        finished.sort_by_key(|(at, _)| *at);
        for (at, handle) in finished {
            if at.elapsed() >= self.config.result_ttl || handles.open.len() + handles.starting >= limit {
                handles.expire(&handle);
            }
        }
        if handles.open.len() + handles.starting >= limit {
            return Err(Code::TooManySessions.error(format!(
                "The limit of {limit} running commands (maxHandles) is reached. Wait for one, or stop one."
            )));
        }
        handles.starting += 1;
        Ok(Reservation(self))
    }
}

impl Handles {
    /// Frees the handle, and saves the command's output and exit status as an artifact,
    /// since nobody has read its result.
    fn expire(&mut self, handle: &Handle) {
        self.open.remove(&handle.id);
        let saved = Arc::new(SetOnce::new());
        let command = handle.command.clone();
        self.expired.push_back((handle.id.clone(), saved.clone()));
        if self.expired.len() > MAX_REMEMBERED_EXPIRED {
            self.expired.pop_front();
        }
        tokio::spawn(async move {
            let result = command.state.lock().end.as_ref().map(final_result).unwrap_or_default();
            let exit = result.exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default();
            command.transcript.lock().await.pending.extend(format!("\n[{}{exit}]\n", result.status).bytes());
            let artifact = transcript::persist(&command.transcript).await;
            saved.set(
                artifact.map_or_else(
                    |note| note,
                    |artifact| format!("Its output and exit status are in {}", artifact.path),
                ),
            )
        });
    }
}

fn final_result(end: &End) -> ExecResult {
    let status = match end.exit_code() {
        _ if end.error.is_some() => PolledStatus::Error,
        Some(_) => PolledStatus::Completed,
        None => PolledStatus::Killed,
    };
    let signal = match end.exit {
        Some(Exit::Signal(number)) => sys::process::signal_name(number),
        _ => None,
    };
    let background_processes = (end.survivors > 0).then_some(end.survivors);
    ExecResult {
        status,
        exit_code: end.exit_code(),
        signal,
        error: end.error.clone(),
        background_processes,
        note: end.note(),
        ..ExecResult::default()
    }
}

async fn type_into(command: &Command, request: &WriteStdin) -> Result<()> {
    let is_terminal = command.screen.is_some();
    let file = match &*command.state.lock() {
        state if state.exit.is_some() || state.end.is_some() => return Ok(()),
        state if state.input.is_none() && request.chars().is_empty() => return Ok(()),
        state => state.input.clone(),
    };
    let file = file.ok_or_else(|| {
        Code::NoInteractiveStdin.error(
            "This command has no interactive stdin, or it was closed. Start it with interactive or tty, or send U+0003 to stop it.",
        )
    })?;
    let bytes =
        [request.chars().as_bytes(), if request.closes_input() && is_terminal { b"\x04" } else { b"" }].concat();
    let has_exited = || command.state.until(|state| state.exit.is_some() || state.end.is_some());
    let written = tokio::select! {
        biased;
        written = input::write(&file, &bytes, WRITE_TIMEOUT) => written,
        () = has_exited() => Ok(()),
    };
    // If the command has exited, a failed write is no error. Wait briefly to find out, because the pipe breaks a moment
    // before the keeper reports the exit.
    if let Err(error) = written
        && timeout(Duration::from_millis(250), has_exited()).await.is_err()
    {
        return Err(Code::StdinFailed.error(format!("Failed to write to stdin: {error}")));
    }
    let mut state = command.state.lock();
    state.silence.input();
    state.input.take_if(|_| request.closes_input() && !is_terminal);
    Ok(())
}

/// Returns the variables that keep programs from paging, colouring, or printing anything but UTF-8.
fn quiet_variables(streams: Streams, host_env: &[u8]) -> Vec<(String, String)> {
    let term = if matches!(streams, Streams::Terminal { .. }) { "xterm-256color" } else { "dumb" };
    let mut variables = vec![
        ("NO_COLOR", "1"),
        ("TERM", term),
        ("COLORTERM", ""),
        ("PAGER", "cat"),
        ("GIT_PAGER", "cat"),
        ("GH_PAGER", "cat"),
    ];
    const LOCALES: [&str; 3] = ["LC_ALL", "LC_CTYPE", "LANG"];
    let locale = LOCALES.iter().find_map(|name| super::host_variable(host_env, name).filter(|value| !value.is_empty()));
    if !locale.is_some_and(|locale| locale.to_lowercase().replace('-', "").contains("utf8")) {
        variables.extend(LOCALES.map(|name| (name, "C.UTF-8")));
    }
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
