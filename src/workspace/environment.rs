//! The one interface that the local machine and a remote one both have.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::local::Local;
use super::sandbox::{Rights, Sandbox};
use super::scope::on_site;
use super::ssh::{Connection, SshTarget};
use crate::error::{Code, Result};
use crate::exec::Launch;

/// File calls at once. Each holds a thread, so a dead host must not get them all.
const MAX_FILE_CALLS: usize = 8;

#[derive(Clone)]
pub struct EnvironmentSpec {
    pub id: String,
    pub cwd: String,
    pub ssh: Option<SshTarget>,
    pub shell: Option<String>,
    pub sandbox: Sandbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Other,
}

impl Kind {
    pub fn of_mode(mode: u32) -> Self {
        match mode & 0o170_000 {
            0o100_000 => Self::File,
            0o040_000 => Self::Directory,
            0o120_000 => Self::Symlink,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    pub kind: Kind,
    pub size: u64,
    pub mode: u32,
    pub owner: (u32, u32),
    pub modified_ms: f64,
}

pub struct Entry {
    pub name: PathBuf,
    pub kind: Kind,
}

/// A machine that has been reached. Paths are absolute and free of links, and no call follows one. Calls block.
pub trait Site: Send + Sync {
    fn cwd(&self) -> &Path;
    fn default_shell(&self) -> &str;
    /// Whether the operating system can hold a command to a sandbox.
    fn can_confine(&self) -> bool;
    /// Turns a command for this machine into the local process that runs it.
    fn launch(self: Arc<Self>, launch: Launch, terminal: bool) -> Launch;
    /// How many threads a search should use.
    fn parallelism(&self) -> usize;

    fn metadata(&self, path: &Path) -> io::Result<Metadata>;
    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;
    fn list(&self, path: &Path) -> io::Result<Vec<Entry>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;
    /// Makes a file that does not exist yet, with the mode, and if possible the owner, of `like`.
    fn create(&self, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()>;
    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()>;
    fn symlink(&self, target: &Path, link: &Path) -> io::Result<()>;
    fn hard_link(&self, path: &Path, link: &Path) -> io::Result<()>;
    /// Replaces `to`, atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()>;
}

pub struct Environment {
    pub spec: EnvironmentSpec,
    pub file_calls: Arc<Semaphore>,
    /// Held while files change, so that two edits of one file cannot lose each other.
    pub editing: parking_lot::Mutex<()>,
    place: Place,
    /// Resolved once, so that a link made later cannot move a root.
    rights: tokio::sync::OnceCell<Rights>,
    pub closed: CancellationToken,
}

enum Place {
    Local(Arc<Local>),
    Remote(SshTarget, tokio::sync::Mutex<Option<Result<Arc<Connection>>>>),
}

impl Environment {
    pub fn new(spec: EnvironmentSpec) -> Result<Arc<Self>> {
        let place = match &spec.ssh {
            Some(target) => Place::Remote(target.clone(), Default::default()),
            None => Place::Local(Arc::new(Local::new(&spec.cwd).map_err(|error| {
                Code::InvalidArguments.error(format!("The workspace folder {:?} cannot be used: {error}", spec.cwd))
            })?)),
        };
        let file_calls = Arc::new(Semaphore::new(MAX_FILE_CALLS));
        Ok(Arc::new(Self {
            spec,
            file_calls,
            editing: Default::default(),
            place,
            rights: Default::default(),
            closed: CancellationToken::new(),
        }))
    }

    pub fn shell<'a>(&'a self, site: &'a dyn Site) -> &'a str {
        self.spec.shell.as_deref().unwrap_or(site.default_shell())
    }

    /// Connects on first use, and again after a drop.
    pub async fn connect(&self, host_env: &Arc<[u8]>) -> Result<Arc<dyn Site>> {
        let connect = async {
            let (target, slot) = match &self.place {
                Place::Local(local) => return Ok(local.clone() as Arc<dyn Site>),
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
                _ => Ok(slot.insert(Connection::open(target, &self.spec.cwd, host_env).await).clone()? as _),
            }
        };
        let closed = || Code::Closed.error("This workspace has been closed.");
        self.closed.run_until_cancelled(connect).await.ok_or_else(closed)?
    }

    /// What `sandbox` allows here, or else the environment's own.
    pub async fn rights(&self, site: &Arc<dyn Site>, sandbox: Option<&Sandbox>) -> Result<Rights> {
        let resolve = |sandbox: Sandbox| on_site(self, site, move |site| Ok(sandbox.resolve(site)?));
        match sandbox {
            Some(sandbox) => resolve(sandbox.clone()).await,
            None => self.rights.get_or_try_init(|| resolve(self.spec.sandbox.clone())).await.cloned(),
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
