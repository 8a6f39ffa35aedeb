//! Owns one command's process tree at a time, for the host on the other end of its standard input.
//!
//! When that socket closes, for whatever reason, the keeper ends the tree and leaves. That is the only clean-up that
//! still happens when the host gets SIGKILL.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use sys::launch::launch;
use sys::own_process;
use sys::private::remove_tree;
use sys::process::Pid;
use sys::transport::ProgramEnd;
use sys::tree::{RESCAN_INTERVAL, Reaped, Tree};
use sys::wakeups::{Source, Wakeups};
use wire::frame;
use wire::keeper::{FromKeeper, Start, ToKeeper};

/// How often the keeper looks for more processes while it kills a tree. No signal tells it when it inherits an orphan.
const KILL_INTERVAL: Duration = Duration::from_millis(20);

struct Keeper {
    /// The socket to the host, or `None` once the host has gone.
    host: Option<ProgramEnd>,
    tree: Tree,
    /// The last command's environment variables. The next command nearly always has the same,
    /// and they are then not set again.
    environment: Vec<u8>,
    /// The command's first process. Until it is reaped, neither its id nor its group's can be reused.
    leader: Option<Pid>,
    /// Whether the host is still to be told that the tree is empty.
    occupied: bool,
    killing: bool,
    /// A detached command's output, which the keeper drains once the host is gone.
    detached_output: Option<File>,
    terminal: Option<File>,
    folders_to_remove: HashSet<PathBuf>,
}

fn main() -> io::Result<()> {
    own_process::detach_keeper();
    let wakeups = Wakeups::new()?;
    let mut keeper = Keeper {
        host: Some(ProgramEnd::from_standard_input()),
        tree: Tree::new()?,
        environment: Vec::new(),
        leader: None,
        occupied: false,
        killing: false,
        detached_output: None,
        terminal: None,
        folders_to_remove: HashSet::new(),
    };

    while keeper.occupied || (keeper.host.is_some() && !wakeups.is_told_to_leave()) {
        let wakeup = wakeups.wait(keeper.source(), keeper.timeout());
        if wakeup.is_readable {
            keeper.read();
        }
        keeper.killing |= wakeups.is_told_to_leave();
        if wakeup.is_signalled || keeper.killing || RESCAN_INTERVAL.is_some() {
            keeper.reap();
        }
    }
    keeper.remove_folders();
    Ok(())
}

impl Keeper {
    /// What [`Self::read`] reads from.
    fn source(&self) -> Option<Source<'_>> {
        self.host.as_ref().map(Source::Host).or(self.detached_output.as_ref().map(Source::Output))
    }

    fn timeout(&self) -> Option<Duration> {
        let interval = if self.killing { Some(KILL_INTERVAL) } else { RESCAN_INTERVAL };
        interval.filter(|_| self.occupied)
    }

    fn read(&mut self) {
        if let Some(host) = &self.host {
            // Reading is not buffered, so the next wait sees every message that is left.
            let bytes = frame::read(host).unwrap_or_default();
            match postcard::take_from_bytes(&bytes) {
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

    fn obey(&mut self, message: ToKeeper, body: &[u8]) {
        match message {
            ToKeeper::Start(start) => self.start(&start, body),
            ToKeeper::Interrupt => self.leader.into_iter().for_each(Pid::interrupt_group),
            ToKeeper::Terminate => self.tree.terminate(),
            ToKeeper::Kill => self.killing = true,
            ToKeeper::RemoveAtExit(folder) => drop(self.folders_to_remove.insert(folder)),
            ToKeeper::Forget(folder) => drop(self.folders_to_remove.remove(&folder)),
            ToKeeper::BuildView(layout) => {
                match sys::confine::build_view(&layout) {
                    Ok(files) => self.tell(&FromKeeper::ViewBuilt, &Vec::from_iter(&files)),
                    Err(error) => self.tell(&FromKeeper::Failed(error.to_string()), &[]),
                }
                // Building the view has moved this process into its mount namespace, so it exits and runs no command.
                self.host = None;
            }
            ToKeeper::Count => {
                let count = self.tree.count();
                self.tell(&FromKeeper::Census(count), &[]);
            }
        }
    }

    fn start(&mut self, start: &Start, environment: &[u8]) {
        if environment != self.environment {
            own_process::set_environment(environment);
            self.environment = environment.to_vec();
        }
        let launched = match launch(start) {
            Ok(launched) => launched,
            Err(error) => return self.tell(&FromKeeper::Failed(error.to_string()), &[]),
        };
        self.leader = Some(launched.pid);
        self.occupied = true;
        self.killing = false;
        self.tree.adopt(launched.pid);
        let has_notifications = launched.ends.notifications.is_some();
        self.tell(&FromKeeper::Started { pid: launched.pid.0, has_notifications }, &launched.ends.all());
        self.terminal = launched.terminal;
        self.detached_output = start.detach.then_some(launched.ends.output);
    }

    /// Reaps the processes that have ended, and reports on the leader and the tree.
    fn reap(&mut self) {
        if !self.occupied {
            return;
        }
        if self.killing {
            self.tree.kill();
        }
        let Reaped { leader_exit, is_empty } = self.tree.reap(self.leader);
        self.occupied = !is_empty;
        match leader_exit {
            Some(exit) => {
                self.leader = None;
                self.tell(&FromKeeper::Exited { exit, empty: is_empty }, &[]);
            }
            None if is_empty => self.tell(&FromKeeper::Empty, &[]),
            None if self.killing => self.tree.kill(),
            None => {}
        }
        if is_empty {
            self.detached_output = None;
            self.terminal = None;
        }
    }

    /// Removes the host's temporary folders. It retries, because other keepers may still be
    /// killing commands that write there.
    fn remove_folders(&mut self) {
        for _ in 0..50 {
            self.folders_to_remove.retain(|folder| remove_tree(folder).is_err());
            if self.folders_to_remove.is_empty() {
                return;
            }
            std::thread::sleep(KILL_INTERVAL);
        }
    }

    /// Sends the host a message. A failure is ignored, because the next read notices that the host has gone.
    fn tell(&self, message: &FromKeeper, files: &[&File]) {
        let Some(host) = &self.host else { return };
        let mut bytes = Vec::new();
        frame::append(&mut bytes, message, 0);
        let _ = host.send_with_files(&bytes, files);
    }
}
