//! Keeps other patches off a remote file while it is checked and replaced. SFTP has no locks, but only one client can
//! make a folder of a given name.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::Connection;
use crate::workspace::environment::{FileSystem, Hold, Metadata};
use crate::workspace::files::temporary_name;
use crate::workspace::resolve::existing;

/// A lock that is this old was left by a client that has gone.
const STALE_MS: f64 = 30_000.0;

pub struct HeldFile<'a> {
    connection: &'a Connection,
    path: PathBuf,
    lock: PathBuf,
}

impl<'a> HeldFile<'a> {
    pub fn new(connection: &'a Connection, path: &Path) -> io::Result<Self> {
        let name = Uuid::new_v5(&Uuid::NAMESPACE_OID, path.file_name().unwrap_or_default().as_encoded_bytes());
        let lock = path.with_file_name(format!(".agent-tack-{}.lock", name.simple()));
        if connection.create_dir(&lock, 0o700).is_ok() {
            return Ok(Self { connection, path: path.into(), lock });
        }
        // Read the remote clock from a new folder's time, because it may differ from ours. If this folder cannot be
        // made either, the first failure was not due to a lock.
        let clock = temporary_name(path);
        connection.create_dir(&clock, 0o700)?;
        let now = connection.metadata(&clock);
        connection.remove(&clock, true)?;
        let now_ms = now?.modified_ms;
        if existing(connection, &lock)?.is_some_and(|lock| now_ms - lock.modified_ms > STALE_MS) {
            let _ = connection.remove(&lock, true);
        }
        Err(io::ErrorKind::WouldBlock.into())
    }
}

impl Hold for HeldFile<'_> {
    fn metadata(&self) -> io::Result<Metadata> {
        self.connection.metadata(&self.path)
    }

    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        self.connection.open(&self.path)
    }

    fn overwrite(&self, content: &mut dyn Read) -> io::Result<()> {
        self.connection.overwrite(&self.path, content)
    }
}

impl Drop for HeldFile<'_> {
    fn drop(&mut self) {
        let _ = self.connection.remove(&self.lock, true);
    }
}
