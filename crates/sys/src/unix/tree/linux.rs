//! The tree on Linux. As a subreaper, the keeper inherits every orphan, so the tree is exactly its descendants.

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io};

use rustix::process::{self, Signal};

use crate::process::Pid;

/// The keeper need not poll on Linux: the tree's last process is always its child, so its end brings a SIGCHLD.
pub const RESCAN_INTERVAL: Option<Duration> = None;

pub struct Tree;

impl Tree {
    pub fn new() -> io::Result<Self> {
        // Have the host's death send SIGCONT. A keeper that a command has stopped could not see the socket close.
        process::set_parent_process_death_signal(Some(Signal::CONT))?;
        process::set_child_subreaper(Some(process::getpid()))?;
        Ok(Self)
    }

    pub fn adopt(&mut self, _leader: Pid) {}

    pub(super) fn is_empty(&mut self, has_children: bool) -> bool {
        !has_children
    }

    pub fn count(&mut self) -> u32 {
        let mut unvisited = children(Pid::own());
        let mut count = 0;
        while let Some(pid) = unvisited.pop() {
            count += 1;
            unvisited.extend(children(pid));
        }
        count
    }

    /// Signals the keeper's own children and their groups. Only those ids cannot have been reused, since only the
    /// keeper reaps them. When they die, their children become the keeper's, for the next call to signal.
    pub(super) fn signal(&mut self, signal: Signal) {
        let mut groups = HashSet::new();
        for child in children(Pid::own()) {
            let group = process::getpgid(child.valid()).ok().filter(|group| *group != process::getpgrp());
            groups.extend(group.map(|group| Pid(group.as_raw_pid())));
            // SIGKILL also goes to the child itself, which could dodge a group's signal by changing groups. Other
            // signals go only to its group, so that it does not get them twice.
            if group.is_none() || signal == Signal::KILL {
                child.signal(signal);
            }
        }
        for group in groups {
            group.signal_group(signal);
        }
    }
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let lists: Vec<_> = (fs::read_dir(format!("/proc/{}/task", parent.0)).into_iter().flatten().flatten())
        .filter_map(|task| fs::read_to_string(task.path().join("children")).ok())
        .collect();
    if lists.is_empty() {
        return children_by_scanning(parent);
    }
    lists.iter().flat_map(|list| list.split(' ')).filter_map(|pid| pid.parse().ok()).map(Pid).collect()
}

/// Finds the children by reading every process's parent, for kernels built without `CONFIG_PROC_CHILDREN`.
fn children_by_scanning(parent: Pid) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The process's name, in parentheses, can hold anything, so split at the last `) `.
        // The state and the parent follow.
        let its_parent = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse() == Ok(parent.0);
        its_parent.then_some(Pid(pid))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scanning_finds_the_same_children() {
        let mut child = std::process::Command::new("sleep").arg("5").spawn().unwrap();
        let found = [children(Pid::own()), children_by_scanning(Pid::own())];
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(found, [[Pid(child.id() as i32)]; 2]);
    }
}
