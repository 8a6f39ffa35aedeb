//! The seam between the engine and wherever commands run.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use sys::process::Pid;
use tokio_util::sync::CancellationToken;
use wire::keeper::Exit;
use wire::sandbox::Confinement;

use super::command::Stop;
use super::settings::{Shell, Variable};
use crate::error::Result;

#[async_trait]
pub trait Launcher: Send + Sync {
    /// Tells the launcher where artifacts are kept, so that it can hide them, and keep caches there.
    fn set_state_dir(&self, state_dir: &Path);

    /// Decides how a command runs. This may ask the user.
    async fn prepare(self: Arc<Self>, request: LaunchRequest<'_>) -> Result<Prepared>;
}

pub struct LaunchRequest<'a> {
    pub environment_id: Option<&'a str>,
    pub workdir: Option<&'a str>,
    pub allow_outside: bool,
    pub program: Program<'a>,
    /// The program as a command line, for people and their rules.
    pub line: &'a str,
    /// On top of the environment that the command would have.
    pub variables: Vec<Variable>,
    /// The host's environment, as in [`super::Invocation`].
    pub host_env: &'a Arc<[u8]>,
    pub terminal: bool,
    /// It can be sent text that `line` does not show.
    pub open_input: bool,
    pub call_id: Option<&'a str>,
    /// Why the command has to run outside the sandbox, if the caller says that it does.
    pub escalation: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub enum Program<'a> {
    Line { text: &'a str, shell: &'a Shell },
    Argv(&'a [String]),
}

pub enum Prepared {
    Launch(Box<Launch>),
    /// The launcher did the work itself, and no process is needed.
    Done {
        output: String,
        exit_code: i32,
        shown_cwd: String,
    },
}

/// A local process to start.
pub struct Launch {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub variables: Vec<Variable>,
    pub sandbox: Option<Sandboxed>,
    /// The working folder as results name it.
    pub shown_cwd: String,
    pub relay: Option<Box<dyn Relay>>,
    pub serve_channel: Option<ServeChannel>,
}

/// Takes the host's end of a socket that the command inherits.
pub type ServeChannel = Box<dyn FnOnce(File) + Send + Sync>;

/// How a command is confined.
pub struct Sandboxed {
    pub confinement: Confinement,
    /// Takes the place of the host's environment, in the same form.
    pub environment: Vec<u8>,
    /// The sandbox's own variables. They give way to those of [`Launch`].
    pub variables: Vec<Variable>,
    pub overseer: Arc<dyn Overseer>,
}

/// Follows one confined command for the launcher.
#[async_trait]
pub trait Overseer: Send + Sync {
    /// The command has started under `keeper`. `notifications` are the system calls that wait for the host.
    fn begin(&self, keeper: Pid, notifications: Option<File>) -> io::Result<()>;

    /// The command has ended, and has left processes running.
    async fn review(&self);

    /// The command has no process left.
    async fn end(&self);

    /// After [`Self::end`]: waits for the answers to questions that bear on the command's result.
    async fn settle(&self, gives_up: &CancellationToken);

    /// What the sandbox has denied so far, as a note to go with `output`.
    async fn explain(&self, output: &str) -> Option<String>;
}

/// For a local process that only stands in for a command elsewhere. Its own exit proves nothing about that command.
pub trait Relay: Send + Sync {
    /// Takes the relay's own messages out of `output[from..]`.
    fn filter(&mut self, output: &mut Vec<u8>, from: usize);

    fn has_started(&self) -> bool;

    fn exit(&self) -> Option<Exit>;

    /// Stops the real command, in a bounded time.
    fn stop(&self, stop: Stop) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>>;

    /// What went wrong, when the local process has ended with no word of the command's exit.
    fn failure(&self) -> String;
}
