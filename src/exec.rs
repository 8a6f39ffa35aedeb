//! `ExecSessions`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use napi::bindgen_prelude::{FromNapiValue, Function, JsObjectValue, Object, Reference};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use tack_core::budget::Budget;
use tack_core::eager::eagerly;
use tack_core::error::Result;
use tack_core::exec::{
    self, BackgroundRequest, BashRequest, BashResult, ExecRequest, Handover, Invocation, Poll, Sessions, Streams, Typed,
};
use tack_core::search::{DEFAULT_RESULTS, SearchLimit};
use tack_core::workspace::Sandbox;
use tokio::time::Instant;

use crate::callback::{Held, register};
use crate::exec_settings::{settings_of, variables};
use crate::exec_types::*;
use crate::json::{Json, camel};
use crate::options::{self, Group, amount, argument};
use crate::promise::{Call, KeepAlive, OrInternal, abortable, now, promise, promise_of_command};
use crate::workspace::workspace_or_folder;
use crate::workspace_types::SearchResult;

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
            let mut group = Group::of(env, options)?;
            let own: ExecSessionsOptions = group.read()?;
            let settings = group.read()?;
            group.finish()?;
            let launcher = workspace_or_folder(own.workspace, Sandbox::FullAccess, Default::default())?;
            let (settings, held) = Held::during(bridge, || settings_of(env, settings, own.state_dir))?;
            let owner = own.owner.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            Ok(Self {
                sessions: Sessions::new(settings, launcher, &owner, Budget::standalone(), &bridge.mailbox.closed),
                held,
            })
        })
    }

    /// Starts a command, and waits until it ends or the yield time is up. Any exit code is a result.
    #[napi(
        catch_unwind,
        ts_args_type = "options: ExecCommandOptions & PollOptions & StartOptions",
        ts_return_type = "Promise<ExecResult>"
    )]
    pub fn exec_command<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise_of_command(env, |call, handover| {
            let mut group = Group::of(env, options)?;
            let ExecCommandOptions { cmd, workdir, interactive, tty, raw } = group.read()?;
            let poll = self.poll(group.read()?)?;
            let invocation = self.invocation(call, handover, group, workdir)?;
            let sessions = self.sessions.clone();
            let request = ExecRequest {
                cmd,
                streams: Streams::new(interactive == Some(true), tty == Some(true)),
                raw: raw == Some(true),
                invocation,
            };
            Ok(async move { sessions.exec_command(request, poll).await.map(camel) })
        })
    }

    /// Types into a running command, or only polls it, and returns the output since the last result.
    #[napi(
        catch_unwind,
        ts_args_type = "options: WriteStdinOptions & PollOptions",
        ts_return_type = "Promise<ExecResult>"
    )]
    pub fn write_stdin<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let mut group = Group::of(env, options)?;
            let WriteStdinOptions { session_id, chars, eof, signal } = group.read()?;
            let poll = self.poll(group.read()?)?;
            group.finish()?;
            let sessions = self.sessions.clone();
            let cancel = call.token("signal", signal)?;
            let typed = Typed { chars: chars.unwrap_or_default(), eof: eof == Some(true) };
            call.expect_answer_soon()?;
            Ok(eagerly(async move { sessions.write_stdin(&session_id, typed, poll, &cancel).await.map(camel) }))
        })
    }

    #[napi(catch_unwind, ts_args_type = "options: ResizeOptions", ts_return_type = "Promise<void>")]
    pub fn resize<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let sessions = self.sessions.clone();
            let ResizeOptions { session_id, rows, columns } = options::read(env, options)?;
            Ok(async move { sessions.resize(&session_id, rows as u16, columns as u16).await })
        })
    }

    /// Kills a polled command and all that it started. The next poll has the rest of its output.
    #[napi(catch_unwind, ts_args_type = "options: SessionIdOptions", ts_return_type = "Promise<void>")]
    pub fn kill<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let sessions = self.sessions.clone();
            let SessionIdOptions { session_id, signal } = options::read(env, options)?;
            Ok(abortable(call.token("signal", signal)?, async move { sessions.kill(&session_id).await }))
        })
    }

    /// Runs a command, and moves it to the background if it is slow. Every failure is a result with an `errorCode`.
    #[napi(catch_unwind, ts_args_type = "options: BashOptions & StartOptions", ts_return_type = "Promise<BashResult>")]
    pub fn bash<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.as_result(env, |call, sessions, handover| {
            let mut group = Group::of(env, options)?;
            let BashOptions { command, exec_dir, timeout, stdin, auto_confirm, run_in_background } = group.read()?;
            let request = BashRequest {
                command,
                timeout_seconds: amount("timeout", timeout.map(|seconds| seconds.clamp(0.0, f64::MAX)))?,
                stdin: exec::Stdin { text: stdin, auto_confirm: auto_confirm == Some(true) },
                in_background: run_in_background == Some(true),
                invocation: self.invocation(call, handover, group, exec_dir)?,
            };
            Ok(async move { sessions.bash(request).await })
        })
    }

    /// Does not wait. Gives the recent output of a running command, or the whole of a finished one.
    #[napi(catch_unwind, ts_args_type = "options: SessionIdOptions", ts_return_type = "Promise<BashResult>")]
    pub fn check_background_command<'env>(
        &self,
        env: &'env Env,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.as_result(env, |_, sessions, _| {
            let SessionIdOptions { session_id, .. } = options::read(env, options)?;
            Ok(async move { Ok(sessions.check_background_command(&session_id).await) })
        })
    }

    #[napi(catch_unwind, ts_args_type = "options: SessionIdOptions", ts_return_type = "Promise<BashResult>")]
    pub fn stop_background_command<'env>(
        &self,
        env: &'env Env,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.as_result(env, |call, sessions, _| {
            let SessionIdOptions { session_id, signal } = options::read(env, options)?;
            Ok(abortable(call.token("signal", signal)?, async move {
                Ok(sessions.stop_background_command(&session_id).await)
            }))
        })
    }

    /// Starts a background command for the host itself, and returns its id.
    #[napi(
        catch_unwind,
        ts_args_type = "options: BackgroundOptions & StartOptions",
        ts_return_type = "Promise<string>"
    )]
    pub fn start<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise_of_command(env, |call, handover| {
            let mut group = Group::of(env, options)?;
            let BackgroundOptions { command, cwd, timeout_seconds, shell, env: extra } = group.read()?;
            let sessions = self.sessions.clone();
            let invocation = self.invocation(call, handover, group, cwd)?;
            let variables = variables(env, "env", extra)?;
            let request = BackgroundRequest {
                command,
                shell,
                deadline: seconds(timeout_seconds)?,
                started: Instant::now(),
                scope: invocation.scope.clone(),
            };
            Ok(async move { sessions.start_background(request, &invocation, variables).await })
        })
    }

    /// A background command's state, as data.
    #[napi(catch_unwind, ts_args_type = "sessionId: string", ts_return_type = "Promise<BackgroundSnapshot>")]
    pub fn check<'env>(&self, env: &'env Env, id: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let sessions = self.sessions.clone();
            let id = argument::<String>("sessionId", id)?;
            Ok(async move { Ok(camel(sessions.snapshot(&id).await)) })
        })
    }

    #[napi(catch_unwind, ts_return_type = "Promise<BackgroundSnapshot[]>")]
    pub fn list_background_commands<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let sessions = self.sessions.clone();
        promise(env, |_| Ok(async move { Ok(camel(sessions.list_background().await)) }))
    }

    /// Calls `listener` once, when the command ends or at once if it has. Until then the process stays alive.
    /// Returns a function that cancels this.
    #[napi(
        catch_unwind,
        ts_args_type = "sessionId: string, listener: (snapshot: BackgroundSnapshot) => unknown",
        ts_return_type = "() => void"
    )]
    pub fn subscribe<'env>(
        &self,
        env: &'env Env,
        id: Unknown,
        listener: Function,
    ) -> napi::Result<Function<'env, (), ()>, &'static str> {
        now(env, |_| {
            let id = argument::<String>("sessionId", id)?;
            let listener = register(env, "listener", listener)?;
            let waiting = (KeepAlive::new(env)?, self.sessions.clone());
            let cancel = self.sessions.subscribe(
                &id,
                Box::new(move |snapshot| {
                    drop(listener.call(camel(snapshot).0, "{}".into(), Box::new(|_| drop(waiting))));
                }),
            );
            env.create_function_from_closure("unsubscribe", move |_| {
                cancel();
                Ok(())
            })
            .or_internal()
        })
    }

    /// Starts a program without a shell, capturing its output.
    #[napi(
        catch_unwind,
        ts_args_type = "options: SpawnOptions & StartOptions",
        ts_return_type = "Promise<CapturedProcess>"
    )]
    pub fn spawn<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise_of_command(env, |call, handover| {
            let mut group = Group::of(env, options)?;
            let SpawnOptions { argv, cwd } = group.read()?;
            let sessions = self.sessions.clone();
            let invocation = self.invocation(call, handover, group, cwd)?;
            Ok(async move { sessions.spawn(&argv, &invocation).await.map(|command| CapturedProcess { command }) })
        })
    }

    /// Makes a process from `spawn` a background command, and returns its id.
    #[napi(catch_unwind, ts_args_type = "options: AdoptOptions")]
    pub fn adopt(&self, env: &Env, options: Option<Unknown>) -> napi::Result<String, &'static str> {
        now(env, |_| {
            let AdoptOptions { process, command, shell, timeout_seconds, started_at } = options::read(env, options)?;
            let process = argument::<Reference<CapturedProcess>>("process", process)?.command.clone();
            let age = amount("startedAt", started_at)?
                .and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms))?.elapsed().ok());
            let started = age.and_then(|age| Instant::now().checked_sub(age)).unwrap_or_else(Instant::now);
            Ok(self.sessions.adopt(
                BackgroundRequest { command, shell, deadline: seconds(timeout_seconds)?, started, scope: None },
                process,
            ))
        })
    }

    /// Reads part of a command's whole output. The page is cut between characters.
    #[napi(catch_unwind, ts_args_type = "options: ReadArtifactOptions", ts_return_type = "Promise<ArtifactPage>")]
    pub fn read_artifact<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let ReadArtifactOptions { path, offset, length, signal } = options::read(env, options)?;
            let artifacts = self.sessions.artifacts.clone();
            let length = amount("length", length)?.unwrap_or(exec::DEFAULT_PAGE_BYTES);
            Ok(abortable(call.token("signal", signal)?, async move {
                artifacts.read(&path, offset.unwrap_or(0), length, usize::MAX).await.map(camel)
            }))
        })
    }

    #[napi(catch_unwind, ts_args_type = "options: SearchArtifactOptions", ts_return_type = "Promise<SearchResult>")]
    pub fn search_artifact<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let SearchArtifactOptions { path, pattern, limit, signal } = options::read(env, options)?;
            let artifacts = self.sessions.artifacts.clone();
            let limit = amount("limit", limit)?.map_or(DEFAULT_RESULTS, |limit| limit as usize);
            Ok(abortable(call.token("signal", signal)?, async move {
                artifacts.search(&path, pattern, SearchLimit::of_results(limit)).await.map(SearchResult::from)
            }))
        })
    }

    /// Kills the commands that were started with this `scope`. Their handles can still be polled.
    #[napi(catch_unwind, ts_args_type = "scope: string", ts_return_type = "Promise<void>")]
    pub fn close_scope<'env>(&self, env: &'env Env, scope: Unknown) -> napi::Result<Object<'env>> {
        promise(env, |_| {
            let sessions = self.sessions.clone();
            let scope = argument::<String>("scope", scope)?;
            Ok(sessions.close_scope(sessions.scope(&scope)).map(Ok))
        })
    }

    /// Kills every process that these sessions started, and waits until they are gone. Artifacts stay.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |_| Ok(self.held.release_after(self.sessions.close()).map(Ok)))
    }
}

impl ExecSessions {
    /// In this API, a wrong argument is a result too.
    fn as_result<'env, F>(
        &self,
        env: &'env Env,
        start: impl FnOnce(&Call, Arc<Sessions>, Handover) -> Result<F>,
    ) -> napi::Result<Object<'env>>
    where
        F: Future<Output = Result<BashResult>> + Send + 'static,
    {
        promise_of_command(env, |call, handover| {
            let started = start(call, self.sessions.clone(), handover);
            Ok(async move {
                match started {
                    Ok(result) => result.await.map(camel),
                    Err(error) => Ok(camel(BashResult::from(error))),
                }
            })
        })
    }

    /// Reads the last of a call's groups of options.
    fn invocation(
        &self,
        call: &Call,
        handover: Handover,
        mut group: Group,
        workdir: Option<String>,
    ) -> Result<Invocation> {
        let StartOptions { environment_id, call_id, scope, detach, escalate, signal } = group.read()?;
        group.finish()?;
        let host_env = options::host_env(call.env)?;
        let cancel = call.token("signal", signal)?;
        let scope = scope.map(|name| self.sessions.scope(&name));
        Ok(Invocation {
            workdir,
            environment_id,
            host_env,
            call_id,
            scope,
            detach: detach == Some(true),
            escalation: escalate,
            handover,
            cancel,
        })
    }

    fn poll(&self, options: PollOptions) -> Result<Poll> {
        Ok(Poll {
            yield_time: amount("yieldTimeMs", options.yield_time_ms)?.map(Duration::from_millis),
            wait_for: options.wait_for.map(Self::pattern).transpose()?,
            max_tokens: amount("maxOutputTokens", options.max_output_tokens)?,
            unbudgeted: false,
            screen: options.screen == Some(true),
        })
    }

    fn pattern(value: Unknown) -> Result<String> {
        Ok(if value.get_type().or_internal()? == ValueType::Object {
            let part = |name| {
                argument::<String>(
                    "waitFor",
                    Object::from_unknown(value).or_internal()?.get_named_property_unchecked(name).or_internal()?,
                )
            };
            // These two are letters in JavaScript, and word boundaries in Rust.
            let unescape = |piece: &str| piece.replace(r"\>", ">").replace(r"\<", "<");
            let source = Vec::from_iter(part("source")?.split(r"\\").map(unescape)).join(r"\\");
            format!("(?u{}){source}", part("flags")?.replace(|flag| !"ims".contains(flag), ""))
        } else {
            argument("waitFor", value)?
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
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let command = self.command.clone();
        promise(env, |_| Ok(async move { command.kill().await }.map(Ok)))
    }
}

fn seconds(value: Option<f64>) -> Result<Option<Duration>> {
    Ok(amount("timeoutSeconds", value.map(|seconds| seconds * 1000.0))?.map(Duration::from_millis))
}
