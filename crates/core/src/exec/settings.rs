//! The settings that all of one conversation's commands share, with their defaults.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

use super::artifacts::ArtifactConfig;
use super::guard::Guard;
use crate::error::{Code, Result};

const DEFAULT_MAX_HANDLES: usize = 64;
const DEFAULT_RESULT_TTL: Duration = Duration::from_secs(5 * 60);

#[derive(Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct CommandOptions {
    /// Default: the environment's shell.
    bash_shell: Option<String>,
    /// Extra variables for every command.
    #[ts(optional, type = "Record<string, string>")]
    bash_env: Option<Value>,
    /// Run the shell as a login shell.
    login: Option<bool>,
    /// Let a command start outside the workspace.
    allow_outside_workspace_paths: Option<bool>,
    /// Wait 2 s for a process that keeps a command's output open, and then report an error.
    strict_capture: Option<bool>,
    /// How many polled commands may run at once, and how many background ones. Default: 64.
    max_handles: Option<usize>,
    /// How long an unread final result is kept. Default: 300,000.
    result_ttl_ms: Option<u64>,
    /// The most that is saved of one command's output. Default: 256 MiB.
    max_artifact_bytes: Option<u64>,
    /// The most that is saved by all who share `stateDir`. Default: 2 GiB.
    max_total_artifact_bytes: Option<u64>,
}

#[derive(Clone)]
pub struct Settings {
    pub artifacts: ArtifactConfig,
    pub shell: Shell,
    /// Extra variables for every command. A mistake in them is reported by each command, so that the model sees it.
    pub variables: Result<Vec<Variable>>,
    pub allow_outside: bool,
    pub strict_capture: bool,
    pub guard: Guard,
    pub max_handles: usize,
    /// How long an unread final result is kept.
    pub result_ttl: Duration,
}

/// An environment variable's name and value.
pub type Variable = (String, String);

impl Settings {
    pub fn new(options: CommandOptions, state_dir: PathBuf, guard: Guard) -> Self {
        let variables = options.bash_env.map_or(Ok(BTreeMap::new()), serde_path_to_error::deserialize);
        let variables = variables
            .map_err(|error| Code::InvalidArguments.error(format!("bashEnv is not valid: {error}")))
            .and_then(|variables| checked_variables("bashEnv", variables))
            .map_err(|error| Code::InvalidShellConfig.error(format!("{error} (the setting bash_env)")));
        Self {
            artifacts: ArtifactConfig::new(state_dir, options.max_artifact_bytes, options.max_total_artifact_bytes),
            shell: Shell { program: options.bash_shell, login: options.login == Some(true) },
            variables,
            allow_outside: options.allow_outside_workspace_paths == Some(true),
            strict_capture: options.strict_capture == Some(true),
            guard,
            max_handles: options.max_handles.unwrap_or(DEFAULT_MAX_HANDLES),
            result_ttl: options.result_ttl_ms.map_or(DEFAULT_RESULT_TTL, Duration::from_millis),
        }
    }
}

/// Refuses a variable that the system cannot hold, or that `env` on a remote host would take for an option.
pub(super) fn checked_variables(option: &str, variables: BTreeMap<String, String>) -> Result<Vec<Variable>> {
    for (name, value) in &variables {
        if name.is_empty() || name.starts_with('-') || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Code::InvalidArguments.error(format!("{option} has a variable that cannot be set: {name:?}")));
        }
    }
    Ok(variables.into_iter().collect())
}

/// Returns the folder for state that is kept on disk: `given`, or else `agent-tack` in the user's XDG state folder.
pub fn state_dir(given: Option<PathBuf>, host_env: &Arc<[u8]>) -> Result<PathBuf> {
    let variable = |name| super::host_variable(host_env, name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let below_home = || Some(variable("HOME").or_else(std::env::home_dir)?.join(".local/state"));
    let folder = given.or_else(|| Some(variable("XDG_STATE_HOME").or_else(below_home)?.join("agent-tack")));
    let folder =
        folder.ok_or_else(|| Code::InvalidArguments.error("There is no home folder, so stateDir is needed"))?;
    Ok(std::path::absolute(folder)?)
}

#[derive(Clone, Default)]
pub struct Shell {
    /// The shell to run. `None` means the default shell of the environment that the command runs in.
    pub program: Option<String>,
    pub login: bool,
}

impl Shell {
    pub fn argv(&self, default_program: &str, line: &str) -> Vec<String> {
        let program = self.program.as_deref().unwrap_or(default_program);
        let flags: &[&str] =
            match program.rsplit('/').next().unwrap_or_default().to_lowercase().trim_end_matches(".exe") {
                "pwsh" | "powershell" => &["-NoLogo", "-NoProfile", "-Command"],
                "cmd" => &["/c"],
                _ if self.login => &["-lc"],
                _ => &["-c"],
            };
        [&[program], flags, &[line]].concat().into_iter().map(str::to_owned).collect()
    }
}
