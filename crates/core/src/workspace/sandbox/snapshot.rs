//! The content of protected files at one moment, and how it is put back. No link is ever followed.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sys::files::{self as disk, Access};
use sys::{Kind, Metadata};

use super::hide::is_dependency_folder;
use super::protected;
use crate::size::MIB;
use crate::workspace::files::temporary_name;

/// A larger file is known only by its metadata, and so is every file past the total.
pub const MAX_FILE_BYTES: u64 = MIB as u64;
const MAX_TOTAL_BYTES: u64 = 32 * MIB as u64;
const OWNER_RIGHTS: u32 = 0o700;

#[derive(Clone, Debug)]
pub struct FileState {
    pub metadata: Metadata,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    Bytes(Vec<u8>),
    Link(PathBuf),
    /// The file is too large to keep, or is no regular file.
    Unknown,
}

impl PartialEq for FileState {
    fn eq(&self, other: &Self) -> bool {
        let is_unknown = self.content == Content::Unknown || other.content == Content::Unknown;
        let is_same =
            if is_unknown { self.metadata.is_same_version(&other.metadata) } else { self.content == other.content };
        is_same && self.metadata.mode == other.metadata.mode
    }
}

impl FileState {
    /// Empty unless the file's bytes are known.
    pub fn bytes(&self) -> &[u8] {
        if let Content::Bytes(bytes) = &self.content { bytes } else { &[] }
    }

    /// Makes `path` such a file again. Blocks.
    pub fn restore(&self, path: &Path) -> io::Result<()> {
        match &self.content {
            Content::Bytes(bytes) => replace(path, &mut &bytes[..], self.metadata.mode),
            Content::Link(target) => put_in_place(path, |temporary| disk::symlink(target, temporary)),
            Content::Unknown => Err(io::Error::other("its earlier content was not kept")),
        }
    }
}

/// Every file at or below some roots. Folders themselves are not recorded.
pub type Snapshot = BTreeMap<PathBuf, FileState>;

/// Fails only for a shortage, such as of descriptors, after which a missing file would prove nothing. Blocks.
pub fn take(roots: impl IntoIterator<Item = PathBuf>) -> io::Result<Snapshot> {
    let mut snapshot = Snapshot::new();
    let mut room = MAX_TOTAL_BYTES;
    // The workspace's own files come first, so that a nested project's cannot take their room.
    let mut unvisited = VecDeque::from_iter(roots);
    unvisited.make_contiguous().sort_by_key(|root| root.components().count());
    while let Some(path) = unvisited.pop_front() {
        // Most roots do not exist, which the first call tells more cheaply.
        let Some(metadata) = unless_short(disk::identity(&path).and_then(|_| disk::metadata(&path)))? else { continue };
        let content = match metadata.kind {
            Kind::Directory => {
                let entries = unless_short(with_access_to(&path, || disk::list(&path)))?.unwrap_or_default();
                // An agent keeps whole checkouts in `worktrees`, whose own settings the index finds.
                let is_skipped = |it: &Path| is_dependency_folder(it) || it.ends_with(".claude/worktrees");
                let paths = entries.into_iter().map(|entry| path.join(entry.name));
                paths.filter(|it| !protected::is_inert(it) && !is_skipped(it)).for_each(|it| unvisited.push_front(it));
                continue;
            }
            Kind::Symlink => unless_short(disk::read_link(&path))?.map(Content::Link),
            Kind::File if metadata.size <= room.min(MAX_FILE_BYTES) => {
                room -= metadata.size;
                unless_short(read_small(&path))?.map(Content::Bytes)
            }
            Kind::File | Kind::Other => None,
        };
        snapshot.insert(path, FileState { metadata, content: content.unwrap_or(Content::Unknown) });
    }
    Ok(snapshot)
}

fn unless_short<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if sys::errors::is_shortage(&error) => Err(error),
        other => Ok(other.ok()),
    }
}

pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    disk::open(path, Access::Read)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

pub fn replace(path: &Path, content: &mut dyn Read, mode: u32) -> io::Result<()> {
    put_in_place(path, |temporary| {
        let mut file = disk::create(temporary, mode)?;
        io::copy(content, &mut file).and_then(|_| disk::set_mode(&file, mode))
    })
}

pub fn move_into_place(from: &Path, path: &Path) -> io::Result<()> {
    put_in_place(path, |temporary| disk::rename(from, temporary))
}

pub fn remove(path: &Path) -> io::Result<()> {
    with_access_to(path.parent().unwrap_or(path), || disk::remove(path, false))
}

fn put_in_place(path: &Path, mut make: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let missing: Vec<_> = folder.ancestors().take_while(|folder| disk::metadata(folder).is_err()).collect();
    missing.into_iter().rev().try_for_each(|folder| disk::create_dir(folder, 0o777))?;
    let temporary = temporary_name(path);
    // An empty folder in the file's place would stop the rename.
    let _ = disk::remove(path, true);
    let made = with_access_to(folder, || make(&temporary)).and_then(|()| disk::rename(&temporary, path));
    made.inspect_err(|_| drop(disk::remove(&temporary, false)))
}

/// A command can take the owner's rights off a folder, to keep its change from being seen or undone.
fn with_access_to<T>(folder: &Path, mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match work() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            disk::set_folder_mode(folder, disk::metadata(folder)?.mode | OWNER_RIGHTS)?;
            work()
        }
        other => other,
    }
}
