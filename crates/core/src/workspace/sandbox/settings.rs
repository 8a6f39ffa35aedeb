//! The option `sandbox`, and how it is put to a model.

use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

use super::hide;
use super::hosts::HostPattern;

/// The description of a tool lists this many allowed hosts.
const MAX_HOSTS_SHOWN: usize = 8;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Sandbox {
    FullAccess,
    Limited(SandboxSettings),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Base {
    ReadOnly,
    WorkspaceWrite,
    FullAccess,
}

/// A relative path starts at each environment's folder, and `~` is the home folder there.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, TS)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct SandboxSettings {
    /// The named policy that the other settings add to. Default: `workspace-write`. An object with roots or `network`
    /// but no base allows only what it lists.
    #[ts(inline)]
    pub base: Option<Base>,
    /// The hosts that commands reach with no question, such as `example.com`, `*.example.com`, `localhost:5432` or the
    /// path of a Unix socket.
    #[ts(optional, type = "string[]")]
    pub allowed_hosts: Option<Vec<HostPattern>>,
    /// These are readable too.
    pub writable_roots: Option<Vec<String>>,
    /// Without a `base`, commands read only the roots and the system's folders.
    pub readable_roots: Option<Vec<String>>,
    /// Globs of files and folders that cannot be read. One without a slash matches a name at any depth.
    pub hide: Option<Vec<String>>,
    /// The variables that commands get although they look like secrets. `*` is any text.
    pub pass_env: Option<Vec<String>>,
    /// Commands may use the whole network and every local service, with no question. Default: false.
    pub network: Option<bool>,
}

impl SandboxSettings {
    fn named(base: Base) -> Self {
        Self { base: Some(base), ..Self::default() }
    }

    pub(super) fn writes_the_workspace(&self) -> bool {
        let lists_its_rights = self.readable_roots.is_some() || self.writable_roots.is_some() || self.network.is_some();
        let is_empty = *self == Self::default();
        self.base.map_or(!lists_its_rights && !is_empty, |base| base == Base::WorkspaceWrite)
    }

    pub(super) fn reads_only_its_roots(&self) -> bool {
        self.base.is_none() && self.readable_roots.is_some()
    }
}

impl TryFrom<Value> for Sandbox {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let settings = match &value {
            Value::String(name) => SandboxSettings::named(Base::deserialize(&value).map_err(|_| {
                format!("sandbox must be read-only, workspace-write, full-access or an object, not {name:?}")
            })?),
            _ => serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?,
        };
        settings.hide.iter().flatten().try_for_each(|pattern| hide::check(pattern))?;
        match settings.base {
            Some(Base::FullAccess) if settings == SandboxSettings::named(Base::FullAccess) => Ok(Self::FullAccess),
            Some(Base::FullAccess) => Err("full-access confines nothing, so it takes no other setting".into()),
            _ => Ok(Self::Limited(settings)),
        }
    }
}

impl Sandbox {
    pub fn workspace_write() -> Self {
        Self::Limited(SandboxSettings::named(Base::WorkspaceWrite))
    }

    /// What a model is told about the sandbox of its commands, if there is one.
    pub fn describe(&self) -> Option<String> {
        let Self::Limited(settings) = self else { return None };
        let mut writable = Vec::from_iter(settings.writes_the_workspace().then_some("the workspace"));
        writable.extend(settings.writable_roots.iter().flatten().map(String::as_str));
        writable.push("/tmp");
        let hosts = settings.allowed_hosts.iter().flatten().take(MAX_HOSTS_SHOWN);
        let network = match Vec::from_iter(hosts.map(HostPattern::to_string)).join(", ") {
            _ if settings.network == Some(true) => "the network is open".into(),
            hosts if hosts.is_empty() => "the user is asked about each host as it connects".into(),
            hosts => format!("it reaches {hosts}, and the user is asked about other hosts as it connects"),
        };
        Some(format!(
            "It is sandboxed: it writes {}, runs local servers and sees no secrets, and {network}. A note explains any denial.",
            writable.join(" and ")
        ))
    }
}
