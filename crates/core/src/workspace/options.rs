//! What a host sets a workspace up with. A field's comment goes to `index.d.ts`.

use serde::Deserialize;
use ts_rs::TS;

use super::approval::ApprovalPolicy;
use super::sandbox::Sandbox;
use crate::json::text_or_object;

#[derive(Default, Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct WorkspaceSettings {
    /// The folder of the environment `local`, which is then the default.
    pub cwd: Option<String>,
    /// Further environments.
    pub environments: Option<Vec<EnvironmentSpec>>,
    /// For every environment without one of its own. Default: `workspace-write`.
    #[ts(optional, type = "Sandbox")]
    pub sandbox: Option<Sandbox>,
    /// `on-request`, the default, asks for what the sandbox does not allow. `always` asks for everything, for a host with rules of its own.
    #[ts(inline)]
    pub approval_policy: Option<ApprovalPolicy>,
}

#[derive(Clone, Deserialize, TS)]
#[serde(deny_unknown_fields)]
#[ts(rename = "EnvironmentOptions", optional_fields)]
pub struct EnvironmentSpec {
    pub id: String,
    /// On a remote host, a relative path starts in the home folder.
    pub cwd: String,
    /// A destination as `ssh` takes it. Without one, the environment is on this machine.
    #[serde(default, deserialize_with = "text_or_object")]
    #[ts(optional, type = "string | SshOptions")]
    pub ssh: Option<SshTarget>,
    /// Default: `bash`, or `sh` on a remote host that has none.
    pub shell: Option<String>,
    #[ts(optional, type = "Sandbox")]
    pub sandbox: Option<Sandbox>,
}

#[derive(Clone, Deserialize, TS)]
#[serde(deny_unknown_fields)]
#[ts(rename = "SshOptions", optional_fields)]
pub struct SshTarget {
    /// Whatever `ssh` takes as a destination.
    pub host: String,
    /// More arguments for `ssh`, such as `["-F", "config"]`.
    pub args: Option<Vec<String>>,
}

impl From<String> for SshTarget {
    fn from(host: String) -> Self {
        Self { host, args: None }
    }
}
