//! A temporary folder that only its user can enter, and that goes away even if the host gets SIGKILL.
//!
//! While any such folder exists, one keeper that runs no command holds the list of them all.
//! It removes them when its socket closes.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use sys::private::{create_temporary_dir, remove_tree};
use wire::keeper::ToKeeper;

use crate::program::{self, Process, Sender};

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { folders: BTreeSet::new(), keeper: None });

struct Registry {
    folders: BTreeSet<PathBuf>,
    keeper: Option<(Process, Sender)>,
}

pub struct PrivateFolder(PathBuf);

impl PrivateFolder {
    pub fn new() -> io::Result<Self> {
        let folder = Self(create_temporary_dir("agent-tack-")?);
        REGISTRY.lock().add(folder.path())?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Removes the folder and its contents now. This call blocks.
    pub fn remove(&self) {
        let _ = remove_tree(&self.0);
        REGISTRY.lock().forget(&self.0);
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        self.remove();
    }
}

impl Registry {
    fn add(&mut self, folder: &Path) -> io::Result<()> {
        self.folders.insert(folder.into());
        if self.keeper.as_ref().is_some_and(|(_, sender)| sender.send(&ToKeeper::RemoveAtExit(folder.into())).is_ok()) {
            return Ok(());
        }
        // Start a keeper and tell it every folder: either this is the first folder, or the last keeper was killed.
        let (process, sender, _) = program::start("keeper", &[], &[], None)?;
        for folder in &self.folders {
            sender.send(&ToKeeper::RemoveAtExit(folder.clone()))?;
        }
        self.keeper = Some((process, sender));
        Ok(())
    }

    fn forget(&mut self, folder: &Path) {
        if self.folders.remove(folder)
            && let Some((_, sender)) = &self.keeper
        {
            let _ = sender.send(&ToKeeper::Forget(folder.into()));
        }
        self.keeper.take_if(|_| self.folders.is_empty());
    }
}
