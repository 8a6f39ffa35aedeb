//! `apply_patch` as a shell command. There is no such program: the host applies the patch, under its usual rules.
//!
//! A line that is only a patch needs no shell. In a longer line, `apply_patch` is a shell function that sends its patch
//! to the host over a socket, and prints the answer.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use sys::launch::CHANNEL_DESCRIPTOR;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Edit, MAX_PATCH_BYTES, parse};
use crate::error::{Code, Result};
use crate::shell;
use crate::workspace::{Access, Workspace};

const NAMES: [&str; 2] = ["apply_patch", "applypatch"];
/// The shells in which the function can be defined.
const POSIX_SHELLS: [&str; 7] = ["bash", "sh", "dash", "zsh", "ksh", "ash", "mksh"];

/// How a command line uses `apply_patch`.
pub enum Use {
    None,
    /// The line is only `[cd FOLDER &&] apply_patch <<EOF`.
    Alone {
        folder: String,
        patch: String,
    },
    InLongerLine,
}

pub fn use_in(line: &str) -> Result<Use> {
    let line = line.trim();
    if line.starts_with(parse::BEGIN) {
        return Err(Code::InvalidArguments.error("This is a patch, not a command. Pass it to apply_patch."));
    }
    if !NAMES.iter().any(|name| line.contains(name)) {
        return Ok(Use::None);
    }
    let runs_it = || shell::parse(line).commands.iter().any(|command| NAMES.contains(&command.words[0].text.as_str()));
    Ok(alone(line).unwrap_or_else(|| if runs_it() { Use::InLongerLine } else { Use::None }))
}

fn alone(line: &str) -> Option<Use> {
    let (head, heredoc) = line.split_at(line.lines().next()?.find("<<")?);
    let before = NAMES.iter().find_map(|name| head.trim_end().strip_suffix(name))?.trim_end();
    let patch = parse::heredoc_body(heredoc)?.into();
    if before.is_empty() {
        return Some(Use::Alone { folder: String::new(), patch });
    }
    let line = shell::parse(before.strip_suffix("&&")?);
    match (&line.commands[..], line.opaque || !line.redirections.is_empty() || !before.starts_with("cd ")) {
        ([cd], false) if cd.words.len() == 2 && cd.words[1].literal => {
            Some(Use::Alone { folder: cd.words[1].text.clone(), patch })
        }
        _ => None,
    }
}

/// Returns `line` with the function defined before it, on the same line so that the shell's line numbers stay true.
pub fn with_function(line: &str, shell: &str, is_local: bool) -> Result<String> {
    if !is_local || !POSIX_SHELLS.contains(&shell.rsplit('/').next().unwrap_or_default()) {
        return Err(Code::InvalidArguments.error(
            "In this environment apply_patch cannot be a part of a longer line. Nothing ran. Send `apply_patch <<'EOF'` \
             as a command of its own; it makes the folders that it needs.",
        ));
    }
    let function = include_str!("apply_patch.sh").lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let function = function.collect::<Vec<_>>().join(" ");
    let function =
        function.replace("SOCKET", &CHANNEL_DESCRIPTOR.to_string()).replace("NONCE", &uuid::Uuid::new_v4().to_string());
    Ok(format!("{function} {line}"))
}

/// What the command prints and exits with, for a patch's outcome.
pub fn as_output(outcome: Result<String>) -> (String, i32) {
    outcome.map_or_else(|error| (format!("{}\n", error.message), 1), |summary| (summary, 0))
}

impl Workspace {
    /// Answers the function's requests, until every process of the command has closed the socket.
    pub(in crate::workspace) async fn serve_patches(self: Arc<Self>, socket: File, access: Access) -> io::Result<()> {
        let mut socket = BufReader::new(sys::pipes::duplex(socket)?);
        while let (Some(folder), Some(patch)) = (self.field(&mut socket).await?, self.field(&mut socket).await?) {
            let apply = async {
                let not_text = |_| Code::InvalidPatch.error("The patch is not UTF-8 text. Nothing was changed.");
                let patch = String::from_utf8(patch).map_err(not_text)?;
                self.edit(Edit::Patch(patch), Some(Path::new(&*String::from_utf8_lossy(&folder))), &access).await
            };
            let has_ended = async {
                if socket.fill_buf().await.is_ok_and(|more| !more.is_empty()) {
                    std::future::pending().await
                }
            };
            // A command that is killed takes its question to the user with it.
            let (output, exit_code) = tokio::select! {
                outcome = apply => as_output(outcome),
                () = has_ended => break,
            };
            let count = output.matches('\n').count();
            socket.write_all(format!("{exit_code} {count}\n{output}").as_bytes()).await?;
        }
        Ok(())
    }

    /// Reads up to the next NUL. `None` at the end, and for more than a patch may have or the budget has room for.
    async fn field(&self, socket: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
        const STEP_BYTES: usize = 1 << 20;
        let mut bytes = Vec::new();
        let mut charge = self.budget.empty_charge();
        while bytes.last() != Some(&0) {
            let has_room = bytes.len() <= MAX_PATCH_BYTES && charge.resize(bytes.len()).is_ok();
            if !has_room || socket.take(STEP_BYTES as u64).read_until(0, &mut bytes).await? == 0 {
                return Ok(None);
            }
        }
        bytes.pop();
        Ok(Some(bytes))
    }
}
