//! The JavaScript API for files, patches and approvals: `Workspace`.

use std::sync::Arc;

use futures_util::FutureExt;
use napi::bindgen_prelude::{Buffer, Either, Reference, Uint8Array};
use napi::{Env, Unknown, ValueType};
use napi_derive::napi;
use tack_core::callback::Callback;
use tack_core::error::Result;
use tack_core::search::{Found as SearchResult, SearchLimit};
use tack_core::workspace::{
    self, Access, DirectoryEntry, Edit, FileMetadata, Glob, Globbed as GlobResult, Granted as GrantedPermissions, Grep,
    Sandbox, WorkspaceSettings,
};

use crate::callback::Held;
use crate::host_env;
use crate::options::Options;
use crate::output::Output;
use crate::promise::{Promise, abortable, now, promise};
use crate::values::{cast, is, read};

/// The options that every file method accepts. A method ignores those that it has no use for.
const FILE_OPTIONS: [&str; 6] = ["recursive", "force", "path", "limit", "include", "ignoreCase"];

type Core = Arc<workspace::Workspace>;

/// The environments that commands and edits land in, and what the user has allowed there.
/// A refused call rejects with `permission_denied`.
#[napi]
pub struct Workspace {
    core: Core,
    held: Held,
}

#[napi]
impl Workspace {
    #[napi(constructor, catch_unwind, ts_args_type = "options: WorkspaceOptions")]
    pub fn new(env: &Env, options: Option<Unknown>) -> napi::Result<Self, &'static str> {
        now(env, |bridge| {
            let mut options = Options::of(env, options)?;
            let (approve, held) = Held::during(bridge, || options.callback("approve"))?;
            Ok(Self { core: Arc::new(workspace::Workspace::new(options.read_last()?, approve)?), held })
        })
    }

    /// Forgets what was approved for the last turn, and selects this turn's environments (default: all), the default first.
    #[napi(catch_unwind, ts_args_type = "environmentIds?: string[]")]
    pub fn start_turn(&self, env: &Env, ids: Unknown) -> napi::Result<(), &'static str> {
        now(env, |_| self.core.start_turn(read::<Option<Vec<String>>>(env, "environmentIds", ids)?.as_deref()))
    }

    /// Tells a model each environment's id, folder and shell.
    #[napi(catch_unwind, ts_args_type = "options?: FileOptions")]
    pub fn environment_context(&self, env: &Env, options: Option<Unknown>) -> napi::Result<Promise<String>> {
        self.run(env, options, |core, access, _| Ok(async move { core.context(&access.host_env).await }))
    }

    /// At most 512 MiB.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions")]
    pub fn read_file(&self, env: &Env, path: Unknown, options: Option<Unknown>) -> napi::Result<Promise<Buffer>> {
        self.on_path(env, path, options, async |core, path, access| Ok(core.read_file(&path, &access).await?.into()))
    }

    /// Makes missing parents, and replaces an existing file, keeping its mode, attributes and hard links.
    #[napi(catch_unwind, ts_args_type = "path: string, data: string | Uint8Array, options?: FileOptions")]
    pub fn write_file(
        &self,
        env: &Env,
        path: Unknown,
        data: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Promise<()>> {
        self.run(env, options, |core, access, _| {
            let path: String = read(env, "path", path)?;
            let bytes = match cast::<Either<String, Uint8Array>>("data", data)? {
                Either::A(text) => text.into_bytes(),
                Either::B(bytes) => bytes.to_vec(),
            };
            Ok(async move { core.write_file(&path, bytes, &access).await })
        })
    }

    /// Makes missing parents. A folder that exists is fine.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions")]
    pub fn create_directory(&self, env: &Env, path: Unknown, options: Option<Unknown>) -> napi::Result<Promise<()>> {
        self.on_path(env, path, options, async |core, path, access| core.create_directory(&path, &access).await)
    }

    /// Sorted by name.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions")]
    pub fn read_directory(
        &self,
        env: &Env,
        path: Unknown,
        options: Option<Unknown>,
    ) -> napi::Result<Promise<Vec<DirectoryEntry>>> {
        self.on_path(env, path, options, async |core, path, access| core.read_directory(&path, &access).await)
    }

    /// Of a link itself, not of its target.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions")]
    pub fn metadata(&self, env: &Env, path: Unknown, options: Option<Unknown>) -> napi::Result<Promise<FileMetadata>> {
        self.on_path(env, path, options, async |core, path, access| core.metadata(&path, &access).await)
    }

    /// The absolute path, with no links.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions")]
    pub fn canonicalize(&self, env: &Env, path: Unknown, options: Option<Unknown>) -> napi::Result<Promise<String>> {
        self.on_path(env, path, options, async |core, path, access| {
            Ok(core.canonicalize(&path, &access).await?.display().to_string())
        })
    }

    /// A link is removed, never its target.
    #[napi(catch_unwind, ts_args_type = "path: string, options?: FileOptions")]
    pub fn remove(&self, env: &Env, path: Unknown, options: Option<Unknown>) -> napi::Result<Promise<()>> {
        self.run(env, options, |core, access, options| {
            let path: String = read(env, "path", path)?;
            let tree = options.read()?;
            Ok(async move { core.remove(&path, tree, &access).await })
        })
    }

    /// A link is copied as a link. Files at the destination are replaced.
    #[napi(catch_unwind, ts_args_type = "from: string, to: string, options?: FileOptions")]
    pub fn copy(&self, env: &Env, from: Unknown, to: Unknown, options: Option<Unknown>) -> napi::Result<Promise<()>> {
        self.run(env, options, |core, access, options| {
            let from: String = read(env, "from", from)?;
            let to: String = read(env, "to", to)?;
            let tree = options.read()?;
            Ok(async move { core.copy(&from, &to, tree, &access).await })
        })
    }

    /// Finds files, skipping `.git` and what `.gitignore` names. A pattern without a slash matches a name at any depth.
    #[napi(catch_unwind, ts_args_type = "pattern: string, options?: FileOptions")]
    pub fn glob<'env>(
        &self,
        env: &Env,
        pattern: Unknown<'env>,
        options: Option<Unknown<'env>>,
    ) -> napi::Result<Promise<GlobResult>> {
        self.run(env, options, |core, access, options| {
            options.replace("pattern", pattern);
            let glob: Glob = options.read()?;
            let limit = SearchLimit::for_files(glob.limit);
            Ok(async move { core.glob(glob, limit, &access).await })
        })
    }

    /// Searches text files with a regular expression in ripgrep's syntax, skipping what `glob` skips.
    #[napi(catch_unwind, ts_args_type = "pattern: string, options?: FileOptions")]
    pub fn grep<'env>(
        &self,
        env: &Env,
        pattern: Unknown<'env>,
        options: Option<Unknown<'env>>,
    ) -> napi::Result<Promise<SearchResult>> {
        self.run(env, options, |core, access, options| {
            options.replace("pattern", pattern);
            let grep: Grep = options.read()?;
            let limit = SearchLimit::for_files(grep.limit);
            Ok(async move { core.grep(grep, limit, &access).await })
        })
    }

    /// Applies all of a patch or none of it, and lists the files as `A`, `M` and `D` lines.
    /// Rejects with `invalid_patch` or `patch_failed`.
    #[napi(catch_unwind, ts_args_type = "patch: string, options?: FileOptions")]
    pub fn apply_patch(&self, env: &Env, patch: Unknown, options: Option<Unknown>) -> napi::Result<Promise<String>> {
        self.run(env, options, |core, access, _| {
            let patch = read(env, "patch", patch)?;
            Ok(async move { core.edit(Edit::Patch(patch), None, &access).await })
        })
    }

    /// Asks the user for more than the sandbox allows, in one environment, for the turn or the session.
    #[napi(catch_unwind, ts_args_type = "request: PermissionRequest & Pick<FileOptions, 'callId' | 'signal'>")]
    pub fn request_permissions(
        &self,
        env: &Env,
        request: Option<Unknown>,
    ) -> napi::Result<Promise<GrantedPermissions>> {
        promise(env, |call| {
            let mut options = Options::of(env, request)?;
            let signal = call.signal(&mut options, "signal")?;
            let access = Access { call_id: options.get("callId")?, host_env: host_env::all(env)?, ..Access::default() };
            let request = options.read_last()?;
            let core = self.core.clone();
            Ok(abortable(signal, async move { core.request_permissions(request, &access).await }))
        })
    }

    /// Drops the SSH connections, which ends their commands.
    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> napi::Result<Promise<()>> {
        let core = self.core.clone();
        promise(env, |_| Ok(self.held.release_after(async move { core.close().await }).map(Ok)))
    }
}

impl Workspace {
    fn run<'env, T: Output, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        env: &Env,
        options: Option<Unknown<'env>>,
        start: impl FnOnce(Core, Access, &mut Options<'env>) -> Result<F>,
    ) -> napi::Result<Promise<T>> {
        promise(env, |call| {
            let mut options = Options::of(env, options)?;
            let access = Access { host_env: host_env::all(env)?, ..options.read()? };
            let signal = call.signal(&mut options, "signal")?;
            let work = start(self.core.clone(), access, &mut options)?;
            options.allow(&FILE_OPTIONS);
            options.finish().map(|()| abortable(signal, work))
        })
    }

    fn on_path<T: Output, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        env: &Env,
        path: Unknown,
        options: Option<Unknown>,
        start: impl FnOnce(Core, String, Access) -> F,
    ) -> napi::Result<Promise<T>> {
        self.run(env, options, |core, access, _| Ok(start(core, read(env, "path", path)?, access)))
    }
}

/// Reads the option `workspace`: either a `Workspace`, or a folder, for which one is made with `sandbox` and `approve`.
pub fn workspace_or_folder(
    value: Unknown,
    sandbox: Option<Sandbox>,
    approve: Option<Arc<dyn Callback>>,
) -> Result<Core> {
    if !is(value, ValueType::String) {
        return Ok(cast::<Reference<Workspace>>("workspace", value)?.core.clone());
    }
    let settings = WorkspaceSettings { cwd: Some(cast("workspace", value)?), sandbox, ..WorkspaceSettings::default() };
    workspace::Workspace::new(settings, approve).map(Arc::new)
}
