//! The seam between the engine and wherever commands run.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use wire::keeper::{Confinement, Exit};

use super::command::Stop;
use super::settings::Shell;
use crate::error::Result;

#[async_trait]
pub trait Launcher: Send + Sync {
    /// Decides how a command runs. This may ask the user.
    async fn prepare(&self, request: LaunchRequest<'_>) -> Result<Prepared>;
}

pub struct LaunchRequest<'a> {
    pub environment_id: Option<&'a str>,
    pub workdir: Option<&'a str>,
    pub allow_outside: bool,
    pub program: Program<'a>,
    /// The program as a command line, for people and their rules.
    pub line: &'a str,
    /// On top of the environment that the command would have.
    pub variables: Vec<(String, String)>,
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
    Launch(Launch),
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
    pub variables: Vec<(String, String)>,
    pub confinement: Option<Confinement>,
    /// The working folder as results name it.
    pub shown_cwd: String,
    pub relay: Option<Box<dyn Relay>>,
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
