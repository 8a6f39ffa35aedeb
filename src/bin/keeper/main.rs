//! Owns one command's process tree at a time, for the host on the other end of its standard input.
//!
//! When that socket closes, for whatever reason, the keeper ends the tree and leaves. That is the only clean-up that
//! still happens when the host gets SIGKILL.

mod confine;
#[path = "../../frame.rs"]
mod frame;
mod host;
mod launch;
mod os;
#[path = "../../remove_tree.rs"]
mod remove_tree;
#[cfg_attr(target_os = "linux", path = "tree_linux.rs")]
#[cfg_attr(target_os = "macos", path = "tree_macos.rs")]
mod tree;
#[path = "../../exec/wire.rs"]
mod wire;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use host::Host;
use tree::Tree;
use wire::{FromKeeper, ToKeeper};

struct Keeper {
    host: Option<Host>,
    tree: Tree,
    /// The last command's, which is nearly always the next one's too.
    environment: Vec<u8>,
    /// Until it is reaped, its id and its group's are certainly its own.
    leader: Option<Pid>,
    /// Whether the host is still to be told that the tree is empty.
    occupied: bool,
    killing: bool,
    /// A detached command's output, which the keeper drains once the host is gone.
    detached_output: Option<File>,
    terminal: Option<OwnedFd>,
    folders_to_remove: HashSet<PathBuf>,
}

fn main() -> io::Result<()> {
    os::leave_the_host_behind();
    let (mut signals, notifier) = UnixStream::pair()?;
    let told_to_leave = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, told_to_leave.clone())?;
    }
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, notifier.try_clone()?)?;
    }
    let mut keeper = Keeper {
        host: Some(Host::on_standard_input()?),
        tree: Tree::new()?,
        environment: Vec::new(),
        leader: None,
        occupied: false,
        killing: false,
        detached_output: None,
        terminal: None,
        folders_to_remove: HashSet::new(),
    };

    while keeper.occupied || (keeper.host.is_some() && !told_to_leave.load(Relaxed)) {
        let (signalled, readable) = keeper.wait(&signals);
        if signalled {
            let _ = signals.read(&mut [0; 64]);
        }
        if readable {
            keeper.read();
        }
        keeper.killing |= told_to_leave.load(Relaxed);
        if signalled || keeper.killing || tree::RESCAN_MS.is_some() {
            keeper.tend();
        }
    }
    keeper.remove_folders();
    Ok(())
}

impl Keeper {
    /// Returns whether a signal came, and whether there is something to [`Self::read`].
    fn wait(&self, signals: &UnixStream) -> (bool, bool) {
        let source = self.host.as_ref().map(Host::as_fd).or(self.detached_output.as_ref().map(File::as_fd));
        let mut watched: Vec<_> =
            [signals.as_fd()].into_iter().chain(source).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // A process that we inherit while killing sends no signal.
        let timeout = if self.killing { Some(20) } else { tree::RESCAN_MS }.filter(|_| self.occupied);
        let _ = poll(&mut watched, PollTimeout::from(timeout));
        let ready = |index: usize| watched.get(index).is_some_and(|fd| fd.any() != Some(false));
        (ready(0), ready(1))
    }

    fn read(&mut self) {
        if let Some(host) = &mut self.host {
            match host.receive() {
                Ok((message, body)) => self.obey(message, body),
                Err(_) => {
                    self.host = None;
                    self.killing |= self.detached_output.is_none();
                }
            }
        } else if let Some(output) = &mut self.detached_output {
            match output.read(&mut [0; 1 << 16]) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => self.detached_output = None,
            }
        }
    }

    fn obey(&mut self, message: ToKeeper, body: Vec<u8>) {
        if matches!(message, ToKeeper::Start(_)) && body != self.environment {
            os::set_environment(&body);
            self.environment = body;
        }
        match message {
            ToKeeper::Start(start) => match launch::launch(&start) {
                Ok(launched) => {
                    (self.leader, self.occupied, self.killing) = (Some(launched.pid), true, false);
                    self.tree.adopt(launched.pid);
                    self.tell(&FromKeeper::Started { pid: launched.pid.as_raw() }, &launched.host_ends());
                    self.terminal = launched.terminal;
                    self.detached_output = start.detach.then(|| launched.output.into());
                }
                Err(error) => self.tell(&FromKeeper::Failed(error.to_string()), &[]),
            },
            ToKeeper::Interrupt => drop(self.leader.map(|leader| killpg(leader, Signal::SIGINT))),
            ToKeeper::Terminate => self.tree.signal(Signal::SIGTERM),
            ToKeeper::Kill => self.killing = true,
            ToKeeper::RemoveAtExit(folder) => drop(self.folders_to_remove.insert(folder)),
            ToKeeper::Forget(folder) => drop(self.folders_to_remove.remove(&folder)),
            ToKeeper::Count => {
                let count = self.tree.count();
                self.tell(&FromKeeper::Census(count), &[]);
            }
        }
    }

    /// Reaps whoever has ended, and reports on the leader and the tree.
    fn tend(&mut self) {
        if !self.occupied {
            return;
        }
        if self.killing {
            self.tree.signal(Signal::SIGKILL);
        }
        let mut exit = None;
        let has_children = loop {
            match os::reap() {
                Ok(Some((pid, status))) if Some(pid) == self.leader => (exit, self.leader) = (Some(status), None),
                Ok(Some(_)) | Err(Errno::EINTR) => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        let empty = self.tree.is_empty(has_children);
        self.occupied = !empty;
        match exit {
            Some(exit) => self.tell(&FromKeeper::Exited { exit, empty }, &[]),
            None if empty => self.tell(&FromKeeper::Empty, &[]),
            None if self.killing => self.tree.signal(Signal::SIGKILL),
            None => {}
        }
        if empty {
            (self.detached_output, self.terminal) = (None, None);
        }
    }

    /// Other keepers are still killing the commands that write there, so a removal can fail at first.
    fn remove_folders(&mut self) {
        for _ in 0..50 {
            self.folders_to_remove.retain(|folder| remove_tree::remove_tree(folder).is_err());
            if self.folders_to_remove.is_empty() {
                return;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// A host that is gone is noticed when reading.
    fn tell(&self, message: &FromKeeper, descriptors: &[RawFd]) {
        if let Some(host) = &self.host {
            let _ = host.send(message, descriptors);
        }
    }
}
