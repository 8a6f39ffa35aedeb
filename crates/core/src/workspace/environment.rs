//! An environment is a machine, local or remote, that files and commands are on. This file has the [`FileSystem`]
//! interface that both kinds implement, and connects to one.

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

/// The most file calls at once on a remote machine. Each holds a thread, and a dead machine must not take them all.
const MAX_REMOTE_CALLS: usize = 32;

/// A file that is about to get new content.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub path: &'a Path,
    pub writable: &'a Writable<'a>,
}

/// The folders that one call may write to. A file is changed in place only if all its hard links are inside them.
pub struct Writable<'a> {
    pub roots: &'a [PathBuf],
    /// How many of each file's hard links are inside `roots`, by inode.
    /// Counting is slow, so it is done once, on demand.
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
    /// The original has other hard links, or an owner or attribute that the new file cannot be given. So the original
    /// has to be overwritten in place.
    Partial,
    /// The original has a hard link outside the writable roots.
    /// The new file replaces it anyway, and that link keeps the old content.
    Detached,
}

/// A file that other writers are kept away from, as far as its system allows, until this is dropped.
pub trait Hold {
    fn metadata(&self) -> io::Result<Metadata>;
    fn open(&self) -> io::Result<Box<dyn Read + '_>>;
    /// Gives the file new content in place. It must have been held with `for_writing`.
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

/// The files and commands of a connected machine. Paths are absolute and free of links, and no call follows a link.
/// Calls block.
pub trait FileSystem: Send + Sync {
    fn cwd(&self) -> &Path;
    fn default_shell(&self) -> &str;
    /// Whether this is the machine that the host runs on.
    fn is_local(&self) -> bool;
    /// Turns a command for this machine into the local process that runs it.
    fn launch(self: Arc<Self>, launch: Launch, terminal: bool) -> Launch;
    /// How many threads a search should use.
    fn parallelism(&self) -> usize;

    /// Reads an environment variable of the user on that machine. `host_env` holds the variables of the host process.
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
    /// Keeps other writers away from a file. Fails with `WouldBlock` if another program is writing it.
    fn hold(&self, path: &Path, for_writing: bool) -> io::Result<Box<dyn Hold + '_>>;
    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()>;
    fn symlink(&self, target: &Path, link: &Path) -> io::Result<()>;
    fn hard_link(&self, path: &Path, link: &Path) -> io::Result<()>;
    /// Replaces `to`, atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Renames a file without replacing another. Fails with `AlreadyExists` if `to` exists.
    fn rename_to_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        files::link_and_remove(self, from, to)
    }
    /// Replaces `to` atomically, and returns the path at which the replaced file can now be found.
    fn swap(&self, from: &Path, to: &Path) -> io::Result<PathBuf> {
        files::back_up_and_rename(self, from, to)
    }
    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()>;
}

pub struct Environment {
    pub spec: EnvironmentSpec,
    /// The environment's own sandbox, or else the workspace's.
    pub sandbox: Sandbox,
    /// Limits the file calls that run at once on a remote machine. `None` for the local one.
    pub remote_calls: Option<Arc<Semaphore>>,
    place: Place,
    boundary: tokio::sync::OnceCell<Arc<Boundary>>,
    /// Whether the working folder takes several spellings for one name, such as by ignoring case.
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

    /// Returns the environment's file system. A remote one is connected on first use,
    /// and again after a lost connection.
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
                // Calls that queued behind a failed attempt share its error,
                // so that none waits for several timeouts in a row.
                Some(Err(error)) if waited => Err(error.clone()),
                // Boxed, because this large future would otherwise add to the size of every call that waits in a queue.
                _ => Ok(slot.insert(Box::pin(Connection::open(target, &self.spec.cwd, host_env)).await).clone()? as _),
            }
        };
        let closed = || Code::Closed.error("This workspace has been closed.");
        self.closed.run_until_cancelled(connect).await.ok_or_else(closed)?
    }

    /// Works out what `sandbox` allows on this machine. Without one, the environment's own is used, and that is cached.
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
