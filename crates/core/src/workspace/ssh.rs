//! A remote environment, through the user's own OpenSSH, with nothing of ours installed there.
//!
//! One `ssh` under a keeper is both the SFTP session and the control master that every command shares.

mod command;
mod hold;
mod sftp;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use russh_sftp::client::RawSftpSession;
use sys::pipes::{reader, writer};
use tokio::io::AsyncReadExt;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::options::SshTarget;
use crate::error::{Code, Result};
use crate::exec::{PrivateFolder, Start, Started, Streams, Tree};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The options that the caller cannot override: they come first, and ssh takes the first value that it sees.
/// `BatchMode` is among them because no one is there to answer a prompt.
const FIXED_OPTIONS: [&str; 5] =
    ["BatchMode=yes", "ControlPersist=no", "RemoteCommand=none", "ClearAllForwardings=yes", "PermitLocalCommand=no"];
/// The options that the caller can override, as they come after its arguments.
/// They give up on a silent host after 15 s.
const DEFAULT_OPTIONS: [&str; 3] = ["ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=2"];

/// How to run `ssh` on one shared connection.
struct Client {
    target: SshTarget,
    host_env: Arc<[u8]>,
    /// The private folder that holds the control socket and the control master's log.
    folder: PrivateFolder,
}

pub struct Connection {
    client: Client,
    sftp: RawSftpSession,
    cwd: PathBuf,
    home: String,
    shell: String,
    runtime: Handle,
    /// Cancelling `stop` ends the control master. `ended` is cancelled once the master is gone.
    stop: CancellationToken,
    ended: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Connection {
    pub async fn open(target: &SshTarget, cwd: &str, host_env: &Arc<[u8]>) -> Result<Arc<Self>> {
        let unreachable = |cause: &dyn std::fmt::Display| {
            Code::Unreachable.error(format!("Cannot reach {} over SSH: {cause}", target.host))
        };
        let folder = PrivateFolder::new()?;
        let client = Client { target: target.clone(), host_env: host_env.clone(), folder };
        let log = client.folder.path().join("log").display().to_string();
        let argv = client.argv(&["-M", "-T", "-E", &log, "-s"], "sftp");
        let Started { tree: mut master, output, input, .. } = client
            .start(argv, Streams::Protocol)
            .await
            .map_err(|error| unreachable(&format!("cannot start ssh: {error}")))?;
        let input = writer(input.ok_or_else(|| unreachable(&"ssh has no input"))?)?;
        let sftp = RawSftpSession::new(tokio::io::join(reader(output)?, input));
        sftp.set_timeout(60);

        let stop = CancellationToken::new();
        let ended = CancellationToken::new();
        let stopped = stop.clone();
        let end = ended.clone();
        tokio::spawn(async move {
            stopped.run_until_cancelled(master.next()).await;
            master.kill().await;
            end.cancel();
        });
        let _stop_on_drop = stop.clone().drop_guard();
        let runtime = Handle::current();
        let mut connection = Self {
            client,
            sftp,
            cwd: PathBuf::new(),
            home: String::new(),
            shell: String::new(),
            runtime,
            stop,
            ended,
            _stop_on_drop,
        };
        match timeout(CONNECT_TIMEOUT, connection.look_around(cwd)).await {
            Ok(Ok(())) => Ok(Arc::new(connection)),
            Ok(Err(error)) => Err(unreachable(
                &connection
                    .client
                    .complaint()
                    .filter(|_| error.kind() == io::ErrorKind::NotConnected)
                    .unwrap_or(error.to_string()),
            )),
            Err(_) => Err(unreachable(&"it did not answer within 20 s")),
        }
    }

    async fn look_around(&mut self, cwd: &str) -> io::Result<()> {
        self.request(self.sftp.init()).await?;
        // SFTP does not expand `~`, but it starts in the home folder, so `~` becomes `.`.
        let from_home = cwd
            .strip_prefix('~')
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .map_or(cwd.into(), |rest| format!(".{rest}"));
        let find_cwd = async {
            let path =
                self.request(self.sftp.realpath(from_home)).await?.files.pop().ok_or(io::ErrorKind::NotFound)?.filename;
            if self.request(self.sftp.stat(&path)).await?.attrs.is_dir() {
                Ok(path)
            } else {
                Err(io::Error::from(io::ErrorKind::NotADirectory))
            }
        };
        let (found, said) =
            tokio::join!(find_cwd, self.client.run(r#"printf '\n%s\n%s' "$HOME" "$(command -v bash)""#));
        let said = said?;
        // Read the answers from the end, because the login shell may have printed something first.
        let mut answers = said.rsplit('\n');
        self.cwd = found
            .map_err(|error| io::Error::new(error.kind(), format!("its folder {cwd:?} cannot be used: {error}")))?
            .into();
        self.shell = if answers.next().is_some_and(|path| path.ends_with("bash")) { "bash" } else { "sh" }.into();
        self.home = answers.next().unwrap_or_default().into();
        Ok(())
    }

    pub fn is_alive(&self) -> bool {
        !self.stop.is_cancelled() && !self.ended.is_cancelled()
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.ended.cancelled().await;
    }

    fn lost(&self) -> String {
        let cause = self.client.complaint().map(|cause| format!(" ({cause})")).unwrap_or_default();
        format!("The SSH connection to {} was lost{cause}", self.client.target.host)
    }
}

impl Client {
    fn argv(&self, flags: &[&str], remote: &str) -> Vec<String> {
        let socket = self.folder.path().join("s").display().to_string().replace('%', "%%");
        let options = |options: &'static [&str]| options.iter().flat_map(|option| ["-o", option]);
        let ours = ["ssh", "-S", &socket].into_iter().chain(flags.iter().copied()).chain(options(&FIXED_OPTIONS));
        let theirs = self.target.args.iter().flatten().map(String::as_str);
        ours.chain(theirs)
            .chain(options(&DEFAULT_OPTIONS))
            .chain(["--", &self.target.host, remote])
            .map(str::to_owned)
            .collect()
    }

    /// Returns the command line that runs `script` on the shared connection. If the server allows no more sessions on
    /// that connection, ssh opens another.
    fn session(&self, script: &str, arguments: &[String], terminal: bool) -> Vec<String> {
        self.argv(
            &["-q", "-o", "ControlMaster=no", "-e", "none", if terminal { "-tt" } else { "-T" }],
            &command::for_any_login_shell(script, arguments),
        )
    }

    async fn start(&self, argv: Vec<String>, streams: Streams) -> io::Result<Started> {
        let start = Start { argv, cwd: std::env::current_dir().unwrap_or("/".into()), streams, ..Start::default() };
        Tree::start(start, self.host_env.to_vec()).await
    }

    /// Runs a short script of our own, and returns what it printed.
    async fn run(&self, script: &str) -> io::Result<String> {
        let Started { tree: _tree, output, .. } =
            self.start(self.session(script, &[], false), Streams::Protocol).await?;
        let mut bytes = Vec::new();
        reader(output)?.take(1 << 16).read_to_end(&mut bytes).await?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Returns the last lines that the control master logged, to explain a failure.
    fn complaint(&self) -> Option<String> {
        let log = std::fs::read_to_string(self.folder.path().join("log")).ok()?;
        let lines: Vec<_> = log
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("Warning: Permanently"))
            .collect();
        Some(lines[lines.len().saturating_sub(3)..].join(" ")).filter(|text| !text.is_empty())
    }
}
