//! Runs a command on the remote host, inside a small shell wrapper.
//!
//! The wrapper reports the process group and the exit code between markers in the output, because ssh's own exit code
//! cannot tell a command's 255 from a lost connection. It also ends the group if the connection goes.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use memchr::memmem;

use super::Connection;
use crate::exec::{Exit, Launch, Relay, Stop};

const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// Opens and closes a marker.
const SEPARATOR: u8 = 0x1e;
const MAX_MARKER_BYTES: usize = 64;

/// Builds a command line that runs `script` under `sh`, whatever the user's login shell is. sshd hands the line to that
/// shell, which may be fish or csh. All shells agree on single quotes around text that has no quote, backslash, `!` or
/// control character, so those characters travel as escapes. `script` has to decode its own `arguments`.
pub fn for_any_login_shell(script: &str, arguments: &[String]) -> String {
    let escape = |character: char| match character {
        '\n' => r"\n".into(),
        '\t' => r"\t".into(),
        '\'' | '\\' | '!' | '\0'..='\x1f' => format!(r"\0{:03o}", character as u32),
        other => other.to_string(),
    };
    let word = |text: &str| format!(" '{}'", text.chars().map(escape).collect::<String>());
    let words: String = [script].into_iter().chain(arguments.iter().map(String::as_str)).map(word).collect();
    format!(r#"exec sh -c 'eval "$(printf %b "$0")"'{words}"#)
}

/// The wrapper's script. Its arguments are a nonce, the folder, variables, `--`, and the command.
///
/// OpenSSH makes each session a process group. Dropbear leaves it in the server's own, so there the wrapper starts
/// itself again in a new one. To notice a lost connection, it writes an empty marker each second, which then fails.
/// Watching its parent would not work: under `su` the parent outlives the connection, and under Dropbear it is root's.
const WRAPPER: &str = r#"if ! kill -0 -$$ 2>/dev/null; then
again='eval "$(printf %b "$0")"'
command -v setsid >/dev/null && exec setsid sh -c "$again" "$0" "$@"
command -v perl >/dev/null && exec perl -e 'setpgrp or die; exec @ARGV' sh -c "$again" "$0" "$@"
echo 'This SSH server gives a command no process group, so the host needs setsid or perl.'; exit 1
fi
for word do
shift
case $word in *\\*) word=$(printf %b. "$word"); word=${word%.};; esac
set -- "$@" "$word"
done
cd "$2" || exit
exec 2>/dev/null
trap : INT QUIT TERM
printf '\036%sP%s\036' "$1" $$
(trap '' HUP TERM PIPE TTOU; while sleep 1 >/dev/null; kill -0 $$ && printf '\036%sH\036' "$1"; do :; done; kill -KILL 0) </dev/null &
(exec 2>&1; shift 2; until [ "$1" = -- ]; do export "$1"; shift; done; shift; exec "$@")
set -- "$1" $?
kill -KILL $!
printf '\036%sX%s\036' "$@""#;

pub fn launch(connection: Arc<Connection>, launch: Launch, terminal: bool) -> Launch {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let mut arguments = vec![nonce.clone(), launch.cwd.to_string_lossy().into()];
    arguments.extend(launch.variables.iter().map(|(name, value)| format!("{name}={value}")));
    arguments.extend(["--".into()].into_iter().chain(launch.argv));
    Launch {
        argv: connection.client.session(WRAPPER, &arguments, terminal),
        cwd: std::env::current_dir().unwrap_or("/".into()),
        variables: launch.variables.into_iter().filter(|(name, _)| name == "TERM").collect(),
        sandbox: None,
        shown_cwd: launch.shown_cwd,
        relay: Some(Box::new(Remote { connection, markers: Markers::new(&nonce) })),
        serve_channel: None,
    }
}

struct Remote {
    connection: Arc<Connection>,
    markers: Markers,
}

impl Relay for Remote {
    fn filter(&mut self, output: &mut Vec<u8>, from: usize) {
        self.markers.filter(output, from);
    }

    fn has_started(&self) -> bool {
        self.markers.group.is_some()
    }

    fn exit(&self) -> Option<Exit> {
        self.markers.exit_code.map(Exit::Code)
    }

    fn stop(&self, stop: Stop) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let signal = match stop {
            Stop::Interrupt => "INT",
            Stop::Terminate => "TERM",
            Stop::Kill => "KILL",
        };
        let connection = self.connection.clone();
        // Never signal group 1: `kill -- -1` would reach every process of the user.
        let group = self.markers.group.filter(|group| *group > 1);
        Box::pin(async move {
            if let Some(group) = group.filter(|_| connection.is_alive()) {
                let _ =
                    tokio::time::timeout(STOP_TIMEOUT, connection.client.run(&format!("kill -s {signal} -- -{group}")))
                        .await;
            }
        })
    }

    fn failure(&self) -> String {
        match String::from_utf8_lossy(&self.markers.preamble).trim() {
            said if !self.has_started() && !said.is_empty() => format!("The remote command did not start: {said}"),
            _ => format!(
                "{}, or the command's whole process group was killed, so its outcome is unknown.",
                self.connection.lost()
            ),
        }
    }
}

/// Takes the wrapper's markers out of a stream that may be cut anywhere.
struct Markers {
    opening: Vec<u8>,
    /// The end of the last piece, if it may be the start of a marker.
    held: Vec<u8>,
    /// What the login shell printed before the command started.
    preamble: Vec<u8>,
    group: Option<i32>,
    exit_code: Option<i32>,
}

impl Markers {
    fn new(nonce: &str) -> Self {
        Self {
            opening: [&[SEPARATOR], nonce.as_bytes()].concat(),
            held: Vec::new(),
            preamble: Vec::new(),
            group: None,
            exit_code: None,
        }
    }

    fn filter(&mut self, output: &mut Vec<u8>, from: usize) {
        output.splice(from..from, self.held.drain(..));
        while let Some(start) = memmem::find(&output[from..], &self.opening).map(|at| from + at) {
            let body = start + self.opening.len();
            let Some(end) = memchr::memchr(SEPARATOR, &output[body..]).map(|at| body + at) else { break };
            let number = output.get(body + 1..end).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
            if self.group.is_none() {
                self.group = number;
                output.drain(from..=end);
            } else {
                self.exit_code = self.exit_code.or(number);
                output.drain(start..=end);
            }
        }
        let recent = output.len().saturating_sub(MAX_MARKER_BYTES).max(from);
        if let Some(start) = memchr::memrchr(SEPARATOR, &output[recent..]).map(|at| recent + at)
            && self.exit_code.is_none()
            && self.opening.iter().zip(&output[start..]).all(|(expected, byte)| expected == byte)
        {
            self.held = output.split_off(start);
        }
        if self.group.is_none() {
            self.preamble.extend(output.drain(from..));
            self.preamble.drain(..self.preamble.len().saturating_sub(1000));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn markers_come_out_wherever_the_stream_is_cut(before in "[a\\x1en]{0,9}", after in "[a\\x1e]{0,9}", chunk in 1..30_usize) {
            let stream = format!("banner\x1enonceP42\x1e{before}\x1enonceH\x1e\x1enonceX7\x1e{after}");
            let mut markers = Markers::new("nonce");
            let mut output = Vec::new();
            for piece in stream.as_bytes().chunks(chunk) {
                let from = output.len();
                output.extend(piece);
                markers.filter(&mut output, from);
            }
            prop_assert_eq!((markers.group, markers.exit_code), (Some(42), Some(7)));
            prop_assert_eq!(String::from_utf8(output).unwrap(), before + &after);
        }
    }
}
