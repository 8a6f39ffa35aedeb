//! Writes a patch's changes. New contents are written beside their files first and then renamed into place, so a crash
//! leaves each file whole, and an error can be undone.

use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::error::{Code, Result};
use crate::workspace::environment::{Kind, Metadata, Site};
use crate::workspace::files::{create_parents, temporary_name};

pub struct Change {
    /// What is at the path now.
    pub before: Option<Metadata>,
    /// The new bytes and the file whose mode they get, or `None` to delete.
    pub content: Option<(Vec<u8>, Option<Metadata>)>,
}

enum Undo {
    Remove(PathBuf),
    RemoveFolder(PathBuf),
    Rename { from: PathBuf, to: PathBuf },
}

pub fn commit(site: &dyn Site, changes: IndexMap<PathBuf, Change>) -> Result<()> {
    let mut transaction = Transaction { site, undo: Vec::new(), backups: Vec::new() };
    let Err((path, error)) = transaction.run(&changes) else {
        transaction.backups.iter().for_each(|backup| drop(site.remove(backup, false)));
        return Ok(());
    };
    let outcome = match transaction.roll_back() {
        Ok(()) => "Nothing was changed.".into(),
        Err(error) => {
            format!("The patch could not be undone ({error}), so some files may have changed. Each is whole.")
        }
    };
    Err(Code::PatchFailed.error(format!("{}: {error}. {outcome}", path.display())))
}

struct Transaction<'a> {
    site: &'a dyn Site,
    undo: Vec<Undo>,
    backups: Vec<PathBuf>,
}

impl Transaction<'_> {
    fn run<'c>(&mut self, changes: &'c IndexMap<PathBuf, Change>) -> Result<(), (&'c Path, io::Error)> {
        let mut staged = Vec::new();
        for (path, change) in changes {
            if let Some((bytes, like)) = &change.content {
                staged.push((path, change, self.stage(path, bytes, like.as_ref()).map_err(|error| (&**path, error))?));
            }
        }
        for (path, change, temporary) in staged {
            self.put_in_place(path, change.before.as_ref(), &temporary).map_err(|error| (&**path, error))?;
        }
        // Last, so that a crash in the middle of a move leaves two copies and not none.
        for (path, _) in changes.iter().filter(|(_, change)| change.content.is_none() && change.before.is_some()) {
            let backup = temporary_name(path);
            self.site.rename(path, &backup).map_err(|error| (&**path, error))?;
            self.keep_backup(backup, path);
        }
        Ok(())
    }

    fn stage(&mut self, path: &Path, bytes: &[u8], like: Option<&Metadata>) -> io::Result<PathBuf> {
        let (mut made, temporary) = (Vec::new(), temporary_name(path));
        let parents = create_parents(self.site, path, &mut made);
        self.undo.extend(made.into_iter().map(Undo::RemoveFolder));
        parents?;
        self.undo.push(Undo::Remove(temporary.clone()));
        self.site.create(&temporary, &mut &*bytes, like).map(|()| temporary)
    }

    fn put_in_place(&mut self, path: &Path, before: Option<&Metadata>, temporary: &Path) -> io::Result<()> {
        let Some(before) = before else {
            return self.site.rename(temporary, path).map(|()| self.undo.push(Undo::Remove(path.into())));
        };
        let backup = temporary_name(path);
        self.undo.push(Undo::Remove(backup.clone()));
        // A second name costs no space. Not every file system has them.
        self.site.hard_link(path, &backup).or_else(|_| match before.kind {
            Kind::Symlink => self.site.symlink(&self.site.read_link(path)?, &backup),
            _ => self.site.create(&backup, &mut self.site.open(path)?, Some(before)),
        })?;
        self.site.rename(temporary, path)?;
        self.undo.pop();
        self.keep_backup(backup, path);
        Ok(())
    }

    fn keep_backup(&mut self, backup: PathBuf, path: &Path) {
        self.undo.push(Undo::Rename { from: backup.clone(), to: path.into() });
        self.backups.push(backup);
    }

    /// Only a failure to put a file back counts: the rest is tidying.
    fn roll_back(self) -> io::Result<()> {
        let undo = |step| match step {
            Undo::Rename { from, to } => self.site.rename(&from, &to),
            Undo::Remove(path) => self
                .site
                .remove(&path, false)
                .or_else(|error| if error.kind() == io::ErrorKind::NotConnected { Err(error) } else { Ok(()) }),
            Undo::RemoveFolder(path) => self.site.remove(&path, true).or(Ok(())),
        };
        self.undo.into_iter().rev().map(undo).fold(Ok(()), Result::and)
    }
}
