//! What commands need when nobody is at a keyboard: no program that waits for a person, and the user's own `PATH`.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

use super::{Start, Started, Streams, Tree, Variable, host_variable};

/// How long the user's shell may take to start. After that, commands get the host's `PATH`.
const SHELL_TIME: Duration = Duration::from_secs(5);
const MAX_SHELL_OUTPUT_BYTES: u64 = 1 << 20;
/// Sets the `PATH` apart from whatever the user's profile prints.
const MARK: &str = "--agent-tack-path--";

/// The variables that keep editors, pagers and credential prompts from waiting.
pub fn variables() -> Vec<Variable> {
    let variables = [
        // git's editor succeeds, so that `commit --amend` and `rebase --continue` keep the message that they have.
        ("GIT_EDITOR", "echo No editor opens here, so this was left as it is: >&2"),
        ("EDITOR", "false"),
        ("VISUAL", "false"),
        ("PAGER", "cat"),
        ("GIT_PAGER", "cat"),
        ("GH_PAGER", "cat"),
        ("MANPAGER", "cat"),
        ("SYSTEMD_PAGER", "cat"),
        ("AWS_PAGER", ""),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GCM_INTERACTIVE", "never"),
        ("GH_PROMPT_DISABLED", "1"),
        ("PIP_NO_INPUT", "1"),
    ];
    variables.map(|(name, value)| (name.into(), value.into())).into()
}

/// The `PATH` of the user's login shell. A desktop app starts its programs without it.
#[derive(Default)]
pub struct UserPath(OnceCell<Option<String>>);

impl UserPath {
    /// Asks the user's shell, once, if the host seems not to have been started from one.
    pub async fn find(&self, host_env: &[u8]) {
        if lacks_users_folders(host_env) {
            self.0.get_or_init(|| async { tokio::time::timeout(SHELL_TIME, ask_shell(host_env)).await.ok()? }).await;
        }
    }

    /// Returns the host's environment with the `PATH` that [`Self::find`] has found. Folders that only the host has stay in front.
    pub fn add_to(&self, host_env: Arc<[u8]>) -> Arc<[u8]> {
        let Some(Some(users)) = self.0.get().filter(|_| lacks_users_folders(&host_env)) else { return host_env };
        let hosts = host_variable(&host_env, "PATH").unwrap_or_default().split(':');
        let only_hosts = hosts.filter(|folder| !folder.is_empty() && !users.split(':').any(|other| other == *folder));
        let path = format!("PATH={}\0", only_hosts.chain([users.as_str()]).collect::<Vec<_>>().join(":"));
        let others = host_env.split_inclusive(|byte| *byte == 0).filter(|entry| !entry.starts_with(b"PATH="));
        others.chain([path.as_bytes()]).collect::<Vec<_>>().concat().into()
    }
}

/// Whether `PATH` has no folder below the home folder. Those that `npx` and the like add do not count.
fn lacks_users_folders(host_env: &[u8]) -> bool {
    let Some(home) = host_variable(host_env, "HOME") else { return false };
    let mut folders = host_variable(host_env, "PATH").unwrap_or_default().split(':');
    !folders.any(|folder| std::path::Path::new(folder).starts_with(home) && !folder.contains("node_modules"))
}

async fn ask_shell(host_env: &[u8]) -> Option<String> {
    let shell = host_variable(host_env, "SHELL")?;
    // It is also interactive, because version managers put themselves in .bashrc and .zshrc.
    let line = format!("echo {MARK}; /usr/bin/printenv PATH; echo {MARK}");
    let argv = [shell, "-i", "-l", "-c", &line].map(Into::into).into();
    // It starts in the home folder, so that it runs no hook of the project's.
    let start =
        Start { argv, cwd: host_variable(host_env, "HOME")?.into(), streams: Streams::Protocol, ..Start::default() };
    let Started { tree: _tree, output, input, .. } = Tree::start(start, host_env.to_vec()).await.ok()?;
    drop(input);
    // Do not wait for the output's end, which a program that the profile has started can hold off.
    let mut output = sys::pipes::reader(output).ok()?.take(MAX_SHELL_OUTPUT_BYTES);
    let mut said = Vec::new();
    while output.read_buf(&mut said).await.ok()? > 0 {
        if let [_, path, _] = String::from_utf8_lossy(&said).splitn(3, MARK).collect::<Vec<_>>()[..] {
            return Some(path.trim().to_owned()).filter(|path| !path.is_empty());
        }
    }
    None
}
