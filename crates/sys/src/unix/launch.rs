//! Starts a command in a process group of its own, on pipes or on a new terminal. For the keeper only.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use wire::keeper::{Start, Streams};
use wire::sandbox::FileLimits;

use super::paths::find_program;
use super::process::Pid;
use super::terminal::Terminal;
use super::{confine, pipes};

/// The number under which a command inherits its channel. Some shells know no higher one.
pub const CHANNEL_DESCRIPTOR: i32 = 9;

pub struct Launched {
    pub pid: Pid,
    pub ends: HostEnds,
    /// The command's end of its terminal. While the keeper holds it open, a command that has closed its terminal can
    /// open it again, and its output still reaches the host.
    pub terminal: Option<File>,
}

/// The ends of a command's streams that are passed to the host.
pub struct HostEnds {
    pub output: File,
    pub input: Option<File>,
    pub channel: Option<File>,
    /// For a confined command, the descriptor on which its supervisor hears of its system calls.
    pub notifications: Option<File>,
}

impl HostEnds {
    pub fn all(&self) -> Vec<&File> {
        [&self.output].into_iter().chain(&self.input).chain(&self.channel).chain(&self.notifications).collect()
    }
}

/// Starts the command, which inherits the keeper's environment variables.
pub fn launch(start: &Start) -> io::Result<Launched> {
    let (name, arguments) = start.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // Find the program here: given a full path and no `pre_exec` hook, the standard library spawns without forking.
    let mut command = Command::new(find_program(name, &start.cwd)?);
    command.arg0(name).args(arguments).current_dir(&start.cwd);
    let terminals = match start.confinement.as_ref().map(|confinement| &confinement.files) {
        Some(FileLimits::View(view)) => Some(view.terminals.as_path()),
        _ => None,
    };
    let terminal = match start.streams {
        Streams::Terminal { rows, columns } => Some(Terminal::open(rows, columns, terminals)?),
        _ => None,
    };
    let mut ends = match &terminal {
        Some(terminal) => {
            terminal.attach(&mut command)?;
            HostEnds {
                output: terminal.master.try_clone()?,
                input: Some(terminal.master.try_clone()?),
                channel: None,
                notifications: None,
            }
        }
        None => attach_pipes(&mut command, start.streams)?,
    };
    let device_path = terminal.as_ref().map(|terminal| terminal.device_path.as_path());
    let confined =
        start.confinement.as_ref().map(|it| confine::apply(&mut command, start, it, device_path)).transpose()?;
    ends.channel = start.has_channel.then(|| attach_channel(&mut command)).transpose()?;
    ends.all().into_iter().try_for_each(pipes::stop_blocking)?;
    #[allow(clippy::zombie_processes, reason = "the keeper's main loop reaps every child")]
    let child = command.spawn()?;
    ends.notifications = confined.and_then(confine::Confined::take_notifications);
    Ok(Launched { pid: Pid::of(&child), ends, terminal: terminal.map(|terminal| terminal.device) })
}

/// Gives the command one end of a new socket, and returns the other.
fn attach_channel(command: &mut Command) -> io::Result<File> {
    let (ours, theirs) = UnixStream::pair()?;
    // `dup2` leaves a descriptor closing on exec if it has the wanted number already, so this one has a higher number.
    let theirs = rustix::io::fcntl_dupfd_cloexec(theirs, CHANNEL_DESCRIPTOR + 1)?;
    #[allow(unsafe_code)]
    // SAFETY: the hook makes one system call, which is safe after a fork, on a descriptor that it owns.
    unsafe {
        command.pre_exec(move || match libc::dup2(theirs.as_raw_fd(), CHANNEL_DESCRIPTOR) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        });
    }
    Ok(OwnedFd::from(ours).into())
}

fn attach_pipes(command: &mut Command, streams: Streams) -> io::Result<HostEnds> {
    let (output, writer) = io::pipe()?;
    let errors = if streams == Streams::Protocol { Stdio::null() } else { writer.try_clone()?.into() };
    let (reader, input) = (streams != Streams::Output).then(io::pipe).transpose()?.unzip();
    command.stdin(reader.map_or(Stdio::null(), Stdio::from)).stdout(writer).stderr(errors).process_group(0);
    Ok(HostEnds {
        output: OwnedFd::from(output).into(),
        input: input.map(|input| OwnedFd::from(input).into()),
        channel: None,
        notifications: None,
    })
}
