//! Where commands and edits land, and what the user has allowed there.
//!
//! An environment is local or reached over SSH, behind one interface. Paths, patches, searches and approvals are
//! written once, above it. Every path is resolved to one without links before it is checked, and then used as it is.

mod approval;
mod commands;
mod environment;
mod files;
mod git_excludes;
mod hidden;
mod local;
mod named;
mod options;
pub mod patch;
mod permissions;
mod resolve;
mod sandbox;
mod scope;
mod search;
mod spelling;
mod ssh;
mod walk;
mod wording;

use std::sync::Arc;

use approval::Approver;
pub use approval::{Operation, Request};
use environment::Environment;
pub use files::{DirectoryEntry, FileMetadata, TreeOptions, write_local_file};
pub use options::{EnvironmentSpec, SshTarget, WorkspaceSettings};
use parking_lot::Mutex;
pub use patch::Edit;
pub use permissions::{FilePermissions, Granted, NetworkPermissions, Permissions, RequestPermissions};
use sandbox::{Confiner, Grants};
pub use sandbox::{Sandbox, SandboxSettings};
pub use scope::Approved;
pub use search::{Glob, Globbed, Grep};

use crate::budget::Budget;
use crate::callback::Callback;
use crate::error::{Code, Result};
use crate::events::Events;

pub struct Workspace {
    environments: Vec<Arc<Environment>>,
    approver: Approver,
    /// Whatever the sandbox or the user would allow, nothing is written.
    read_only: bool,
    turn: Mutex<Turn>,
    /// One for each environment.
    session_grants: Mutex<Vec<Grants>>,
    confiner: Arc<Confiner>,
    budget: Arc<Budget>,
    events: Events,
    /// Held while files change, so that this conversation's writes go one at a time.
    editing: Arc<tokio::sync::Mutex<()>>,
}

struct Turn {
    number: u64,
    /// Indexes of environments, the default first.
    selected: Vec<usize>,
    grants: Vec<Grants>,
}

/// What every call has in common.
#[derive(Clone, Default, serde::Deserialize, ts_rs::TS)]
#[ts(rename = "FileAccess", rename_all = "camelCase", optional_fields)]
pub struct Access {
    /// Default: the first of this turn's environments.
    pub environment_id: Option<String>,
    /// Passed on to `approve`.
    pub call_id: Option<String>,
    /// Replaces the environment's sandbox and its grants for this call. Nobody is asked for more.
    #[ts(optional, type = "Sandbox")]
    pub sandbox: Option<Sandbox>,
    /// For `ssh`, in the form of [`crate::exec::Invocation::host_env`].
    #[serde(skip)]
    pub host_env: Arc<[u8]>,
}

impl Workspace {
    pub fn new(settings: WorkspaceSettings, approve: Option<Arc<dyn Callback>>) -> Result<Self> {
        let local = |cwd| EnvironmentSpec { id: "local".into(), cwd, ssh: None, shell: None, sandbox: None };
        let specs: Vec<_> =
            settings.cwd.map(local).into_iter().chain(settings.environments.unwrap_or_default()).collect();
        for (index, spec) in specs.iter().enumerate() {
            if spec.id.trim().is_empty() || specs[..index].iter().any(|other| other.id == spec.id) {
                return Err(Code::InvalidArguments
                    .error(format!("Each environment needs an id of its own, and {:?} is none.", spec.id)));
            }
        }
        if specs.is_empty() {
            return Err(Code::InvalidArguments.error("A workspace needs a cwd or some environments."));
        }
        let sandbox = settings.sandbox.unwrap_or_else(Sandbox::workspace_write);
        let environments = specs.into_iter().map(|spec| Environment::new(spec, &sandbox)).collect::<Result<_>>()?;
        let approver =
            Approver { callback: approve, policy: settings.approval_policy.unwrap_or_default(), owner: None };
        Ok(Self::over(environments, approver))
    }

    /// The same environments and connections for another conversation, which starts with nothing approved.
    pub fn for_owner(&self, owner: &str, read_only: bool, budget: Arc<Budget>, events: Events) -> Self {
        let approver = Approver { owner: Some(owner.into()), ..self.approver.clone() };
        let forked = Self { read_only, budget, events, ..Self::over(self.environments.clone(), approver) };
        forked.turn.lock().selected = self.turn.lock().selected.clone();
        forked
    }

    fn over(environments: Vec<Arc<Environment>>, approver: Approver) -> Self {
        let grants = vec![Grants::default(); environments.len()];
        let turn = Mutex::new(Turn { number: 0, selected: (0..environments.len()).collect(), grants: grants.clone() });
        Self {
            environments,
            approver,
            read_only: false,
            turn,
            session_grants: Mutex::new(grants),
            confiner: Arc::default(),
            budget: Budget::standalone(),
            events: Events::default(),
            editing: Arc::default(),
        }
    }

    /// This turn's environments, the default first.
    pub fn environments(&self) -> Vec<&EnvironmentSpec> {
        self.turn.lock().selected.iter().map(|index| &self.environments[*index].spec).collect()
    }

    /// What a model is told about the sandbox of the default environment's commands, if they have one.
    pub fn describe_sandbox(&self) -> Option<String> {
        let environment = &self.environments[self.turn.lock().selected[0]];
        environment.sandbox.describe().filter(|_| environment.spec.ssh.is_none() && sys::confine::IS_POSSIBLE)
    }

    /// Forgets what was approved for the last turn, and selects the environments of the next (by default, all).
    pub fn start_turn(&self, ids: Option<&[String]>) -> Result<()> {
        let all: Vec<_> = (0..self.environments.len()).collect();
        let selected = match ids {
            Some([]) => return Err(Code::InvalidArguments.error("A turn needs at least one environment.")),
            Some(ids) => ids.iter().map(|id| self.find(&all, id)).collect::<Result<_>>()?,
            None => all,
        };
        self.forget_turn();
        self.turn.lock().selected = selected;
        Ok(())
    }

    /// Starts a turn in the same environments.
    pub fn forget_turn(&self) {
        let mut turn = self.turn.lock();
        turn.number += 1;
        turn.grants.fill(Grants::default());
    }

    /// Tells a model where it can work.
    pub async fn context(&self, host_env: &Arc<[u8]>) -> Result<String> {
        let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        let mut text = String::from("<environment_context>\n");
        let selected = self.turn.lock().selected.clone();
        for environment in selected.into_iter().map(|index| &self.environments[index]) {
            let fs = environment.connect(host_env).await?;
            let shell = environment.shell(&*fs).rsplit('/').next().map(|name| name.replace("pwsh", "powershell"));
            let [id, cwd, shell] =
                [&environment.spec.id, &*fs.cwd().to_string_lossy(), &shell.unwrap_or_default()].map(escape);
            text += &format!(
                "  <environment id=\"{id}\">\n    <cwd>{cwd}</cwd>\n    <shell>{shell}</shell>\n  </environment>\n"
            );
        }
        Ok(text + "</environment_context>")
    }

    /// Drops the connections, which ends their commands, and refuses all further work.
    pub async fn close(&self) {
        for environment in &self.environments {
            environment.close().await;
        }
        self.clear_scratch().await;
    }

    /// Dropping the workspace would do this too, but on a thread that must not block.
    pub async fn clear_scratch(&self) {
        let confiner = self.confiner.clone();
        confiner.drop_views().await;
        let _ = crate::blocking::spawn_blocking(move || confiner.clear()).await;
    }

    fn check_not_read_only(&self) -> Result<()> {
        let refusal = "You are a read-only agent. Say in your answer what should be changed.";
        if self.read_only { Err(Code::PermissionDenied.error(refusal)) } else { Ok(()) }
    }

    fn select(&self, id: Option<&str>) -> Result<usize> {
        let selected = &self.turn.lock().selected;
        id.map_or(Ok(selected[0]), |id| self.find(selected, id))
    }

    fn find(&self, among: &[usize], id: &str) -> Result<usize> {
        among.iter().copied().find(|index| self.environments[*index].spec.id == id).ok_or_else(|| {
            let known: Vec<_> = among.iter().map(|index| self.environments[*index].spec.id.as_str()).collect();
            Code::UnknownEnvironment
                .error(format!("There is no environment {id:?}. The environments are: {}.", known.join(", ")))
        })
    }

    /// All that has been approved in an environment.
    fn grants(&self, environment: usize) -> Grants {
        let mut grants = self.session_grants.lock()[environment].clone();
        grants.extend(self.turn.lock().grants[environment].clone());
        grants
    }
}
