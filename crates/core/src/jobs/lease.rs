//! Tells which runners are alive. Each holds a lease, which is a locked file beside the database.
//!
//! The kernel frees the lock when its process dies, so a crashed runner's items can be taken at once, and a slow
//! runner's never are.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub struct Leases(PathBuf);

pub struct Lease {
    pub id: String,
    path: PathBuf,
    _lock: File,
}

impl Leases {
    pub fn beside(database: &Path) -> Self {
        Self(database.with_added_extension("leases"))
    }

    pub fn take(&self, job_id: &str) -> io::Result<Lease> {
        let id = format!("{job_id}.{}", uuid::Uuid::new_v4().simple());
        let path = self.0.join(&id);
        fs::create_dir_all(&self.0)?;
        // Lock the file before it gets its name, or another process could take it for a dead runner's lease.
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.as_file().lock()?;
        Ok(Lease { _lock: file.persist(&path)?, id, path })
    }

    pub fn any_held_for(&self, job_id: &str) -> bool {
        let mut ids =
            fs::read_dir(&self.0).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        ids.any(|id| id.starts_with(job_id) && self.is_held(&id))
    }

    /// Whether the lease's owner is alive. When in doubt the answer is yes, so that no item runs twice. A dead lease's
    /// file is removed.
    pub fn is_held(&self, id: &str) -> bool {
        let path = self.0.join(id);
        match File::open(&path).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => {
                let _ = fs::remove_file(path);
                false
            }
            Ok(Err(TryLockError::WouldBlock | TryLockError::Error(_))) => true,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
