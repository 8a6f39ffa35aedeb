//! The tree on macOS, which has no subreaper: orphans go to launchd, so the keeper has to look for them.
//!
//! A process belongs to the tree if its session or its parent is known to. One that starts a new session and loses its
//! parent between two scans escapes.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

use rustix::process::{Signal, getsid};

use crate::process::Pid;

/// How often the keeper scans for the tree's processes, since no signal reports the end of one that is not its child.
pub const RESCAN_INTERVAL: Option<Duration> = Some(Duration::from_millis(100));

/// A process id with its start time, so that a reused id is not mistaken for the process that had it before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    pid: Pid,
    started: (u64, u64),
}

struct Process {
    identity: Identity,
    parent: Pid,
    session: Pid,
}

#[derive(Default)]
pub struct Tree {
    members: HashSet<Identity>,
    /// The sessions that had a member at the last scan. A session's id is not reused while the session lasts.
    sessions: HashSet<Pid>,
}

impl Tree {
    pub fn new() -> io::Result<Self> {
        Ok(Self::default())
    }

    /// Adds a new command to the tree. On a terminal it leads a session of its own, so that session is recorded.
    pub fn adopt(&mut self, leader: Pid) {
        self.sessions.insert(leader);
    }

    pub(super) fn is_empty(&mut self, has_children: bool) -> bool {
        self.count() == 0 && !has_children
    }

    pub fn count(&mut self) -> u32 {
        self.look();
        self.members.len() as u32
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        self.look();
        for member in &self.members {
            member.pid.signal(signal);
        }
    }

    fn look(&mut self) {
        let keeper = Pid::own();
        let mut others: Vec<Process> = all_pids().filter(|pid| *pid != keeper).filter_map(describe).collect();
        let Self { members: known, sessions: known_sessions } = std::mem::take(self);
        let mut parents = HashSet::from([keeper]);
        loop {
            let belongs = |process: &mut Process| {
                known.contains(&process.identity)
                    || parents.contains(&process.parent)
                    || process.session == keeper
                    || known_sessions.contains(&process.session)
                    || self.sessions.contains(&process.session)
            };
            let found: Vec<_> = others.extract_if(.., belongs).collect();
            if found.is_empty() {
                return;
            }
            for process in found {
                parents.insert(process.identity.pid);
                self.sessions.insert(process.session);
                self.members.insert(process.identity);
            }
        }
    }
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let processes = all_pids().filter_map(describe);
    processes.filter(|process| process.parent == parent).map(|process| process.identity.pid).collect()
}

fn all_pids() -> impl Iterator<Item = Pid> {
    // SAFETY: with no buffer, this only returns a count.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids = vec![0; count.max(0) as usize + 256];
    // SAFETY: the buffer is as long as we say.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as libc::c_int) };
    pids.truncate(count.max(0) as usize);
    pids.into_iter().filter(|pid| *pid > 1).map(Pid)
}

/// `None` for a process that has ended or is not ours to inspect.
fn describe(pid: Pid) -> Option<Process> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the buffer is as long as we say, and is read only if the call filled all of it.
    let info = unsafe {
        (libc::proc_pidinfo(pid.0, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size) == size)
            .then(|| info.assume_init())
    }?;
    Some(Process {
        identity: Identity { pid, started: (info.pbi_start_tvsec, info.pbi_start_tvusec) },
        parent: Pid(info.pbi_ppid as i32),
        session: Pid(getsid(pid.valid()).ok()?.as_raw_pid()),
    })
}
