//! What `ExecSessions` takes. These comments become `index.d.ts`; its results are declared in `header.d.ts`.

use napi::Unknown;
use napi::bindgen_prelude::Object;
use napi_derive::napi;
use struct_field_names_as_array::FieldNamesAsSlice;

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ExecSessionsOptions<'env> {
    /// With a path, commands start inside that folder and are not confined.
    #[napi(ts_type = "string | Workspace")]
    pub workspace: Unknown<'env>,
    /// Where artifacts go. Default: `agent-tack` in `$XDG_STATE_HOME` or `~/.local/state`.
    pub state_dir: Option<String>,
    /// Names the folder of this owner's artifacts, so that they can be read after a restart. Default: a random id.
    pub owner: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ExecSettings<'env> {
    /// Default: the environment's shell.
    pub bash_shell: Option<String>,
    /// Extra variables for every command.
    #[napi(ts_type = "Record<string, string>")]
    pub bash_env: Option<Unknown<'env>>,
    /// Run the shell as a login shell.
    pub login: Option<bool>,
    /// Let a command start outside the workspace.
    pub allow_outside_workspace_paths: Option<bool>,
    /// Wait 2 s for a process that keeps a command's output open, and then report an error.
    pub strict_capture: Option<bool>,
    /// Replaces the guard against dangerous commands. It returns a reason to refuse one, and `danger` is the default
    /// guard's reason. `false` turns it off.
    #[napi(
        ts_type = "false | ((command: ParsedCommand & { line: string; danger: string | null }) => MaybePromise<string | undefined>)"
    )]
    pub guard: Option<Unknown<'env>>,
    /// How many polled commands may run at once, and how many background ones. Default: 64.
    pub max_handles: Option<f64>,
    /// How long an unread final result is kept. Default: 300,000.
    pub result_ttl_ms: Option<f64>,
    /// For one command. Default: 256 MiB.
    pub max_artifact_bytes: Option<f64>,
    /// For all that share `stateDir`. Default: 2 GiB.
    pub max_total_artifact_bytes: Option<f64>,
}

/// What every way of starting a command takes.
#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct StartOptions<'env> {
    /// Default: the workspace's first.
    pub environment_id: Option<String>,
    /// Names the command's artifact, and is passed on to `approve`.
    pub call_id: Option<String>,
    /// A name for `closeScope`.
    pub scope: Option<String>,
    /// The command outlives these sessions and the host.
    pub detach: Option<bool>,
    /// Asks the user, with this reason, to run the command outside the sandbox.
    pub escalate: Option<String>,
    /// Until the call returns, this kills the command and rejects with `aborted`.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

/// How long a polled call waits, and what it returns.
#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct PollOptions<'env> {
    /// How long to wait for the command to end. Default: 10,000, or 250 after input without `waitFor`.
    pub yield_time_ms: Option<f64>,
    /// Return as soon as the new output matches this regular expression. It is read in ripgrep's syntax, with no lookaround.
    #[napi(ts_type = "string | RegExp")]
    pub wait_for: Option<Unknown<'env>>,
    /// At 4 bytes a token, with JSON's escapes counted. Default: 2,000. At most 8,192.
    pub max_output_tokens: Option<f64>,
    /// Also return what the terminal shows.
    pub screen: Option<bool>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ExecCommandOptions {
    pub cmd: String,
    /// Inside the workspace. Default: its folder.
    pub workdir: Option<String>,
    /// Keep stdin open for `writeStdin`.
    pub interactive: Option<bool>,
    /// Run on a terminal, of 24 rows and 80 columns until it is resized.
    pub tty: Option<bool>,
    /// Return a terminal's output as it came, with its escape sequences.
    pub raw: Option<bool>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct WriteStdinOptions<'env> {
    pub session_id: String,
    /// Written exactly. Without a terminal, U+0003 alone stops the command. With nothing to write, the call only polls.
    pub chars: Option<String>,
    /// Then close stdin, or type U+0004 on a terminal.
    pub eof: Option<bool>,
    /// Ends the call, and leaves the command running.
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ResizeOptions {
    pub session_id: String,
    /// From 2 to 1,000.
    pub rows: f64,
    /// From 2 to 1,000.
    pub columns: f64,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct BashOptions {
    pub command: String,
    pub exec_dir: Option<String>,
    /// Seconds until the command moves to the background: 300 by default, 600 at most.
    /// With `runInBackground`, seconds until it is killed: a day at most, and by default never.
    pub timeout: Option<f64>,
    /// The whole input.
    pub stdin: Option<String>,
    /// Answer every question with `y`.
    pub auto_confirm: Option<bool>,
    pub run_in_background: Option<bool>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SessionIdOptions<'env> {
    pub session_id: String,
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct BackgroundOptions<'env> {
    pub command: String,
    pub cwd: Option<String>,
    /// Until it is killed. Default: never.
    pub timeout_seconds: Option<f64>,
    pub shell: Option<String>,
    #[napi(ts_type = "Record<string, string>")]
    pub env: Option<Unknown<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SpawnOptions {
    pub argv: Vec<String>,
    pub cwd: Option<String>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct AdoptOptions<'env> {
    #[napi(ts_type = "CapturedProcess")]
    pub process: Unknown<'env>,
    /// What snapshots call it.
    pub command: String,
    pub shell: Option<String>,
    /// Until it is killed, counted from `startedAt`. Default: never.
    pub timeout_seconds: Option<f64>,
    /// As from `Date.now()`. Default: now.
    pub started_at: Option<f64>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct ReadArtifactOptions<'env> {
    pub path: String,
    /// In bytes. A negative one counts from the end. Default: 0.
    pub offset: Option<i64>,
    /// In bytes. Default: 1 MiB. At most 16 MiB.
    pub length: Option<f64>,
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}

#[napi(object, object_to_js = false)]
#[derive(FieldNamesAsSlice)]
#[field_names_as_slice(rename_all = "camelCase")]
pub struct SearchArtifactOptions<'env> {
    pub path: String,
    /// A regular expression, in ripgrep's syntax.
    pub pattern: String,
    /// Default: 100.
    pub limit: Option<f64>,
    #[napi(ts_type = "AbortSignal")]
    pub signal: Option<Object<'env>>,
}
