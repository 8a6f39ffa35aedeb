//! What a caller asks of exec sessions. Each type is the options of a method, and most are also the input of a tool.
//!
//! A field's comment goes to `index.d.ts`. A model is told the same, unless `schemars` has another text for it, or
//! skips a field that is only for the host.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use ts_rs::TS;

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "ExecCommandOptions", rename_all = "camelCase", optional_fields)]
pub struct ExecCommand {
    pub cmd: String,
    /// Inside the workspace. Default: its folder.
    #[schemars(description = "")]
    pub workdir: Option<String>,
    /// Keep its input open.
    pub interactive: Option<bool>,
    /// Run on a terminal, of 24 rows and 80 columns until it is resized.
    #[schemars(description = "Give it a terminal, as a REPL needs.")]
    pub tty: Option<bool>,
    /// How long to wait for the command to end. Default: 10,000.
    #[schemars(description = "Default 10000")]
    pub yield_time_ms: Option<u64>,
    /// Return as soon as the new output matches this regular expression. It is read in ripgrep's syntax, with no lookaround.
    #[schemars(description = "Return once the output matches this regex.")]
    #[ts(optional, type = "string | RegExp")]
    pub wait_for: Option<String>,
    /// At 4 bytes a token, with JSON's escapes counted. Default: 2,000. At most 8,192.
    #[schemars(description = "Default 2000")]
    pub max_output_tokens: Option<u64>,
    pub environment_id: Option<String>,
    /// Why it must run outside the sandbox. The user is asked.
    pub escalate: Option<String>,
    /// Return a terminal's output as it came, with its escape sequences.
    #[schemars(skip)]
    pub raw: Option<bool>,
    /// Also return its terminal's screen.
    #[schemars(skip)]
    pub screen: Option<bool>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "WriteStdinOptions", rename_all = "camelCase", optional_fields)]
pub struct WriteStdin {
    pub session_id: String,
    /// Written exactly. Without a terminal, U+0003 alone stops the command. With nothing to write, the call only polls.
    #[schemars(description = "")]
    pub chars: Option<String>,
    /// Then close stdin, or type U+0004 on a terminal.
    #[schemars(description = "Then close its input.")]
    pub eof: Option<bool>,
    /// How long to wait for the command to end. Default: 10,000, or 250 after input without `waitFor`.
    #[schemars(description = "Default 250 after input, else 10000; up to 300000 with no input")]
    pub yield_time_ms: Option<u64>,
    /// Return once the output matches this regex.
    #[ts(optional, type = "string | RegExp")]
    pub wait_for: Option<String>,
    pub max_output_tokens: Option<u64>,
    /// Also return its terminal's screen.
    pub screen: Option<bool>,
}

impl WriteStdin {
    pub fn chars(&self) -> &str {
        self.chars.as_deref().unwrap_or_default()
    }

    pub fn closes_input(&self) -> bool {
        self.eof == Some(true)
    }

    pub fn has_input(&self) -> bool {
        !self.chars().is_empty() || self.closes_input()
    }
}

#[derive(Deserialize, TS)]
#[ts(rename = "ResizeOptions", rename_all = "camelCase")]
pub struct Resize {
    pub session_id: String,
    /// From 2 to 1,000.
    pub rows: u16,
    /// From 2 to 1,000.
    pub columns: u16,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "BashOptions", rename_all = "camelCase", optional_fields)]
pub struct Bash {
    pub command: String,
    pub exec_dir: Option<String>,
    /// Seconds until the command moves to the background: 300 by default, 600 at most.
    /// With `runInBackground`, seconds until it is killed: a day at most, and by default never.
    #[schemars(with = "Option<u64>", description = "Seconds. Default 300")]
    pub timeout: Option<f64>,
    pub stdin: Option<String>,
    /// Answer y to every prompt.
    pub auto_confirm: Option<bool>,
    pub run_in_background: Option<bool>,
    pub environment_id: Option<String>,
    /// Why it must run outside the sandbox. The user is asked.
    pub escalate: Option<String>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "SessionIdOptions", rename_all = "camelCase")]
pub struct SessionId {
    pub session_id: String,
}

#[derive(Deserialize, TS)]
#[ts(rename = "BackgroundOptions", rename_all = "camelCase", optional_fields)]
pub struct StartBackground {
    pub command: String,
    pub cwd: Option<String>,
    /// Seconds until the command is killed. Default: never.
    pub timeout_seconds: Option<f64>,
    pub shell: Option<String>,
    #[ts(optional, type = "Record<string, string>")]
    pub env: Option<BTreeMap<String, String>>,
    pub environment_id: Option<String>,
    /// Why it must run outside the sandbox. The user is asked.
    pub escalate: Option<String>,
}

#[derive(Deserialize, TS)]
#[ts(rename = "SpawnOptions", rename_all = "camelCase", optional_fields)]
pub struct Spawn {
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    pub environment_id: Option<String>,
    /// Why it must run outside the sandbox. The user is asked.
    pub escalate: Option<String>,
}

#[derive(Deserialize, TS)]
#[ts(rename = "AdoptOptions", rename_all = "camelCase", optional_fields)]
pub struct Adopt {
    /// The name of the command in its snapshots.
    pub command: String,
    pub shell: Option<String>,
    /// Seconds until the command is killed, counted from `startedAt`. Default: never.
    pub timeout_seconds: Option<f64>,
    /// As from `Date.now()`. Default: now.
    pub started_at: Option<u64>,
}

/// What the host can add to every way of starting a command.
#[derive(Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct StartOptions {
    /// Names the command's artifact, and is passed on to `approve`.
    pub call_id: Option<String>,
    /// A name for `closeScope`.
    pub scope: Option<String>,
    /// The command outlives these sessions and the host.
    pub detach: Option<bool>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "ReadArtifactOptions", optional_fields)]
pub struct ReadArtifact {
    pub path: String,
    /// In bytes. A negative one counts from the end.
    pub offset: Option<i64>,
    /// In bytes. Default: 1 MiB. At most 16 MiB.
    #[schemars(description = "")]
    pub length: Option<u64>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "SearchArtifactOptions", optional_fields)]
pub struct SearchArtifact {
    pub path: String,
    /// A regular expression, in ripgrep's syntax.
    #[schemars(description = "A regex.")]
    pub pattern: String,
    /// How many matches to return at most. Default: 100.
    #[schemars(description = "")]
    pub limit: Option<usize>,
}
