//! Writes a patch's changes, unless another program has changed a file since it was read.
//!
//! New contents are written beside their files first and then renamed into place, so a crash leaves each file whole,
//! and an error can be undone. A file that a copy cannot stand in for, such as one with a second hard link, is
//! overwritten in place.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::error::{Code, Error};
use crate::workspace::environment::{FileSystem, Hold, Likeness, Metadata, Original, Writable};
use crate::workspace::files::{create_parents, temporary_name};
use crate::workspace::spelling::true_name;

pub type Changes = IndexMap<PathBuf, Change>;

pub struct Change {
    /// What is at the path before the patch.
    pub before: Option<Metadata>,
    /// The bytes that were read there, if the patch builds on them.
    pub read: Option<Vec<u8>>,
    /// The new content, or `None` to delete the file.
    pub content: Option<Content>,
    /// The file's new name, if it differs only in ways that the file system ignores, such as letter case.
    pub respelled: Option<PathBuf>,
}

pub struct Content {
    pub bytes: Vec<u8>,
    /// The file that this content is a new version of, and whose mode, attributes and links it keeps. That file has
    /// been read.
    pub origin: Option<PathBuf>,
}

pub enum Failure {
    /// Another program has changed this file, or is changing it. Nothing was changed, so the patch can be tried again.
    Conflict(PathBuf),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Writes the changes. Returns the paths that no longer share their content with hard links outside the `writable`
/// roots.
pub fn commit<'a>(
    fs: &'a dyn FileSystem,
    changes: &'a Changes,
    writable: &'a Writable<'a>,
) -> Result<Vec<&'a Path>, Failure> {
    let mut transaction = Transaction {
        fs,
        changes,
        writable,
        detached: Vec::new(),
        held: HashMap::new(),
        undo: Vec::new(),
        leftovers: Vec::new(),
    };
    let Err(Stop { path, error }) = transaction.run() else {
        transaction.leftovers.iter().for_each(|leftover| drop(fs.remove(leftover, false)));
        return Ok(transaction.detached);
    };
    let outcome = match transaction.roll_back() {
        Ok(()) if error.kind() == ErrorKind::WouldBlock => return Err(Failure::Conflict(path.into())),
        Ok(()) => "Nothing was changed.".into(),
        Err(error) => {
            format!("The patch could not be undone ({error}), so some files may have changed. Each is whole.")
        }
    };
    Err(Code::PatchFailed.error(format!("{}: {error}. {outcome}", path.display())).into())
}

/// Why a transaction stopped. `WouldBlock` is a conflict with another writer.
struct Stop<'a> {
    path: &'a Path,
    error: io::Error,
}

fn at<'a>(path: &'a Path) -> impl Fn(io::Error) -> Stop<'a> {
    move |error| Stop { path, error }
}

/// Treats a file that has vanished or appeared since the patch was planned as a conflict with another program.
fn as_conflict(error: io::Error) -> io::Error {
    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) { conflict() } else { error }
}

fn conflict() -> io::Error {
    io::Error::new(ErrorKind::WouldBlock, "another program is changing it")
}

struct Transaction<'a> {
    fs: &'a dyn FileSystem,
    changes: &'a Changes,
    writable: &'a Writable<'a>,
    detached: Vec<&'a Path>,
    /// The holds that keep other writers off the files that were read.
    held: HashMap<&'a Path, Held<'a>>,
    undo: Vec<Undo<'a>>,
    /// The old files, to be removed once all has gone well.
    leftovers: Vec<PathBuf>,
}

struct Held<'a> {
    hold: Box<dyn Hold + 'a>,
    /// The file's metadata when its content was checked. `None` if the file is overwritten in place.
    metadata: Option<Metadata>,
}

#[derive(Default)]
struct Staged<'a> {
    /// Each path, and the file that is to take its place.
    renames: Vec<(&'a Path, PathBuf)>,
    overwrites: IndexMap<&'a Path, &'a [u8]>,
}

enum Undo<'a> {
    Remove(PathBuf),
    RemoveFolder(PathBuf),
    Rename { from: PathBuf, to: PathBuf },
    Overwrite(&'a Path),
}

impl<'a> Transaction<'a> {
    fn run(&mut self) -> Result<(), Stop<'a>> {
        let changes = self.changes;
        let mut staged = Staged::default();
        for (path, change) in changes {
            self.writable.check_is_wanted().map_err(at(path))?;
            change.content.iter().try_for_each(|content| self.stage(path, content, &mut staged)).map_err(at(path))?;
        }
        // Take the holds only after the slow work of staging, so that other writers are kept out for just a moment.
        for (path, change) in changes {
            self.writable.check_is_wanted().map_err(at(path))?;
            let overwrite = staged.overwrites.contains_key(&**path);
            change.read.iter().try_for_each(|_| self.hold(path, overwrite)).map_err(as_conflict).map_err(at(path))?;
        }
        for (index, (path, bytes)) in staged.overwrites.into_iter().enumerate() {
            // SFTP does not tell when two names are one file, so check that an earlier overwrite has not changed this
            // one.
            if index > 0 && !self.is_unchanged(path, self.held[path].hold.open()).map_err(at(path))? {
                return Err(at(path)(io::Error::other(
                    "it is a hard link to another file of this patch. Edit it under one name",
                )));
            }
            self.undo.push(Undo::Overwrite(path));
            self.overwrite(path, bytes).map_err(at(path))?;
        }
        for (path, temporary) in staged.renames {
            self.put_in_place(path, temporary).map_err(as_conflict).map_err(at(path))?;
        }
        // Last, so that a crash in the middle of a move leaves two copies and not none.
        for (path, _) in changes.iter().filter(|(_, change)| change.content.is_none() && change.before.is_some()) {
            let backup = temporary_name(path);
            self.fs
                .rename(path, &backup)
                .and_then(|()| self.set_aside(path, backup))
                .map_err(as_conflict)
                .map_err(at(path))?;
        }
        for (path, change) in changes.iter().filter(|(_, change)| change.content.is_some()) {
            change.respelled.iter().try_for_each(|name| self.respell(path, name)).map_err(at(path))?;
        }
        Ok(())
    }

    fn stage(&mut self, path: &'a Path, content: &'a Content, staged: &mut Staged<'a>) -> io::Result<()> {
        let mut made = Vec::new();
        let parents = create_parents(self.fs, path, &mut made);
        self.undo.extend(made.into_iter().map(Undo::RemoveFolder));
        parents?;

        let temporary = self.new_temporary(path);
        let Some(origin) = &content.origin else {
            self.fs.create(&temporary, &mut &*content.bytes, None)?;
            staged.renames.push((path, temporary));
            return Ok(());
        };
        let original = Original { path: origin, writable: self.writable };
        let likeness = self.fs.create_stand_in(&temporary, &mut &*content.bytes, original).map_err(as_conflict)?;
        self.detached.extend((likeness == Likeness::Detached).then_some(path));
        if likeness != Likeness::Partial {
            staged.renames.push((path, temporary));
            return Ok(());
        }
        // The stand-in stays until the end, so that a crash in mid-write leaves the whole new content beside the file.
        self.leftovers.push(temporary);
        staged.overwrites.insert(origin, &content.bytes);
        if origin != path {
            let link = self.new_temporary(path);
            self.fs.hard_link(origin, &link)?;
            staged.renames.push((path, link));
        }
        Ok(())
    }

    fn new_temporary(&mut self, beside: &Path) -> PathBuf {
        let temporary = temporary_name(beside);
        self.undo.push(Undo::Remove(temporary.clone()));
        temporary
    }

    /// Keeps other writers off the file, and checks that it still has the bytes that were read.
    fn hold(&mut self, path: &'a Path, overwrite: bool) -> io::Result<()> {
        let hold = self.fs.hold(path, overwrite)?;
        let metadata = hold.metadata()?;
        let same_mode = self.changes[path].before.is_some_and(|before| before.mode == metadata.mode);
        if !self.is_unchanged(path, hold.open())? || !same_mode || self.fs.metadata(path)?.inode != metadata.inode {
            return Err(conflict());
        }
        self.held.insert(path, Held { hold, metadata: (!overwrite).then_some(metadata) });
        Ok(())
    }

    /// Whether `file` has the bytes that were read at `path`.
    fn is_unchanged(&self, path: &Path, file: io::Result<Box<dyn Read + '_>>) -> io::Result<bool> {
        let read = self.changes[path].read.as_deref().unwrap_or_default();
        let mut now = Vec::with_capacity(read.len() + 1);
        file?.take(read.len() as u64 + 1).read_to_end(&mut now)?;
        Ok(now == read)
    }

    fn overwrite(&self, path: &Path, mut bytes: &[u8]) -> io::Result<()> {
        self.held.get(path).ok_or(ErrorKind::NotFound)?.hold.overwrite(&mut bytes)
    }

    fn put_in_place(&mut self, path: &'a Path, temporary: PathBuf) -> io::Result<()> {
        if self.changes[path].before.is_none() {
            self.fs.rename_to_new(&temporary, path)?;
            self.undo.push(Undo::Remove(path.into()));
            return Ok(());
        }
        self.held.get_mut(path).map_or(Ok(()), |held| held.hold.extend_to(&temporary))?;
        let backup = self.fs.swap(&temporary, path)?;
        // The old file may now have the temporary file's name. Do not remove that name on undo, or a failed undo would
        // lose the file.
        self.undo.retain(|step| !matches!(step, Undo::Remove(other) if *other == backup));
        self.set_aside(path, backup)
    }

    /// Records that the file at `path` has moved to `backup`. It is a conflict if that is not the file that was
    /// checked, or if another program is about to write it.
    fn set_aside(&mut self, path: &Path, backup: PathBuf) -> io::Result<()> {
        self.undo.push(Undo::Rename { from: backup.clone(), to: path.into() });
        if let Some(Held { hold, metadata: Some(checked) }) = self.held.get(path) {
            let is_replaced = !self.fs.metadata(&backup)?.is_same_version(checked);
            // SFTP has no inodes, and its times are whole seconds, so there the bytes are compared.
            let is_rewritten = checked.inode == 0 && !self.is_unchanged(path, self.fs.open(&backup))?;
            if is_replaced || is_rewritten || hold.is_wanted() {
                return Err(conflict());
            }
        }
        self.leftovers.push(backup);
        Ok(())
    }

    fn respell(&mut self, path: &Path, name: &Path) -> io::Result<()> {
        self.fs.rename(path, name)?;
        // Linux may take that for a rename of a file to itself, and do nothing. Then go through a temporary name.
        if true_name(self.fs, name)?.is_some() {
            let temporary = temporary_name(path);
            self.fs.rename(path, &temporary)?;
            self.fs.rename(&temporary, name).or_else(|error| self.fs.rename(&temporary, path).and(Err(error)))?;
        }
        Ok(())
    }

    /// Undoes the transaction. It fails if a file cannot be put back, or the connection is lost. Other failures to tidy
    /// up are ignored.
    fn roll_back(&mut self) -> io::Result<()> {
        let mut outcome = Ok(());
        for step in self.undo.iter().rev() {
            outcome = outcome.and(match step {
                Undo::Rename { from, to } => self.fs.rename(from, to),
                Undo::Overwrite(path) => self.overwrite(path, self.changes[*path].read.as_deref().unwrap_or_default()),
                Undo::Remove(_) | Undo::RemoveFolder(_) => Ok(()),
            });
        }
        // Removing needs a descriptor, and the held files may have taken the last one.
        self.held.clear();
        for step in self.undo.iter().rev() {
            let removed = match step {
                Undo::Remove(path) => self.fs.remove(path, false),
                Undo::RemoveFolder(path) => self.fs.remove(path, true),
                Undo::Rename { .. } | Undo::Overwrite(_) => Ok(()),
            };
            if removed.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotConnected) {
                outcome = outcome.and(removed);
            }
        }
        outcome
    }
}
