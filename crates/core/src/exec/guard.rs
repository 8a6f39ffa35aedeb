//! Refuses a command that is too dangerous to run, by the host's guard or by the default rules in `shell/guard.rs`.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use crate::budget::Budget;
use crate::callback::{self, Callback};
use crate::error::{Code, Result};
use crate::shell;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Guard {
    Default,
    Off,
    /// The host's own guard. It gets a [`GuardedCommand`], and returns a reason to refuse it.
    Custom(Arc<dyn Callback>),
}

#[derive(Serialize, TS)]
pub struct GuardedCommand<'a> {
    line: &'a str,
    #[serde(flatten)]
    parsed: shell::Line,
    /// Why the default guard would refuse the command.
    danger: Option<String>,
}

impl Guard {
    pub(super) async fn check(&self, line: &str, host_env: &[u8], budget: &Budget) -> Result<()> {
        let home = super::host_variable(host_env, "HOME").map(str::to_owned);
        let by_default = shell::off_thread(line, budget, move |line| shell::danger(line, home.as_deref()));
        let danger = match self {
            Self::Off => None,
            Self::Default => by_default.await?,
            Self::Custom(guard) => {
                let parsed = shell::off_thread(line, budget, shell::parse).await?;
                let command = GuardedCommand { line, parsed, danger: by_default.await? };
                match callback::ask(&**guard, &command, TIMEOUT).await {
                    Ok(Value::Null | Value::Bool(false)) => None,
                    Ok(Value::String(reason)) => Some(reason),
                    Ok(_) => Some("the host's guard does not allow it".into()),
                    Err(error) => Some(format!("the host's guard failed ({error})")),
                }
            }
        };
        danger.map_or(Ok(()), |reason| Err(Code::DangerousCommand.error(format!("The command was refused: {reason}."))))
    }
}
