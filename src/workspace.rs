//! `Workspace`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Buffer, Either, Object, Reference, ToNapiValue, Uint8Array};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use tack_core::error::Result;
use tack_core::search::SearchLimit;
use tack_core::workspace::{self, Access, Approver, EnvironmentSpec, Grep, Sandbox, SshTarget};

use crate::callback::{Held, register};
use crate::options::{self, amount, argument, invalid};
use crate::promise::{OrInternal, abortable, now, promise};
use crate::workspace_types::*;

const DEFAULT_LIMIT: usize = 10_000;

type Core = Arc<workspace::Workspace>;

/// The environments that commands and edits land in, and what the user has allowed there.
/// A refused call rejects with `permission_denied`.
#[napi]
pub struct Workspace {
    pub(super) core: Core,
    held: Held,
}

#[napi]
impl Workspace {
    #[napi(constructor, catch_unwind, ts_args_type = "options: WorkspaceOptions")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let options: WorkspaceOptions = options::read(env, options)?;
            let default = options.sandbox.map_or(Ok(Sandbox::workspace_write()), |value| sandbox(env, value))?;
            let mut specs = Vec::from_iter(options.cwd.map(|cwd| local(cwd, default.clone())));
            for value in options.environments.unwrap_or_default() {
                specs.push(environment(env, value, &default)?);
            }
            let (callback, held) =
                Held::during(bridge, || options.approve.map(|approve| register(env, "approve", approve)).transpose())?;
            let approver = Approver {
                callback,
                policy: options
                    .approval_policy
                    .map(|name| options::choice("approvalPolicy", &name))
                    .transpose()?
                    .unwrap_or_default(),
                owner: None,
            };
            Ok(Self { core: Arc::new(workspace::Workspace::new(specs, approver)?), held })
        })
    }

    /// Forgets what was approved for the last turn, and selects this turn's environments (default: all), the default first.
    #[napi(catch_unwind, ts_args_type = "environmentIds?: string[]")]
    pub fn start_turn(&self, env: &Env, ids: Option<Unknown>) -> napi::Result<(), &'static str> {
        now(env, |_| {
            self.core.start_turn(ids.map(|ids| argument::<Vec<String>>("environmentIds", ids)).transpose()?.as_deref())
        })
    }

    /// Tells a model each environment's id, folder and shell.
    #[napi(catch_unwind, ts_args_type = "options?: FileOptions", ts_return_type = "Promise<string>")]
    pub fn environment_context<'env>(&self, env: &'env Env, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.run(env, options, |core, access, _| Ok(async move { core.context(&access.host_env).await }))
    }

    /// At most 512 MiB.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions", ts_return_type = "Promise<Buffer>")]
    pub fn read_file<'env>(
        &self,
        env: &'env Env,
        path: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_text(env, ("path", path), options, |core, path, access| async move {
            core.read_file(&path, &access).await.map(Buffer::from)
        })
    }

    /// Makes missing parents, and replaces an existing file, keeping its mode, attributes and hard links.
    #[napi(
        catch_unwind,
        ts_args_type = "path: string, data: string | Uint8Array, options?: FileOptions",
        ts_return_type = "Promise<void>"
    )]
    pub fn write_file<'env>(
        &self,
        env: &'env Env,
        path: Unknown,
        data: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.run(env, options, |core, access, _| {
            let path: String = argument("path", path)?;
            let bytes = match argument::<Either<String, Uint8Array>>("data", data)? {
                Either::A(text) => text.into_bytes(),
                Either::B(bytes) => bytes.to_vec(),
            };
            Ok(async move { core.write_file(&path, bytes, &access).await })
        })
    }

    /// Makes missing parents. A folder that exists is fine.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions", ts_return_type = "Promise<void>")]
    pub fn create_directory<'env>(
        &self,
        env: &'env Env,
        path: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_text(env, ("path", path), options, |core, path, access| async move {
            core.create_directory(&path, &access).await
        })
    }

    /// Sorted by name.
    #[napi(
        catch_unwind,
        ts_args_type = "path: string, options?: FileOptions",
        ts_return_type = "Promise<DirectoryEntry[]>"
    )]
    pub fn read_directory<'env>(
        &self,
        env: &'env Env,
        path: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_text(env, ("path", path), options, |core, path, access| async move {
            Ok(core.read_directory(&path, &access).await?.into_iter().map(DirectoryEntry::from).collect::<Vec<_>>())
        })
    }

    /// Of a link itself, not of its target.
    #[napi(
        catch_unwind,
        ts_args_type = "path: string, options?: FileOptions",
        ts_return_type = "Promise<FileMetadata>"
    )]
    pub fn metadata<'env>(
        &self,
        env: &'env Env,
        path: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_text(env, ("path", path), options, |core, path, access| async move {
            core.metadata(&path, &access).await.map(FileMetadata::from)
        })
    }

    /// The absolute path, with no links.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions", ts_return_type = "Promise<string>")]
    pub fn canonicalize<'env>(
        &self,
        env: &'env Env,
        path: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_text(env, ("path", path), options, |core, path, access| async move {
            Ok(core.canonicalize(&path, &access).await?.display().to_string())
        })
    }

    /// A link is removed, never its target.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions", ts_return_type = "Promise<void>")]
    pub fn remove<'env>(&self, env: &'env Env, path: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.run(env, options, |core, access, options| {
            let path = argument::<String>("path", path)?;
            let recursive = options.recursive == Some(true);
            let force = options.force == Some(true);
            Ok(async move { core.remove(&path, recursive, force, &access).await })
        })
    }

    /// A link is copied as a link. Files at the destination are replaced.
    #[napi(
        catch_unwind,
        ts_args_type = "from: string, to: string, options?: FileOptions",
        ts_return_type = "Promise<void>"
    )]
    pub fn copy<'env>(
        &self,
        env: &'env Env,
        from: Unknown,
        to: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.run(env, options, |core, access, options| {
            let from = argument::<String>("from", from)?;
            let to = argument::<String>("to", to)?;
            let recursive = options.recursive == Some(true);
            Ok(async move { core.copy(&from, &to, recursive, &access).await })
        })
    }

    /// Finds files, skipping `.git` and what `.gitignore` names. A pattern without a slash matches a name at any depth.
    #[napi(
        catch_unwind,
        ts_args_type = "pattern: string, options?: FileOptions",
        ts_return_type = "Promise<GlobResult>"
    )]
    pub fn glob<'env>(&self, env: &'env Env, pattern: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.run(env, options, |core, access, options| {
            let pattern = argument::<String>("pattern", pattern)?;
            let limit = limit(options.limit)?;
            let path = options.path;
            Ok(async move {
                let workspace::Globbed { paths, truncated } =
                    core.glob(&pattern, path.as_deref(), limit, &access).await?;
                Ok(GlobResult { paths, truncated })
            })
        })
    }

    /// Searches text files with a regular expression in ripgrep's syntax, skipping what `glob` skips.
    #[napi(
        catch_unwind,
        ts_args_type = "pattern: string, options?: FileOptions",
        ts_return_type = "Promise<SearchResult>"
    )]
    pub fn grep<'env>(&self, env: &'env Env, pattern: Unknown, options: Option<Unknown>) -> napi::Result<Object<'env>> {
        self.run(env, options, |core, access, FileOptions { path, include, ignore_case, limit: max, .. }| {
            let grep = Grep {
                pattern: argument("pattern", pattern)?,
                path,
                include,
                ignore_case: ignore_case == Some(true),
                limit: limit(max)?,
            };
            Ok(async move { core.grep(grep, &access).await.map(SearchResult::from) })
        })
    }

    /// Applies all of a patch or none of it, and lists the files as `A`, `M` and `D` lines.
    /// Rejects with `invalid_patch` or `patch_failed`.
    #[napi(catch_unwind, ts_args_type = "patch: string, options?: FileOptions", ts_return_type = "Promise<string>")]
    pub fn apply_patch<'env>(
        &self,
        env: &'env Env,
        patch: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Object<'env>> {
        self.on_text(env, ("patch", patch), options, |core, patch, access| async move {
            core.apply_patch(patch, None, &access).await
        })
    }

    /// Asks the user for more than the sandbox allows, in one environment, for the turn or the session.
    #[napi(catch_unwind, ts_args_type = "request: PermissionRequest", ts_return_type = "Promise<GrantedPermissions>")]
    pub fn request_permissions<'env>(&self, env: &'env Env, request: Option<Unknown>) -> napi::Result<Object<'env>> {
        promise(env, |call| {
            let PermissionRequest { permissions, reason, environment_id, call_id, signal } =
                options::read(env, request)?;
            let core = self.core.clone();
            let permissions = options::data(env, "permissions", permissions)?;
            let access = Access { environment_id, call_id, sandbox: None, host_env: options::host_env(env)? };
            Ok(abortable(call.token("signal", signal)?, async move {
                let workspace::Granted { permissions, scope } =
                    core.request_permissions(permissions, reason.as_deref(), &access).await?;
                Ok(GrantedPermissions { permissions: serde_json::to_value(permissions).unwrap_or_default(), scope })
            }))
        })
    }

    /// Drops the SSH connections, which ends their commands.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let core = self.core.clone();
        promise(env, |_| Ok(self.held.release_after(async move { core.close().await }).map(Ok)))
    }
}

impl Workspace {
    fn run<'env, T, F>(
        &self,
        env: &'env Env,
        options: Option<Unknown>,
        start: impl FnOnce(Core, Access, FileOptions) -> Result<F>,
    ) -> napi::Result<Object<'env>>
    where
        T: ToNapiValue + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        promise(env, |call| {
            let mut options: FileOptions = options::read(env, options)?;
            let access = Access {
                environment_id: options.environment_id.take(),
                call_id: options.call_id.take(),
                sandbox: options.sandbox.map(|value| sandbox(env, value)).transpose()?,
                host_env: options::host_env(env)?,
            };
            Ok(abortable(call.token("signal", options.signal)?, start(self.core.clone(), access, options)?))
        })
    }

    fn on_text<'env, T, F>(
        &self,
        env: &'env Env,
        (name, text): (&str, Unknown),
        options: Option<Unknown>,
        start: impl FnOnce(Core, String, Access) -> F,
    ) -> napi::Result<Object<'env>>
    where
        T: ToNapiValue + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.run(env, options, |core, access, _| Ok(start(core, argument(name, text)?, access)))
    }
}

/// A `Workspace`, or a folder with the sandbox and the approver that the caller gives to one.
pub(super) fn workspace_or_folder(value: Unknown, sandbox: Sandbox, approver: Approver) -> Result<Core> {
    if value.get_type().or_internal()? != ValueType::String {
        return Ok(argument::<Reference<Workspace>>("workspace", value)?.core.clone());
    }
    Ok(Arc::new(workspace::Workspace::new(vec![local(argument("workspace", value)?, sandbox)], approver)?))
}

fn local(cwd: String, sandbox: Sandbox) -> EnvironmentSpec {
    EnvironmentSpec { id: "local".into(), cwd, ssh: None, shell: None, sandbox }
}

fn limit(limit: Option<f64>) -> Result<SearchLimit> {
    Ok(SearchLimit::of_results(amount("limit", limit)?.map_or(DEFAULT_LIMIT, |limit| limit as usize)))
}

fn environment(env: &Env, value: Unknown, default: &Sandbox) -> Result<EnvironmentSpec> {
    let EnvironmentOptions { id, cwd, ssh, shell, sandbox: own } = options::read(env, Some(value))?;
    let target = |value: Unknown| -> Result<SshTarget> {
        if value.get_type().or_internal()? == ValueType::String {
            return Ok(SshTarget { host: argument("ssh", value)?, arguments: Vec::new() });
        }
        options::read(env, Some(value))
            .map(|SshOptions { host, args }| SshTarget { host, arguments: args.unwrap_or_default() })
    };
    let sandbox = own.map_or_else(|| Ok(default.clone()), |value| sandbox(env, value))?;
    Ok(EnvironmentSpec { id, cwd, ssh: ssh.map(target).transpose()?, shell, sandbox })
}

pub(super) fn sandbox(env: &Env, value: Unknown) -> Result<Sandbox> {
    if value.get_type().or_internal()? != ValueType::String {
        let SandboxRoots { readable_roots, writable_roots, network } = options::read(env, Some(value))?;
        return Ok(Sandbox::Limited {
            readable: readable_roots,
            writable: writable_roots.unwrap_or_default(),
            network: network == Some(true),
        });
    }
    match argument::<String>("sandbox", value)?.as_str() {
        "read-only" => Ok(Sandbox::read_only()),
        "workspace-write" => Ok(Sandbox::workspace_write()),
        "full-access" => Ok(Sandbox::FullAccess),
        other => Err(invalid(format!(
            "sandbox must be read-only, workspace-write, full-access or an object of roots, not {other:?}"
        ))),
    }
}
