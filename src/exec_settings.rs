//! Reads the settings of commands, which `ExecSessions` and `Toolbox` share.

use std::collections::BTreeMap;
use std::time::Duration;

use napi::bindgen_prelude::{FromNapiValue, Function};
use napi::{Env, Unknown};
use tack_core::error::{Code, Result};
use tack_core::exec::{self, Guard, Settings};

use crate::callback::register;
use crate::exec_types::ExecSettings;
use crate::options::{self, amount, invalid};
use crate::promise::OrInternal;

pub fn settings_of(env: &Env, options: ExecSettings, state_dir: Option<String>) -> Result<Settings> {
    let guard = match options.guard {
        None => Guard::Default,
        Some(value) if bool::from_unknown(value).ok() == Some(false) => Guard::Off,
        Some(value) => Guard::Custom(register(env, "guard", Function::from_unknown(value).or_internal()?)?),
    };
    Ok(Settings {
        artifacts: exec::ArtifactConfig::new(
            options::state_dir(env, state_dir)?,
            amount("maxArtifactBytes", options.max_artifact_bytes)?,
            amount("maxTotalArtifactBytes", options.max_total_artifact_bytes)?,
        ),
        shell: exec::Shell { program: options.bash_shell, login: options.login == Some(true) },
        variables: variables(env, "bashEnv", options.bash_env)
            .map_err(|error| Code::InvalidShellConfig.error(format!("{error} (the setting bash_env)"))),
        allow_outside: options.allow_outside_workspace_paths == Some(true),
        strict_capture: options.strict_capture == Some(true),
        guard,
        max_handles: amount("maxHandles", options.max_handles)?
            .map_or(Settings::DEFAULT_MAX_HANDLES, |count| count as usize),
        result_ttl: amount("resultTtlMs", options.result_ttl_ms)?
            .map_or(Settings::DEFAULT_RESULT_TTL, Duration::from_millis),
    })
}

pub fn variables(env: &Env, name: &str, value: Option<Unknown>) -> Result<Vec<(String, String)>> {
    let variables: BTreeMap<String, String> =
        value.map(|value| options::data(env, name, value)).transpose()?.unwrap_or_default();
    match variables.iter().find(|(key, value)| {
        key.is_empty() || key.starts_with('-') || key.contains(['=', '\0']) || value.contains('\0')
    }) {
        Some((key, _)) => Err(invalid(format!("{name} has a variable that cannot be set: {key:?}"))),
        None => Ok(variables.into_iter().collect()),
    }
}
