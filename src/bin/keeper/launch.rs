//! Starts a command in a process group of its own, on pipes or on a new terminal.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::unistd::{AccessFlags, Pid, access, ttyname};

use crate::wire::{Start, Streams};
use crate::{confine, os};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Launched {
    pub pid: Pid,
    pub output: OwnedFd,
    input: Option<OwnedFd>,
    /// While this is open, a command that has closed its terminal can open it again and still be heard.
    pub terminal: Option<OwnedFd>,
}

impl Launched {
    pub fn host_ends(&self) -> Vec<RawFd> {
        [&self.output].into_iter().chain(&self.input).map(AsRawFd::as_raw_fd).collect()
    }
}

/// The command inherits the keeper's environment.
pub fn launch(start: &Start) -> io::Result<Launched> {
    let (name, arguments) = start.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // With a full path and no hook, the standard library spawns without forking.
    let mut command = Command::new(find_program(name, &start.cwd)?);
    command.arg0(name).args(arguments).current_dir(&start.cwd);
    let mut terminal = None;
    let (output, input) = match start.streams {
        Streams::Terminal { rows, columns } => {
            let pty = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
            for end in [&pty.master, &pty.slave] {
                fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
            }
            terminal = Some(pty.slave.try_clone()?);
            command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
            os::lead_terminal(&mut command);
            (pty.master.try_clone()?, Some(pty.master))
        }
        piped => {
            let (output, writer) = io::pipe()?;
            let errors = if piped == Streams::Protocol { Stdio::null() } else { writer.try_clone()?.into() };
            let (reader, input) = (piped != Streams::Output).then(io::pipe).transpose()?.unzip();
            command.stdin(reader.map_or(Stdio::null(), Stdio::from)).stdout(writer).stderr(errors).process_group(0);
            (output.into(), input.map(OwnedFd::from))
        }
    };
    if let Some(confinement) = &start.confinement {
        confine::apply(&mut command, confinement, terminal.as_ref().and_then(|terminal| ttyname(terminal).ok()))?;
    }
    for end in [&output].into_iter().chain(&input) {
        fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    }
    // The main loop reaps every child.
    #[allow(clippy::zombie_processes)]
    let child = command.spawn()?;
    Ok(Launched { pid: Pid::from_raw(child.id() as i32), output, input, terminal })
}

fn find_program(name: &str, cwd: &Path) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(cwd.join(name));
    }
    // A relative entry would let a file in the workspace stand in for the shell.
    let search_path = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let folders = std::env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    (folders.map(|folder| folder.join(name)))
        .find(|path| access(path, AccessFlags::X_OK).is_ok() && path.is_file())
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not on the PATH"))
}
