//! `request_permissions`: a model asks for more than its sandbox, ahead of needing it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::approval::{Approval, Request, Scope};
use super::sandbox::{Grants, HostPattern, Rights, resolve_root};
use super::{Access, Operation, Workspace};
use crate::error::{Code, Result};

const MAX_PATHS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Permissions {
    #[serde(alias = "file_system")]
    pub file_system: FilePermissions,
    pub network: NetworkPermissions,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, TS)]
#[serde(default, deny_unknown_fields)]
pub struct FilePermissions {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, TS)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkPermissions {
    /// Such as example.com or localhost:5432
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    #[ts(type = "string[]")]
    pub hosts: Vec<HostPattern>,
    /// Every host. Rarely needed.
    pub enabled: bool,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "PermissionRequest", rename_all = "camelCase", optional_fields)]
pub struct RequestPermissions {
    pub permissions: Permissions,
    pub reason: Option<String>,
    pub environment_id: Option<String>,
}

#[derive(Serialize, JsonSchema, TS)]
#[ts(rename = "GrantedPermissions")]
pub struct Granted {
    /// With absolute paths. Empty if the user said no.
    pub permissions: Permissions,
    #[ts(type = "'turn' | 'session'")]
    #[schemars(with = "String")]
    pub scope: Scope,
}

impl Workspace {
    pub async fn request_permissions(&self, request: RequestPermissions, access: &Access) -> Result<Granted> {
        let RequestPermissions { permissions: mut wanted, reason, environment_id } = request;
        let FilePermissions { read, write } = &wanted.file_system;
        if read.is_empty() && write.is_empty() && wanted.network.hosts.is_empty() && !wanted.network.enabled {
            return Err(
                Code::InvalidArguments.error("The request is empty. Name paths to read or write, or the network.")
            );
        }
        if read.len() + write.len() + wanted.network.hosts.len() > MAX_PATHS {
            return Err(
                Code::InvalidArguments.error("The request names over 256 paths. Name the folders that they are in.")
            );
        }
        self.check_not_read_only()?;
        let index = self.select(environment_id.as_deref())?;
        let fs = self.environments[index].connect(&access.host_env).await?;
        let cwd = fs.cwd().to_owned();
        let host_env = access.host_env.clone();
        wanted = self
            .budget
            .blocking(move || {
                for path in wanted.file_system.read.iter_mut().chain(&mut wanted.file_system.write) {
                    *path = resolve_root(&*fs, path, &host_env)?;
                }
                for host in &mut wanted.network.hosts {
                    *host = host.clone().with_resolved_socket(|path| resolve_root(&*fs, path, &host_env).ok());
                }
                std::io::Result::Ok(wanted)
            })
            .await??;

        let request = Request {
            kind: Operation::Permissions,
            environment_id: &self.environments[index].spec.id,
            call_id: access.call_id.as_deref(),
            beyond_sandbox: true,
            reason: reason.as_deref(),
            root: cwd.display().to_string(),
            cwd: cwd.display().to_string(),
            permissions: Some(wanted.clone()),
            ..Request::default()
        };
        // An answer for a turn that has ended meanwhile has the scope `Once`, and grants nothing.
        let approval = self.ask(request, "Nothing was granted").await?.filter(|approval| approval.scope != Scope::Once);
        let Some(Approval { scope, permissions: offered, .. }) = approval else {
            return Ok(Granted { permissions: Permissions::default(), scope: Scope::Turn });
        };
        let permissions = offered.map(|offered| offered.within(&wanted, &cwd)).unwrap_or(wanted);
        let Permissions { file_system: FilePermissions { read, write }, network } = permissions.clone();
        let rights = Rights { readable: read, writable: write, hosts: network.hosts, network: network.enabled };
        self.remember(index, scope, Grants { permissions: rights, ..Grants::default() });
        Ok(Granted { permissions, scope })
    }
}

impl Permissions {
    /// The user may grant a part of what was asked, but no more.
    fn within(self, asked: &Self, cwd: &Path) -> Self {
        let narrow = |offered: Vec<PathBuf>, asked: &[PathBuf]| {
            let is_inside = |path: &PathBuf| {
                !path.iter().any(|name| name == "..") && asked.iter().any(|root| path.starts_with(root))
            };
            offered.into_iter().map(|path| cwd.join(path).components().collect()).filter(is_inside).collect()
        };
        let FilePermissions { read, write } = self.file_system;
        let file_system = FilePermissions {
            read: narrow(read, &asked.file_system.read),
            write: narrow(write, &asked.file_system.write),
        };
        let mut hosts = self.network.hosts;
        hosts.retain(|host| asked.network.enabled || asked.network.hosts.contains(host));
        Self {
            file_system,
            network: NetworkPermissions { hosts, enabled: self.network.enabled && asked.network.enabled },
        }
    }
}
