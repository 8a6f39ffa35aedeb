//! Undoes a change to a protected file, and puts it back.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use sys::files::{self as disk, Access};
use tokio::sync::OnceCell;

use crate::workspace::sandbox::protected;
use crate::workspace::sandbox::snapshot::{self, Content, FileState, Snapshot};

/// No settings file is larger, and a command can make a sparse one of any size in an instant.
const MAX_KEPT_BYTES: u64 = 64 << 20;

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
    pub after: Option<FileState>,
    copy: PathBuf,
    /// Why it could not be undone.
    pub failure: Option<String>,
}

impl Undone {
    /// Takes each of `paths` from its state in `after` back to that in `before`. The paths are sorted, so a link that has
    /// taken a folder's place goes before the folder's files come back. Blocks.
    pub fn new(paths: Vec<&PathBuf>, before: &Snapshot, after: &Snapshot, keep_in: &Path) -> Self {
        let kept_in = keep_in.join(format!("undone-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]));
        let undo_one = |(number, path): (usize, &PathBuf)| {
            let copy = kept_in.join(format!("{}-{}", number + 1, path.file_name().unwrap_or_default().display()));
            let failure = undo(path, before.get(path), after.get(path), &copy).err().map(|error| error.to_string());
            Change { path: path.clone(), after: after.get(path).cloned(), copy, failure }
        };
        let changes = paths.into_iter().enumerate().map(undo_one).collect();
        Self { changes, kept_in, is_redone: OnceCell::new() }
    }

    /// Blocks.
    pub(super) fn redo(&self) -> io::Result<()> {
        self.changes.iter().try_for_each(|Change { path, after, copy, .. }| match after {
            None => snapshot::remove(path),
            Some(FileState { content: Content::Unknown, metadata }) => {
                snapshot::replace(path, &mut File::open(copy)?, metadata.mode)
            }
            Some(state) => state.restore(path),
        })
    }
}

/// Keeps the changed content in `copy` first, because the change may have been the user's own.
fn undo(path: &Path, before: Option<&FileState>, after: Option<&FileState>, copy: &Path) -> io::Result<()> {
    after.map(|after| keep(path, after, copy)).transpose()?;
    if let Some(before) = before.filter(|before| before.content != Content::Unknown || after.is_none()) {
        return before.restore(path);
    }
    snapshot::remove(path)?;
    // The folders that the command made for the file go with it, if they are empty.
    let mut made = path.ancestors().skip(1).take_while(|folder| folder.ancestors().any(protected::is_settings));
    let _ = made.try_for_each(|folder| disk::remove(folder, true));
    Ok(())
}

fn keep(path: &Path, state: &FileState, copy: &Path) -> io::Result<()> {
    sys::private::create_dir_all(copy.parent().unwrap_or(copy))?;
    match &state.content {
        Content::Bytes(bytes) => fs::write(copy, bytes),
        Content::Link(target) => fs::write(copy, target.as_os_str().as_encoded_bytes()),
        Content::Unknown => {
            // A file that cannot be read was not written by the user's editor, and must not stay for that reason.
            let Ok(file) = disk::open(path, Access::Read) else { return Ok(()) };
            io::copy(&mut io::Read::take(file, MAX_KEPT_BYTES), &mut File::create(copy)?).map(drop)
        }
    }
}
