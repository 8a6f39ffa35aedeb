//! Keeps other programs from writing a local file while it is checked and replaced.
//!
//! An `flock` keeps out other patches, in any process. On Linux a file lease keeps out every program: it is granted
//! only while no other has the file open for writing, and a program that then opens the file has to wait.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek};
use std::path::Path;

use sys::files::{self, Access};
use sys::lease::Lease;

use super::overwrite;
use crate::workspace::environment::{Hold, Metadata};

pub struct HeldFile {
    lease: Option<Lease>,
    file: File,
    replacement: Option<File>,
}

impl HeldFile {
    pub fn new(path: &Path, for_writing: bool) -> io::Result<Self> {
        let mut held = Self::locked(path, for_writing)?;
        match Lease::take(&held.file, for_writing) {
            // A write lease is refused even if the file only has a reader, such as `tail -f`. Take a read lease to
            // check that there is no writer, and then make do with the lock.
            Err(error) if for_writing && error.kind() == io::ErrorKind::WouldBlock => {
                drop(held);
                drop(Self::new(path, false)?);
                Self::locked(path, true)
            }
            lease => {
                held.lease = lease?;
                Ok(held)
            }
        }
    }

    fn locked(path: &Path, for_writing: bool) -> io::Result<Self> {
        Ok(Self {
            lease: None,
            file: locked(path, if for_writing { Access::ReadWrite } else { Access::Read })?,
            replacement: None,
        })
    }
}

impl Hold for HeldFile {
    fn metadata(&self) -> io::Result<Metadata> {
        files::metadata_of(&self.file)
    }

    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        (&self.file).rewind()?;
        Ok(Box::new(&self.file))
    }

    fn overwrite(&self, content: &mut dyn Read) -> io::Result<()> {
        overwrite(&self.file, content)
    }

    fn extend_to(&mut self, replacement: &Path) -> io::Result<()> {
        self.replacement = Some(locked(replacement, Access::Read)?);
        Ok(())
    }

    fn is_wanted(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.is_broken(&self.file))
    }
}

impl Drop for HeldFile {
    /// Unlocks explicitly. Closing is not enough while a process that is just being started shares the descriptor.
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release(&self.file);
        }
        for file in self.replacement.iter().chain([&self.file]) {
            let _ = file.unlock();
        }
    }
}

fn locked(path: &Path, access: Access) -> io::Result<File> {
    let file = files::open(path, access)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
        // Some network file systems have no locks. The file's content is still compared.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}
