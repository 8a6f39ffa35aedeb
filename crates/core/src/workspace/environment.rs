//! The one interface that the local machine and a remote one both have.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use sys::{Entry, Kind, Metadata};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::files;
use super::local::Local;
use super::options::{EnvironmentSpec, SshTarget};
use super::sandbox::{Boundary, Sandbox};
use super::scope::on_file_system;
use super::ssh::Connection;
use crate::budget::Budget;
use crate::error::{Code, Result};
use crate::exec::Launch;

/// File calls at once on a remote host. Each holds a thread, so a dead host must not get them all.
const MAX_REMOTE_CALLS: usize = 32;

/// A file that is about to get new content.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub path: &'a Path,
    pub writable: &'a Writable<'a>,
}

/// Where one call may change a file under its other hard links.
pub struct Writable<'a> {
    pub roots: &'a [PathBuf],
    /// By inode, how many of a file's names are in the roots. Counting is slow, so it is done once, and only if need be.
    pub link_counts: OnceCell<HashMap<u64, u64>>,
    cancel: CancellationToken,
}

impl<'a> Writable<'a> {
    pub fn new(roots: &'a [PathBuf], cancel: CancellationToken) -> Self {
        Self { roots, link_counts: OnceCell::new(), cancel }
    }

    pub fn check_is_wanted(&self) -> io::Result<()> {
        if self.cancel.is_cancelled() { Err(io::Error::other("the call was aborted")) } else { Ok(()) }
    }
}

/// How well a new file can stand in for another.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Exact,
    /// The original has other hard links, or an owner or an attribute that cannot be given. It has to be overwritten.
    Partial,
    /// The original has a hard link outside the writable roots. The new file has to do, and that link keeps the old content.
    Detached,
}

/// A file that other writers are kept away from, as far as its system allows, until this is dropped.
pub trait Hold {
    fn metadata(&self) -> io::Result<Metadata>;
    fn open(&self) -> io::Result<Box<dyn Read + '_>>;
    /// Only if it was held for writing.
    fn overwrite(&self, content: &mut dyn Read) -> io::Result<()>;

    /// Also holds the file that is about to take this one's name.
    fn extend_to(&mut self, _replacement: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Whether a program is waiting to write this file, and would not see its replacement.
    fn is_wanted(&self) -> bool {
        false
    }
}

/// A machine that has been reached. Paths are absolute and free of links, and no call follows one. Calls block.
pub trait FileSystem: Send + Sync {
    fn cwd(&self) -> &Path;
    fn default_shell(&self) -> &str;
    /// Whether this is the machine that the host runs on.
    fn is_local(&self) -> bool;
    /// Turns a command for this machine into the local process that runs it.
    fn launch(self: Arc<Self>, launch: Launch, terminal: bool) -> Launch;
    /// How many threads a search should use.
    fn parallelism(&self) -> usize;

    /// A variable of the user's environment there. `host_env` is that of this machine.
    fn variable(&self, host_env: &[u8], name: &str) -> Option<String>;

    fn metadata(&self, path: &Path) -> io::Result<Metadata>;
    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;
    fn list(&self, path: &Path) -> io::Result<Vec<Entry>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;
    /// Makes a file that does not exist yet, with the mode, and if possible the owner, of `like`.
    fn create(&self, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()>;
    /// Makes a file that does not exist yet, with the mode, owner and extended attributes of `original`.
    fn create_stand_in(&self, path: &Path, content: &mut dyn Read, original: Original) -> io::Result<Likeness>;
    /// Gives an existing file new content. This is not atomic.
    fn overwrite(&self, path: &Path, content: &mut dyn Read) -> io::Result<()>;
    /// `WouldBlock` if another program is writing the file.
    fn hold(&self, path: &Path, for_writing: bool) -> io::Result<Box<dyn Hold + '_>>;
    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()>;
    fn symlink(&self, target: &Path, link: &Path) -> io::Result<()>;
    fn hard_link(&self, path: &Path, link: &Path) -> io::Result<()>;
    /// Replaces `to`, atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// `AlreadyExists` if `to` does.
    fn rename_to_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        files::link_and_remove(self, from, to)
    }
    /// Replaces `to`, atomically, and returns where the file that was there is now.
    fn swap(&self, from: &Path, to: &Path) -> io::Result<PathBuf> {
        files::back_up_and_rename(self, from, to)
    }
    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()>;
}

pub struct Environment {
    pub spec: EnvironmentSpec,
    /// The environment's own sandbox, or else the workspace's.
    pub sandbox: Sandbox,
    /// `None` for this machine.
    pub remote_calls: Option<Arc<Semaphore>>,
    place: Place,
    boundary: tokio::sync::OnceCell<Arc<Boundary>>,
    /// Whether its folder takes several spellings for one name.
    pub folds_names: tokio::sync::OnceCell<bool>,
    pub closed: CancellationToken,
}

enum Place {
    Local(Arc<Local>),
    Remote(SshTarget, tokio::sync::Mutex<Option<Result<Arc<Connection>>>>),
}

impl Environment {
    pub fn new(spec: EnvironmentSpec, default_sandbox: &Sandbox) -> Result<Arc<Self>> {
        let place = match &spec.ssh {
            Some(target) => Place::Remote(target.clone(), Default::default()),
            None => Place::Local(Arc::new(Local::new(&spec.cwd).map_err(|error| {
                Code::InvalidArguments.error(format!("The workspace folder {:?} cannot be used: {error}", spec.cwd))
            })?)),
        };
        let remote_calls = spec.ssh.as_ref().map(|_| Arc::new(Semaphore::new(MAX_REMOTE_CALLS)));
        Ok(Arc::new(Self {
            sandbox: spec.sandbox.as_ref().unwrap_or(default_sandbox).clone(),
            spec,
            remote_calls,
            place,
            boundary: Default::default(),
            folds_names: Default::default(),
            closed: CancellationToken::new(),
        }))
    }

    pub fn shell<'a>(&'a self, fs: &'a dyn FileSystem) -> &'a str {
        self.spec.shell.as_deref().unwrap_or(fs.default_shell())
    }

    /// Connects on first use, and again after a drop.
    pub async fn connect(&self, host_env: &Arc<[u8]>) -> Result<Arc<dyn FileSystem>> {
        let connect = async {
            let (target, slot) = match &self.place {
                Place::Local(local) => return Ok(local.clone() as Arc<dyn FileSystem>),
                Place::Remote(target, slot) => (target, slot),
            };
            let (mut slot, waited) = match slot.try_lock() {
                Ok(slot) => (slot, false),
                Err(_) => (slot.lock().await, true),
            };
            match &*slot {
                Some(Ok(connection)) if connection.is_alive() => Ok(connection.clone() as _),
                // Those who queued behind an attempt share its failure, so that none waits out many.
                Some(Err(error)) if waited => Err(error.clone()),
                // Boxed, because its future is large and would be part of every call that waits in a queue.
                _ => Ok(slot.insert(Box::pin(Connection::open(target, &self.spec.cwd, host_env)).await).clone()? as _),
            }
        };
        let closed = || Code::Closed.error("This workspace has been closed.");
        self.closed.run_until_cancelled(connect).await.ok_or_else(closed)?
    }

    /// What `sandbox` allows here, or else the environment's own.
    pub async fn boundary(
        &self,
        fs: &Arc<dyn FileSystem>,
        budget: &Budget,
        sandbox: Option<&Sandbox>,
        host_env: &Arc<[u8]>,
    ) -> Result<Arc<Boundary>> {
        let resolve = |sandbox: Sandbox| {
            let host_env = host_env.clone();
            on_file_system(self, fs, budget, move |fs| Ok(Arc::new(Boundary::new(&sandbox, fs, &host_env)?)))
        };
        match sandbox {
            Some(sandbox) => resolve(sandbox.clone()).await,
            None => self.boundary.get_or_try_init(|| resolve(self.sandbox.clone())).await.cloned(),
        }
    }

    pub async fn close(&self) {
        self.closed.cancel();
        if let Place::Remote(_, slot) = &self.place
            && let Some(Ok(connection)) = slot.lock().await.take()
        {
            connection.close().await;
        }
    }
}
