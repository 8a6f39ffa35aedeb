//! Undoes a change to a protected file, and puts it back. No content is ever lost on the way.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sys::files as disk;
use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::workspace::files::temporary_name;
use crate::workspace::sandbox::protected;
use crate::workspace::sandbox::snapshot::{self, Content, FileState, Snapshot};

/// The changes that one look has undone.
pub struct Undone {
    pub changes: Vec<Change>,
    /// The folder that has their content.
    pub kept_in: PathBuf,
    /// Whether the user has had them put back. Every command that was running shares the one answer.
    pub is_redone: OnceCell<bool>,
}

pub struct Change {
    pub path: PathBuf,
    /// `None` for a file that was removed.
    after: Option<FileState>,
    /// Where the changed content is now.
    copy: PathBuf,
    /// Why the change could not be undone.
    pub failure: Option<String>,
}

impl Undone {
    /// Takes each of `paths` from its state in `after` back to that in `before`. The paths are sorted, so a link that has
    /// taken a folder's place goes before the folder's files come back. Blocks.
    pub fn new(paths: Vec<PathBuf>, before: &Snapshot, after: &Snapshot, keep_in: &Path) -> Self {
        let kept_in = keep_in.join(format!("undone-{}", &Uuid::new_v4().simple().to_string()[..8]));
        let undo_one = |(number, path): (usize, PathBuf)| {
            let copy = kept_in.join(format!("{}-{}", number + 1, path.file_name().unwrap_or_default().display()));
            let mut change = Change { after: after.get(&path).cloned(), path, copy, failure: None };
            change.failure = change.undo(before.get(&change.path)).err().map(|error| error.to_string());
            change
        };
        let changes = paths.into_iter().enumerate().map(undo_one).collect();
        Self { changes, kept_in, is_redone: OnceCell::new() }
    }

    /// Blocks.
    pub(super) fn redo(&self) -> io::Result<()> {
        self.changes.iter().filter(|change| change.failure.is_none()).try_for_each(|change| match &change.after {
            None => snapshot::remove(&change.path),
            Some(state) if state.content == Content::Unknown => snapshot::move_into_place(&change.copy, &change.path),
            Some(state) => state.restore(&change.path),
        })
    }
}

impl Change {
    fn undo(&mut self, before: Option<&FileState>) -> io::Result<()> {
        if before.is_some_and(|before| before.content == Content::Unknown) {
            return Err(io::Error::other("its earlier content was not kept"));
        }
        // The change may have been the user's own, so its content is kept first.
        let is_still_there = self.keep()?;
        if let Some(before) = before {
            return before.restore(&self.path);
        }
        if is_still_there {
            snapshot::remove(&self.path)?;
        }
        // The folders that the command made for the file go with it, if they are empty.
        let mut made =
            self.path.ancestors().skip(1).take_while(|folder| folder.ancestors().any(protected::is_settings));
        let _ = made.try_for_each(|folder| disk::remove(folder, true));
        Ok(())
    }

    /// Returns whether the changed file is still in its place.
    fn keep(&mut self) -> io::Result<bool> {
        let Some(after) = &self.after else { return Ok(false) };
        let saved = sys::private::create_dir_all(self.copy.parent().unwrap_or(&self.copy)).and_then(|()| match &after
            .content
        {
            Content::Bytes(bytes) => fs::write(&self.copy, bytes).map(|()| true),
            Content::Link(target) => fs::write(&self.copy, target.as_os_str().as_encoded_bytes()).map(|()| true),
            Content::Unknown => disk::rename(&self.path, &self.copy).map(|()| false),
        });
        // The state folder may be on another disk, or full. Under another name, nothing obeys the file.
        saved.or_else(|_| {
            self.copy = temporary_name(&self.path);
            disk::rename(&self.path, &self.copy).map(|()| false)
        })
    }
}
