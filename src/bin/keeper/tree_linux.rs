//! The tree on Linux. As a subreaper, the keeper inherits every orphan, so the tree is exactly its descendants.

use std::collections::HashSet;
use std::fs;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp};

/// Every end of the tree comes with a SIGCHLD.
pub const RESCAN_MS: Option<u16> = None;

pub struct Tree;

impl Tree {
    pub fn new() -> nix::Result<Self> {
        // A keeper that a command has stopped could not see its host's socket close.
        nix::sys::prctl::set_pdeathsig(Signal::SIGCONT)?;
        nix::sys::prctl::set_child_subreaper(true).map(|()| Self)
    }

    pub fn adopt(&mut self, _leader: Pid) {}

    pub fn is_empty(&mut self, has_children: bool) -> bool {
        !has_children
    }

    pub fn count(&mut self) -> u32 {
        let mut unvisited = children(Pid::this());
        let mut count = 0;
        while let Some(pid) = unvisited.pop() {
            count += 1;
            unvisited.extend(children(pid));
        }
        count
    }

    /// Signals the keeper's own children and their groups. Only those ids cannot have been reused, since only we
    /// reap them. Their deaths hand us the next generation.
    pub fn signal(&mut self, signal: Signal) {
        let mut groups = HashSet::new();
        for child in children(Pid::this()) {
            let group = getpgid(Some(child)).ok().filter(|group| *group != getpgrp());
            groups.extend(group);
            // A child can dodge its group's signal by changing groups, but must not get a polite one twice.
            if group.is_none() || signal == Signal::SIGKILL {
                let _ = kill(child, signal);
            }
        }
        for group in groups {
            let _ = killpg(group, signal);
        }
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let lists: Vec<_> = (fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten())
        .filter_map(|task| fs::read_to_string(task.path().join("children")).ok())
        .collect();
    if lists.is_empty() {
        return children_by_scanning(parent);
    }
    lists.iter().flat_map(|list| list.split(' ')).filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

/// For kernels built without `CONFIG_PROC_CHILDREN`.
fn children_by_scanning(parent: Pid) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, can hold anything. The state and the parent follow it.
        let its_parent =
            String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse() == Ok(parent.as_raw());
        its_parent.then(|| Pid::from_raw(pid))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scanning_finds_the_same_children() {
        let mut child = std::process::Command::new("sleep").arg("5").spawn().unwrap();
        let found = [children(Pid::this()), children_by_scanning(Pid::this())];
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(found, [[Pid::from_raw(child.id() as i32)]; 2]);
    }
}
