//! What `Workspace` takes and returns. These comments become `index.d.ts`.

use napi::Unknown;
use napi::bindgen_prelude::{Function, Object};
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;
use tack_core::{search, workspace};

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct WorkspaceOptions<'env> {
    /// The folder of the environment `local`, which is then the default.
    pub cwd: Option<String>,
    /// Further environments.
    #[napi(ts_type = "EnvironmentOptions[]")]
    pub environments: Option<Vec<Unknown<'env>>>,
    /// For every environment without one of its own. Default: `workspace-write`.
    #[napi(ts_type = "Sandbox")]
    pub sandbox: Option<Unknown<'env>>,
    /// Asks the user. Without it, whatever needs approval is refused.
    #[napi(ts_type = "Approve")]
    pub approve: Option<Function<'env>>,
    /// `on-request`, the default, asks for what the sandbox does not allow. `always` asks for everything, for a host with rules of its own.
    #[napi(ts_type = "'on-request' | 'never' | 'always'")]
    pub approval_policy: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct EnvironmentOptions<'env> {
    pub id: String,
    /// On a remote host, a relative path starts in the home folder.
    pub cwd: String,
    /// A destination as `ssh` takes it. Without one, the environment is on this machine.
    #[napi(ts_type = "string | SshOptions")]
    pub ssh: Option<Unknown<'env>>,
    /// Default: `bash`, or `sh` on a remote host that has none.
    pub shell: Option<String>,
    #[napi(ts_type = "Sandbox")]
    pub sandbox: Option<Unknown<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SshOptions {
    pub host: String,
    /// More arguments for `ssh`, such as `["-F", "config"]`.
    pub args: Option<Vec<String>>,
}

/// Relative roots start at each environment's folder.
#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SandboxRoots {
    /// Default: file calls read the environment's folder, and commands read anything.
    pub readable_roots: Option<Vec<String>>,
    /// These are readable too. Default: none.
    pub writable_roots: Option<Vec<String>>,
    /// Whether commands may use the network. Default: false.
    pub network: Option<bool>,
}

/// What every file call takes. An option that a call has no use for is ignored.
#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct FileOptions<'env> {
    /// Default: the first of this turn's environments.
    pub environment_id: Option<String>,
    /// Passed on to `approve`.
    pub call_id: Option<String>,
    /// Replaces the environment's sandbox for this call. Nobody is asked for more.
    #[napi(ts_type = "Sandbox")]
    pub sandbox: Option<Unknown<'env>>,
    /// Ends the wait. A write that has begun still completes.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
    /// `remove` and `copy`: a directory with all that is in it.
    pub recursive: Option<bool>,
    /// `remove`: a missing path is no error.
    pub force: Option<bool>,
    /// `glob` and `grep`: the folder or file to search. Default: the environment's folder.
    pub path: Option<String>,
    /// `glob` and `grep`: stop after this many. Default: 10,000.
    pub limit: Option<f64>,
    /// `grep`: only files that match this glob.
    pub include: Option<String>,
    /// `grep`.
    pub ignore_case: Option<bool>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct PermissionRequest<'env> {
    #[napi(ts_type = "Permissions")]
    pub permissions: Unknown<'env>,
    pub reason: Option<String>,
    pub environment_id: Option<String>,
    pub call_id: Option<String>,
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_from_js = false)]
pub struct GrantedPermissions {
    /// With absolute paths. Empty if the user said no.
    #[napi(ts_type = "Permissions")]
    pub permissions: serde_json::Value,
    #[napi(ts_type = "'turn' | 'session'")]
    pub scope: &'static str,
}

#[napi(object, object_from_js = false)]
pub struct DirectoryEntry {
    pub name: String,
    #[napi(ts_type = "FileKind")]
    pub kind: &'static str,
}

#[napi(object, object_from_js = false)]
pub struct FileMetadata {
    #[napi(ts_type = "FileKind")]
    pub kind: &'static str,
    pub size: f64,
    /// The permission bits.
    pub mode: u32,
    pub modified_ms: f64,
}

#[napi(object, object_from_js = false)]
pub struct GlobResult {
    /// Sorted, and relative to the environment's folder if they are inside it.
    pub paths: Vec<String>,
    /// There are more than the limit.
    pub truncated: bool,
}

#[napi(object, object_from_js = false)]
pub struct SearchResult {
    pub matches: Vec<SearchMatch>,
    /// There are more than the limit.
    pub truncated: bool,
}

#[napi(object, object_from_js = false)]
pub struct SearchMatch {
    /// Absent in an artifact.
    pub path: Option<String>,
    /// From 1.
    pub line: f64,
    /// Where the line starts, in bytes.
    pub offset: f64,
    /// The line, or 2,000 bytes of it around the match.
    pub text: String,
}

impl From<workspace::Entry> for DirectoryEntry {
    fn from(entry: workspace::Entry) -> Self {
        Self { name: entry.name.to_string_lossy().into(), kind: entry.kind.into() }
    }
}

impl From<workspace::Metadata> for FileMetadata {
    fn from(metadata: workspace::Metadata) -> Self {
        Self {
            kind: metadata.kind.into(),
            size: metadata.size as f64,
            mode: metadata.mode,
            modified_ms: metadata.modified_ms,
        }
    }
}

impl From<search::Found> for SearchResult {
    fn from(found: search::Found) -> Self {
        let convert = |found: search::Match| SearchMatch {
            path: found.path,
            line: found.line as f64,
            offset: found.offset as f64,
            text: found.text,
        };
        Self { matches: found.matches.into_iter().map(convert).collect(), truncated: found.truncated }
    }
}
