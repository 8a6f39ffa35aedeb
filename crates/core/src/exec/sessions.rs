//! One owner's commands: the checks that every start goes through, and the end of them all.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use wire::keeper::{Exit, Start, Streams};

use super::artifacts::Artifacts;
use super::command::{Command, DEFAULT_UNREAD_BYTES, End, State, Stop};
use super::driver::Driver;
use super::handover::Handover;
use super::launcher::{Launch, LaunchRequest, Launcher, Prepared, Program};
use super::plain_text::PlainText;
use super::requests::Spawn;
use super::screen::Screen;
use super::settings::{Settings, Variable};
use super::transcript::Transcript;
use super::tree::{self, Started, Tree};
use super::{background, polled};
use crate::budget::Budget;
use crate::error::{Code, Error, Result};
use crate::shell;
use crate::watched::Watched;

pub(super) const MAX_TEXT_BYTES: usize = 65_536;
/// Polled, foreground and background commands each have `max_handles`. So do the ended ones that left processes behind.
const KINDS_OF_COMMAND: usize = 4;

/// Who starts a command, and what can stop it.
#[derive(Clone, Default)]
pub struct Invocation {
    /// A script reads the output, so it is not cut to the size that suits a model.
    pub is_for_a_script: bool,
    /// A model reads the output, so a line that was redrawn is shown as it ended up.
    pub is_for_a_model: bool,
    pub handover: Handover,
    /// The host's environment at the call: `NAME=value` entries that each end in a NUL.
    pub host_env: Arc<[u8]>,
    pub call_id: Option<String>,
    pub scope: Option<Scope>,
    pub detach: bool,
    pub cancel: CancellationToken,
}

/// Commands that can be killed together, also those that are still starting.
pub type Scope = Arc<CancellationToken>;

/// How an API wants its command set up.
pub(super) struct Setup {
    pub workdir: Option<String>,
    pub environment_id: Option<String>,
    /// Why the command has to run outside the sandbox.
    pub escalation: Option<String>,
    pub streams: Streams,
    /// Variables that give way to the owner's own.
    pub defaults: Vec<Variable>,
    /// Variables that override the owner's own.
    pub overrides: Vec<Variable>,
    pub unread_cap: usize,
    pub raw: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            workdir: None,
            environment_id: None,
            escalation: None,
            streams: Streams::Output,
            defaults: Vec::new(),
            overrides: Vec::new(),
            unread_cap: DEFAULT_UNREAD_BYTES,
            raw: false,
        }
    }
}

/// Dropping the sessions kills their commands. Every call that they return keeps them alive.
pub struct Sessions {
    pub(super) config: Settings,
    pub(super) budget: Arc<Budget>,
    /// One place for each `bash` that runs in the foreground, or has moved from there to the background.
    pub(super) foreground: Arc<Semaphore>,
    pub(super) moved_to_background: Arc<Watched<usize>>,
    launcher: Arc<dyn Launcher>,
    pub artifacts: Arc<Artifacts>,
    pub(super) polled: Mutex<polled::Handles>,
    pub(super) background: Mutex<background::Tasks>,
    /// Every command with a process left, by its address.
    running: Arc<Mutex<HashMap<usize, Running>>>,
    scopes: Mutex<HashMap<String, Weak<CancellationToken>>>,
    pub(super) closing: CancellationToken,
}

struct Running {
    command: Arc<Command>,
    scope: Option<Scope>,
    call_id: Option<String>,
}

impl Sessions {
    /// The sessions also end with `parent`.
    pub fn new(
        config: Settings,
        launcher: Arc<dyn Launcher>,
        owner: &str,
        budget: Arc<Budget>,
        parent: &CancellationToken,
    ) -> Arc<Self> {
        tree::warm_keeper();
        launcher.set_state_dir(&config.artifacts.state_dir);
        Arc::new(Self {
            artifacts: Artifacts::new(config.artifacts.clone(), owner, budget.clone()),
            budget,
            foreground: Arc::new(Semaphore::new(config.max_handles.min(Semaphore::MAX_PERMITS))),
            config,
            launcher,
            polled: Mutex::default(),
            moved_to_background: Arc::default(),
            background: Mutex::default(),
            running: Arc::default(),
            scopes: Mutex::default(),
            closing: parent.child_token(),
        })
    }

    /// Starts a program without a shell, for [`Self::adopt`].
    pub async fn spawn(&self, request: Spawn, invocation: &Invocation) -> Result<Arc<Command>> {
        let Spawn { argv, cwd: workdir, environment_id, escalate: escalation } = request;
        let setup = Setup { workdir, environment_id, escalation, ..Setup::default() };
        self.start(Program::Argv(&argv), invocation, setup).await
    }

    /// The open scope of this name. Once closed, the name starts a new one.
    pub fn scope(&self, name: &str) -> Scope {
        let mut scopes = self.scopes.lock();
        scopes.retain(|_, scope| scope.strong_count() > 0);
        let scope = scopes.get(name).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(self.closing.child_token()));
        scopes.insert(name.into(), Arc::downgrade(&scope));
        scope
    }

    /// Kills what was started in `scope`, and waits until it is gone. The handles stay readable.
    pub fn close_scope(self: &Arc<Self>, scope: Scope) -> impl Future<Output = ()> + use<> {
        scope.cancel();
        self.scopes.lock().retain(|_, open| open.as_ptr() != Arc::as_ptr(&scope));
        let sessions = self.clone();
        async move { sessions.kill_all(|running| is_in(&running.scope, &scope)).await }
    }

    pub fn close(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let sessions = self.clone();
        async move { sessions.kill_all(|_| true).await }
    }

    /// One of the commands that a call has started and that are still running.
    pub fn started_by(&self, call_id: &str) -> Option<Arc<Command>> {
        let running = self.running.lock();
        running.values().find(|running| running.call_id.as_deref() == Some(call_id)).map(|found| found.command.clone())
    }

    fn owner_of<'a>(&'a self, invocation: &'a Invocation) -> &'a CancellationToken {
        invocation.scope.as_deref().unwrap_or(&self.closing)
    }

    async fn kill_all(&self, chosen: impl Fn(&Running) -> bool) {
        let commands: Vec<_> = self
            .running
            .lock()
            .values()
            .filter(|running| chosen(running))
            .map(|running| running.command.clone())
            .collect();
        JoinSet::from_iter(commands.into_iter().map(|command| async move { command.kill().await })).join_all().await;
    }

    pub(super) async fn start(
        &self,
        program: Program<'_>,
        invocation: &Invocation,
        setup: Setup,
    ) -> Result<Arc<Command>> {
        let start = async {
            let prepared = self.prepare(program, invocation, &setup).await?;
            let transcript = Transcript::new(self.artifacts.clone(), invocation.call_id.clone());
            match prepared {
                Prepared::Launch(launch) => self.launch(*launch, invocation, &setup, transcript).await,
                Prepared::Done { output, exit_code, shown_cwd } => {
                    let mut state = State::new(setup.unread_cap, &self.budget);
                    state.capture(output.as_bytes());
                    state.end = Some(End::exited(Exit::Code(exit_code)));
                    state.gone = true;
                    transcript.lock().await.pending = output.into();
                    let (stops, _) = mpsc::unbounded_channel();
                    Ok(Arc::new(Command {
                        pid: None,
                        shown_cwd,
                        state: Watched::new(state),
                        screen: None,
                        overseer: None,
                        transcript,
                        stops,
                    }))
                }
            }
        };
        let command = self.unless_stopped(invocation, start).await?;
        // Input must not reach a relay before the command is there to take it.
        self.await_or_kill(&command, invocation, command.state.until(|state| state.started || state.end.is_some()))
            .await?;
        invocation.handover.begin(&command, &invocation.cancel);
        Ok(command)
    }

    /// For the steps before a command exists, which can be dropped at any moment.
    pub(super) async fn unless_stopped<T>(
        &self,
        invocation: &Invocation,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.closing.cancelled() => Err(Code::Closed.error("These exec sessions have been closed.")),
            () = self.owner_of(invocation).cancelled() => Err(Code::Aborted.error("The command's scope was closed.")),
            () = invocation.cancel.cancelled() => Err(Error::aborted()),
            outcome = work => outcome,
        }
    }

    /// Waits for `event`. If the call is cancelled first, nobody will learn of its command, so that is killed.
    pub(super) async fn await_or_kill<T>(
        &self,
        command: &Command,
        invocation: &Invocation,
        event: impl Future<Output = T>,
    ) -> Result<T> {
        match invocation.cancel.run_until_cancelled(event).await {
            Some(outcome) if !invocation.cancel.is_cancelled() => Ok(outcome),
            _ => {
                command.kill().await;
                Err(Error::aborted())
            }
        }
    }

    async fn prepare(&self, program: Program<'_>, invocation: &Invocation, setup: &Setup) -> Result<Prepared> {
        let line = match program {
            Program::Line { text, .. } => std::borrow::Cow::from(text),
            Program::Argv(argv) => argv.iter().map(|word| shell::quote(word)).collect::<Vec<_>>().join(" ").into(),
        };
        if line.contains('\0') {
            return Err(Code::InvalidArguments.error("A command cannot contain a NUL character."));
        }
        if line.len() > MAX_TEXT_BYTES {
            return Err(
                Code::InvalidArguments.error("The command is over 65,536 bytes. Write it to a file and run that.")
            );
        }
        let variables = [&setup.defaults[..], &self.config.variables.clone()?, &setup.overrides].concat();
        self.config.guard.check(&line, &invocation.host_env, &self.budget).await?;
        let request = LaunchRequest {
            environment_id: setup.environment_id.as_deref(),
            workdir: setup.workdir.as_deref(),
            allow_outside: self.config.allow_outside,
            program,
            line: &line,
            variables,
            host_env: &invocation.host_env,
            terminal: matches!(setup.streams, Streams::Terminal { .. }),
            open_input: !matches!(setup.streams, Streams::Output),
            call_id: invocation.call_id.as_deref(),
            escalation: setup.escalation.as_deref(),
        };
        self.launcher.clone().prepare(request).await
    }

    fn check_has_room(&self) -> Result<()> {
        let limit = self.config.max_handles.saturating_mul(KINDS_OF_COMMAND);
        if self.running.lock().len() < limit {
            return Ok(());
        }
        Err(Code::TooManySessions.error(format!(
            "{limit} commands still have processes running, which is the limit (4 times maxHandles). Stop some first."
        )))
    }

    async fn launch(
        &self,
        launch: Launch,
        invocation: &Invocation,
        setup: &Setup,
        transcript: super::transcript::Shared,
    ) -> Result<Arc<Command>> {
        let Launch { argv, cwd, mut variables, sandbox, shown_cwd, relay, serve_channel } = launch;
        let name = argv.first().cloned().unwrap_or_default();
        let failed = |error| Code::CommandFailed.error(format!("Cannot start {name}: {error}"));
        let (mut env, confinement, overseer) = match sandbox {
            Some(sandbox) => {
                variables.splice(..0, sandbox.variables);
                (sandbox.environment, Some(sandbox.confinement), Some(sandbox.overseer))
            }
            None => (invocation.host_env.to_vec(), None, None),
        };
        env.extend(variables.iter().flat_map(|(name, value)| [name, "=", value, "\0"]).flat_map(str::bytes));
        let start = Start {
            argv,
            cwd,
            streams: setup.streams,
            confinement,
            detach: invocation.detach,
            has_channel: serve_channel.is_some(),
        };
        let turn = self.budget.process_starts.acquire().await;
        self.check_has_room()?;
        let Started { tree, output, input, keeper, notifications, channel } =
            Tree::start(start, env).await.map_err(failed)?;
        drop(turn);
        tracing::debug!(pid = tree.pid, call_id = invocation.call_id, "a command started");
        let output = Some(sys::pipes::watch(output, Interest::READABLE).map_err(failed)?);

        if let Some((overseer, keeper)) = overseer.as_ref().zip(keeper) {
            overseer.begin(keeper, notifications).map_err(failed)?;
        }

        if let Some((serve, channel)) = serve_channel.zip(channel) {
            serve(channel);
        }
        let screen = match setup.streams {
            Streams::Terminal { rows, columns } => Some(Screen::new(rows, columns, self.budget.clone())),
            _ => None,
        };
        let mut state = State::new(setup.unread_cap, &self.budget);
        state.started = relay.is_none();
        state.collapses_redraws = invocation.is_for_a_model;
        state.input = input.map(Arc::new);
        state.plain = (screen.is_some() && !setup.raw).then(PlainText::default);
        let (stops, stop_requests) = mpsc::unbounded_channel::<Stop>();
        let command = Arc::new(Command {
            pid: Some(tree.pid),
            shown_cwd,
            state: Watched::new(state),
            screen,
            overseer,
            transcript,
            stops,
        });

        let key = Arc::as_ptr(&command).addr();
        let owner_closed = if invocation.detach { CancellationToken::new() } else { self.owner_of(invocation).clone() };
        if !invocation.detach {
            let Invocation { scope, call_id, .. } = invocation.clone();
            self.running.lock().insert(key, Running { command: command.clone(), scope, call_id });
        }
        let strict = self.config.strict_capture;
        let driver = Driver {
            command: command.clone(),
            budget: self.budget.clone(),
            tree,
            output,
            relay,
            strict,
            progress: Default::default(),
        };
        let running = self.running.clone();
        let keyed = command.clone();
        tokio::spawn(async move {
            driver.run(stop_requests, owner_closed).await;
            running.lock().remove(&Arc::as_ptr(&keyed).addr());
        });
        Ok(command)
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

/// Random, so that another owner's handle, or one from before a restart, never names a command here.
pub(super) fn new_handle(prefix: &str) -> String {
    format!("{prefix}_{}", &uuid::Uuid::new_v4().simple().to_string()[..10])
}

pub(super) fn is_in(own: &Option<Scope>, scope: &Scope) -> bool {
    own.as_ref().is_some_and(|own| Arc::ptr_eq(own, scope))
}
