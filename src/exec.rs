//! The JavaScript API for commands: `ExecSessions`, `CapturedProcess` and `parseCommand`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Function, Reference};
use napi::{Env, JsValue, Unknown, ValueType};
use napi_derive::napi;
use tack_core::budget::Budget;
use tack_core::eager::eagerly;
use tack_core::error::Result;
use tack_core::exec::requests::{SearchArtifact, SessionId, StartOptions};
use tack_core::exec::{
    self, BashResult, ExecResult, Guard, Handover, Invocation, Page as ArtifactPage, Sessions, Settings,
    Snapshot as BackgroundSnapshot,
};
use tack_core::search::{Found as SearchResult, SearchLimit};
use tack_core::workspace::Sandbox;

use crate::callback::{Held, register};
use crate::host_env;
use crate::options::Options;
use crate::output::{Json, camel};
use crate::promise::{Call, KeepAlive, OrInternal, Promise, now, promise, promise_of_command};
use crate::values::{cast, is, read};
use crate::workspace::workspace_or_folder;

/// Splits a command line into its simple commands, as permission rules need them.
#[napi(catch_unwind, ts_return_type = "ParsedCommand")]
pub fn parse_command(line: String) -> Json {
    camel(tack_core::shell::parse(&line))
}

/// One owner's shell commands. None of their processes outlives it, or the host.
#[napi]
pub struct ExecSessions {
    sessions: Arc<Sessions>,
    held: Held,
}

#[napi]
impl ExecSessions {
    #[napi(constructor, catch_unwind, ts_args_type = "options: ExecSessionsOptions & ExecSettings")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let mut options = Options::of(env, options)?;
            let workspace = options.required("workspace");
            let owner = options.get("owner")?.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            let (settings, held) = Held::during(bridge, || settings(&mut options))?;
            options.finish()?;
            let launcher = workspace_or_folder(workspace?, Some(Sandbox::FullAccess), None)?;
            let sessions = Sessions::new(settings, launcher, &owner, Budget::standalone(), &bridge.mailbox.closed);
            Ok(Self { sessions, held })
        })
    }

    /// Starts a command, and waits until it ends or the yield time is up. Any exit code is a result.
    /// Until the call returns, `signal` kills the command.
    #[napi(catch_unwind, ts_args_type = "options: ExecCommandOptions & StartOptions & Abortable")]
    pub fn exec_command(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<ExecResult>> {
        promise_of_command(env, |call, handover| {
            let mut options = with_pattern(Options::of(env, options)?)?;
            let invocation = self.invocation(call, handover, &mut options)?;
            let request = options.read_last()?;
            let sessions = self.sessions.clone();
            Ok(async move { sessions.exec_command(request, invocation).await })
        })
    }

    /// Types into a running command, or only polls it, and returns the output since the last result.
    /// `signal` ends the call, and leaves the command running.
    #[napi(catch_unwind, ts_args_type = "options: WriteStdinOptions & Abortable")]
    pub fn write_stdin(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<ExecResult>> {
        promise(env, |call| {
            let mut options = with_pattern(Options::of(env, options)?)?;
            let invocation = Invocation { cancel: call.signal(&mut options, "signal")?, ..Invocation::default() };
            let request = options.read_last()?;
            let sessions = self.sessions.clone();
            call.expect_answer_soon()?;
            Ok(eagerly(async move { sessions.write_stdin(request, &invocation).await }))
        })
    }

    #[napi(catch_unwind, ts_args_type = "options: ResizeOptions")]
    pub fn resize(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<()>> {
        promise(env, |call| call.request(&self.sessions, options, async |sessions, size| sessions.resize(size).await))
    }

    /// Kills a polled command and all that it started. The next poll has the rest of its output.
    #[napi(catch_unwind, ts_args_type = "options: SessionIdOptions & Abortable")]
    pub fn kill(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<()>> {
        let kill = async |sessions: Arc<Sessions>, id: SessionId| sessions.kill(&id.session_id).await;
        promise(env, |call| call.request(&self.sessions, options, kill))
    }

    /// Runs a command, and moves it to the background if it is slow. Every failure is a result with an `errorCode`.
    #[napi(catch_unwind, ts_args_type = "options: BashOptions & StartOptions & Abortable")]
    pub fn bash(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<BashResult>> {
        promise_of_bash_result(env, |call, handover| {
            let mut options = Options::of(env, options)?;
            let invocation = self.invocation(call, handover, &mut options)?;
            let request = options.read_last()?;
            let sessions = self.sessions.clone();
            Ok(async move { sessions.bash(request, invocation).await })
        })
    }

    /// Does not wait. Gives the recent output of a running command, or the whole of a finished one.
    #[napi(catch_unwind, ts_args_type = "options: SessionIdOptions & Abortable")]
    pub fn check_background_command(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<BashResult>> {
        let check =
            async |sessions: Arc<Sessions>, id: SessionId| Ok(sessions.check_background_command(&id.session_id).await);
        promise_of_bash_result(env, |call, _| call.request(&self.sessions, options, check))
    }

    #[napi(catch_unwind, ts_args_type = "options: SessionIdOptions & Abortable")]
    pub fn stop_background_command(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<BashResult>> {
        let stop =
            async |sessions: Arc<Sessions>, id: SessionId| Ok(sessions.stop_background_command(&id.session_id).await);
        promise_of_bash_result(env, |call, _| call.request(&self.sessions, options, stop))
    }

    /// Starts a background command for the host itself, and returns its id.
    #[napi(catch_unwind, ts_args_type = "options: BackgroundOptions & StartOptions & Abortable")]
    pub fn start(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<String>> {
        promise_of_command(env, |call, handover| {
            let mut options = Options::of(env, options)?;
            let invocation = self.invocation(call, handover, &mut options)?;
            let request = options.read_last()?;
            let sessions = self.sessions.clone();
            Ok(async move { sessions.start_background(request, &invocation).await })
        })
    }

    /// A background command's state, as data.
    #[napi(catch_unwind, ts_args_type = "sessionId: string")]
    pub fn check(&self, env: &Env, id: Unknown) -> napi::Result<Promise<BackgroundSnapshot>> {
        promise(env, |_| {
            let id: String = read(env, "sessionId", id)?;
            let sessions = self.sessions.clone();
            Ok(async move { Ok(sessions.snapshot(&id).await) })
        })
    }

    #[napi(catch_unwind)]
    pub fn list_background_commands(&self, env: &Env) -> napi::Result<Promise<Vec<BackgroundSnapshot>>> {
        let sessions = self.sessions.clone();
        promise(env, |_| Ok(async move { Ok(sessions.list_background().await) }))
    }

    /// Calls `listener` once, when the command ends or at once if it has. Until then the process stays alive.
    /// Returns a function that cancels this.
    #[napi(catch_unwind, ts_args_type = "sessionId: string, listener: (snapshot: BackgroundSnapshot) => unknown")]
    pub fn subscribe<'env>(
        &self,
        env: &'env Env,
        id: Unknown,
        listener: Unknown,
    ) -> napi::Result<Function<'env, (), ()>, &'static str> {
        now(env, |_| {
            let id: String = read(env, "sessionId", id)?;
            let listener = register(env, "listener", listener)?;
            let held_until_heard = (KeepAlive::new(env)?, self.sessions.clone());
            let tell =
                move |last| drop(listener.call(camel(last).0, "{}".into(), Box::new(|_| drop(held_until_heard))));
            let cancel = self.sessions.subscribe(&id, Box::new(tell));
            let unsubscribe = env.create_function_from_closure("unsubscribe", move |_| {
                cancel();
                Ok(())
            });
            unsubscribe.or_internal()
        })
    }

    /// Starts a program without a shell, capturing its output.
    #[napi(catch_unwind, ts_args_type = "options: SpawnOptions & StartOptions & Abortable")]
    pub fn spawn(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<CapturedProcess>> {
        promise_of_command(env, |call, handover| {
            let mut options = Options::of(env, options)?;
            let invocation = self.invocation(call, handover, &mut options)?;
            let request = options.read_last()?;
            let sessions = self.sessions.clone();
            Ok(async move { sessions.spawn(request, &invocation).await.map(|command| CapturedProcess { command }) })
        })
    }

    /// Makes a process from `spawn` a background command, and returns its id.
    #[napi(catch_unwind, ts_args_type = "options: AdoptOptions & { process: CapturedProcess }")]
    pub fn adopt(&self, env: &Env, options: Option<Unknown>) -> napi::Result<String, &'static str> {
        now(env, |_| {
            let mut options = Options::of(env, options)?;
            let process: Reference<CapturedProcess> = cast("process", options.required("process")?)?;
            self.sessions.adopt(options.read_last()?, process.command.clone())
        })
    }

    /// Reads part of a command's whole output. The page is cut between characters.
    #[napi(catch_unwind, ts_args_type = "options: ReadArtifactOptions & Abortable")]
    pub fn read_artifact(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<ArtifactPage>> {
        let read = async |sessions: Arc<Sessions>, request| sessions.artifacts.read(request, usize::MAX).await;
        promise(env, |call| call.request(&self.sessions, options, read))
    }

    #[napi(catch_unwind, ts_args_type = "options: SearchArtifactOptions & Abortable")]
    pub fn search_artifact(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<SearchResult>> {
        let search = async |sessions: Arc<Sessions>, SearchArtifact { path, pattern, limit }| {
            sessions.artifacts.search(&path, pattern, SearchLimit::for_an_artifact(limit)).await
        };
        promise(env, |call| call.request(&self.sessions, options, search))
    }

    /// Kills the commands that were started with this `scope`. Their handles can still be polled.
    #[napi(catch_unwind, ts_args_type = "scope: string")]
    pub fn close_scope(&self, env: &Env, scope: Unknown) -> napi::Result<Promise<()>> {
        promise(env, |_| {
            let scope = self.sessions.scope(&read::<String>(env, "scope", scope)?);
            Ok(self.sessions.close_scope(scope).map(Ok))
        })
    }

    /// Kills every process that these sessions started, and waits until they are gone. Artifacts stay.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        promise(env, |_| Ok(self.held.release_after(self.sessions.close()).map(Ok)))
    }
}

impl ExecSessions {
    fn invocation(&self, call: &Call, handover: Handover, options: &mut Options) -> Result<Invocation> {
        let StartOptions { call_id, scope, detach } = options.read()?;
        Ok(Invocation {
            is_for_a_script: false,
            is_for_a_model: false,
            host_env: host_env::all(call.env)?,
            call_id,
            scope: scope.map(|name| self.sessions.scope(&name)),
            detach: detach == Some(true),
            handover,
            cancel: call.signal(options, "signal")?,
        })
    }
}

#[napi]
pub struct CapturedProcess {
    command: Arc<exec::Command>,
}

#[napi]
impl CapturedProcess {
    #[napi(getter)]
    pub fn pid(&self) -> Option<i32> {
        self.command.pid
    }

    /// The start of its output so far. Default: 12,000 characters.
    #[napi(catch_unwind)]
    pub fn read_output(&self, max_characters: Option<u32>) -> String {
        self.command.first_characters(max_characters.map(|count| count as usize))
    }

    /// Kills it and all that it started.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        let command = self.command.clone();
        promise(env, |_| Ok(async move { command.kill().await }.map(Ok)))
    }
}

/// Reads the options of `ExecSettings`, and `stateDir`.
pub fn settings(options: &mut Options) -> Result<Settings> {
    let guard = match options.value("guard")? {
        None => Guard::Default,
        Some(value) if cast("guard", value).is_ok_and(|is_on: bool| !is_on) => Guard::Off,
        Some(function) => Guard::Custom(register(&options.env, "guard", function)?),
    };
    let state_dir = exec::state_dir(options.get("stateDir")?, &host_env::all(&options.env)?)?;
    Ok(Settings::new(options.read()?, state_dir, guard))
}

/// Like [`promise_of_command`], but a wrong argument resolves with an error result, as all failures of `bash` do.
fn promise_of_bash_result<F: Future<Output = Result<BashResult>> + Send + 'static>(
    env: &Env,
    start: impl FnOnce(&Call, Handover) -> Result<F>,
) -> napi::Result<Promise<BashResult>> {
    promise_of_command(env, |call, handover| {
        let started = start(call, handover);
        Ok(async move {
            match started {
                Ok(result) => result.await,
                Err(error) => Ok(error.into()),
            }
        })
    })
}

/// Replaces a `RegExp` in `waitFor` by its pattern.
fn with_pattern(mut options: Options) -> Result<Options> {
    let env = options.env;
    if let Some(regexp) = options.value("waitFor")?.filter(|value| is(*value, ValueType::Object)) {
        let mut regexp = Options::of(&env, Some(regexp))?;
        let mut part = |name| read::<String>(&env, "waitFor", regexp.required(name)?);
        let pattern = tack_core::pattern::from_javascript(&part("source")?, &part("flags")?);
        options.replace("waitFor", cast("waitFor", env.create_string(pattern).or_internal()?.to_unknown())?);
    }
    Ok(options)
}
