//! File calls that follow no link anywhere in their path, so a link swapped in after a path's check leads nowhere.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

pub use super::attributes::copy_attributes;
use crate::{Entry, Identity, Kind, Metadata, Owner};

/// The flags for opening a folder only to reach the names inside it. On Linux that works even if it cannot be listed.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY;

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
    ReadWrite,
}

/// Opens a file without ever waiting, even if a pipe was swapped in for it. A file under a lease gives `WouldBlock`.
pub fn open(path: &Path, access: Access) -> io::Result<File> {
    let access = match access {
        Access::Read => OFlags::RDONLY,
        Access::Write => OFlags::WRONLY,
        Access::ReadWrite => OFlags::RDWR,
    };
    Ok(open_exact(path, access | OFlags::NONBLOCK | OFlags::NOCTTY)?.into())
}

/// Creates a file for writing. Fails if the path exists.
pub fn create(path: &Path, mode: u32) -> io::Result<File> {
    let place = Place::of(path)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(fs::openat(place.folder, place.name, flags, Mode::from_raw_mode(mode as _))?.into())
}

pub fn metadata(path: &Path) -> io::Result<Metadata> {
    let place = Place::of(path)?;
    Ok(from_stat(fs::statat(place.folder, place.name, AtFlags::SYMLINK_NOFOLLOW)?))
}

/// Returns which file `path` names now, in one system call. Unlike the other calls, it follows links in the path's
/// folders, though not at its end.
pub fn identity(path: &Path) -> io::Result<Identity> {
    let metadata = path.symlink_metadata()?;
    Ok(Identity { inode: metadata.ino(), created: metadata.created().ok() })
}

pub fn metadata_of(file: &File) -> io::Result<Metadata> {
    Ok(from_stat(fs::fstat(file)?))
}

pub fn read_link(path: &Path) -> io::Result<PathBuf> {
    let place = Place::of(path)?;
    Ok(OsStr::from_bytes(fs::readlinkat(place.folder, place.name, Vec::new())?.as_bytes()).into())
}

pub fn list(path: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::Dir::new(open_exact(path, OFlags::DIRECTORY)?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Unknown => metadata(&path.join(name)).map_or(Kind::Other, |metadata| metadata.kind),
            #[allow(clippy::useless_conversion, reason = "a mode has 16 bits on macOS")]
            known => Kind::of_mode(known.as_raw_mode().into()),
        };
        entries.push(Entry { name: name.into(), kind });
    }
    Ok(entries)
}

pub fn create_dir(path: &Path, mode: u32) -> io::Result<()> {
    let place = Place::of(path)?;
    Ok(fs::mkdirat(place.folder, place.name, Mode::from_raw_mode(mode as _))?)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    let link = Place::of(link)?;
    Ok(fs::symlinkat(target, link.folder, link.name)?)
}

pub fn hard_link(path: &Path, link: &Path) -> io::Result<()> {
    let place = Place::of(path)?;
    let link = Place::of(link)?;
    Ok(fs::linkat(place.folder, place.name, link.folder, link.name, AtFlags::empty())?)
}

pub fn remove(path: &Path, is_directory: bool) -> io::Result<()> {
    let place = Place::of(path)?;
    Ok(fs::unlinkat(place.folder, place.name, if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let from = Place::of(from)?;
    let to = Place::of(to)?;
    Ok(fs::renameat(from.folder, from.name, to.folder, to.name)?)
}

/// Renames a file, and fails if `to` exists. Returns false if the file system has no such rename.
pub fn rename_to_new(from: &Path, to: &Path) -> io::Result<bool> {
    rename_with(from, to, RenameFlags::NOREPLACE)
}

/// Gives each file the other's name, in one step. Returns false if the file system cannot.
pub fn exchange(from: &Path, to: &Path) -> io::Result<bool> {
    rename_with(from, to, RenameFlags::EXCHANGE)
}

/// Tries to give `file` the owner of `like`, and returns whether it now has it. Only root may give a file away.
pub fn give_owner(file: &File, like: &Metadata) -> bool {
    let Owner { user, group } = like.owner;
    metadata_of(file).is_ok_and(|now| now.owner == like.owner) || fchown(file, Some(user), Some(group)).is_ok()
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(mode))
}

/// Sets a folder's mode without opening it for reading, which its owner may not be allowed to do.
pub fn set_folder_mode(path: &Path, mode: u32) -> io::Result<()> {
    Ok(fs::chmodat(open_exact(path, PASS_THROUGH)?, ".", Mode::from_raw_mode(mode as _), AtFlags::empty())?)
}

/// Calls `fsync`. On macOS, `File::sync_all` would also flush the drive's cache, which takes far longer.
pub fn sync(file: &File) -> io::Result<()> {
    Ok(fs::fsync(file)?)
}

/// A path split into its open parent folder and its last name, as the `*at` system calls take it.
struct Place<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> Place<'a> {
    fn of(path: &'a Path) -> io::Result<Self> {
        let folder = open_exact(path.parent().unwrap_or(path), PASS_THROUGH)?;
        Ok(Self { folder, name: path.file_name().unwrap_or(".".as_ref()) })
    }
}

fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<bool> {
    let from = Place::of(from)?;
    let to = Place::of(to)?;
    match fs::renameat_with(from.folder, from.name, to.folder, to.name, flags) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        renamed => Ok(renamed.map(|()| true)?),
    }
}

#[allow(clippy::unnecessary_cast, reason = "the widths of these fields differ between systems")]
fn from_stat(stat: fs::Stat) -> Metadata {
    Metadata {
        kind: Kind::of_mode(stat.st_mode as u32),
        size: stat.st_size as u64,
        mode: stat.st_mode as u32 & 0o7777,
        owner: Owner { user: stat.st_uid, group: stat.st_gid },
        modified_ms: stat.st_mtime as f64 * 1e3 + stat.st_mtime_nsec as f64 / 1e6,
        inode: stat.st_ino as u64,
        links: stat.st_nlink as u64,
    }
}

fn open_exact(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    match fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        // `openat2` is missing on an old kernel, and some containers filter it, so fall back to one name at a time.
        Err(Errno::NOSYS | Errno::PERM) => {}
        opened => return opened,
    }
    open_step_by_step(path, flags)
}

fn open_step_by_step(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let mut opened = fs::openat(CWD, "/", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        let flags = if names.peek().is_some() { PASS_THROUGH } else { flags };
        opened = fs::openat(opened, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    }
    Ok(opened)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_way_of_opening_follows_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("real")).unwrap();
        std::fs::write(root.join("real/file"), "").unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        std::os::unix::fs::symlink("file", root.join("real/link")).unwrap();
        for open in [open_exact, open_step_by_step] {
            let opens =
                ["real/file", "link/file", "real/link"].map(|path| open(&root.join(path), OFlags::RDONLY).is_ok());
            assert_eq!(opens, [true, false, false]);
        }
    }
}
