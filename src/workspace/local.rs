//! This machine. Every path is opened without following any link, so one swapped in after the check leads nowhere.

mod attributes;
mod hold;
mod links;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::environment::{Entry, Hold, Kind, Likeness, Metadata, Original, Site};
use super::files;
use super::resolve::resolve;
use crate::exec::Launch;

/// Enough to name things inside a folder, also one that cannot be listed.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY;

pub struct Local {
    cwd: PathBuf,
}

impl Local {
    pub fn new(cwd: &str) -> io::Result<Self> {
        // Linux leaves each name spelled as it was given.
        let cwd = resolve(&Self { cwd: "/".into() }, &std::fs::canonicalize(cwd)?, true)?;
        if cwd.is_dir() { Ok(Self { cwd }) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }
}

impl Site for Local {
    fn cwd(&self) -> &Path {
        &self.cwd
    }

    fn default_shell(&self) -> &str {
        "bash"
    }

    #[cfg(target_os = "linux")]
    fn can_confine(&self) -> bool {
        use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Truncate).is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn can_confine(&self) -> bool {
        false
    }

    fn launch(self: Arc<Self>, launch: Launch, _terminal: bool) -> Launch {
        launch
    }

    fn parallelism(&self) -> usize {
        std::thread::available_parallelism().map_or(1, usize::from).min(8)
    }

    fn variable(&self, host_env: &[u8], name: &str) -> Option<String> {
        crate::exec::host_variable(host_env, name).map(str::to_owned)
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let (folder, name) = parent(path)?;
        Ok(metadata_of(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let (folder, name) = parent(path)?;
        Ok(OsStr::from_bytes(fs::readlinkat(folder, name, Vec::new())?.as_bytes()).into())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::new(open_exact(path, OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => continue,
                FileType::Unknown => self.metadata(&path.join(name)).map_or(Kind::Other, |metadata| metadata.kind),
                #[allow(clippy::useless_conversion)]
                known => Kind::of_mode(known.as_raw_mode().into()),
            };
            entries.push(Entry { name: name.into(), kind });
        }
        Ok(entries)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(open_file(path, OFlags::RDONLY)?))
    }

    fn create(&self, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()> {
        let file = create_file(path, content, if like.is_some() { 0o600 } else { 0o666 })?;
        let Some(like) = like else { return Ok(()) };
        give_owner(&file, like);
        finish(&file, like)
    }

    fn create_stand_in(&self, path: &Path, content: &mut dyn Read, original: Original) -> io::Result<Likeness> {
        let like = self.metadata(original.path)?;
        let file = create_file(path, content, 0o600)?;
        let has_owner = give_owner(&file, &like);
        let has_attributes = open_file(original.path, OFlags::RDONLY)
            .is_ok_and(|original| attributes::copy_all(&original, &file).is_ok());
        finish(&file, &like)?;
        if !links::are_all_writable(self, original, &like)? {
            return Ok(Likeness::Detached);
        }
        Ok(if has_owner && has_attributes && like.links <= 1 { Likeness::Exact } else { Likeness::Partial })
    }

    fn overwrite(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        overwrite(&open_file(path, OFlags::WRONLY)?, content)
    }

    fn hold(&self, path: &Path, for_writing: bool) -> io::Result<Box<dyn Hold + '_>> {
        Ok(Box::new(hold::HeldFile::new(path, for_writing)?))
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        let (folder, name) = parent(path)?;
        Ok(fs::mkdirat(folder, name, Mode::from_raw_mode(mode as _))?)
    }

    fn symlink(&self, target: &Path, link: &Path) -> io::Result<()> {
        let (folder, name) = parent(link)?;
        Ok(fs::symlinkat(target, folder, name)?)
    }

    fn hard_link(&self, path: &Path, link: &Path) -> io::Result<()> {
        let (path, link) = (parent(path)?, parent(link)?);
        Ok(fs::linkat(path.0, path.1, link.0, link.1, AtFlags::empty())?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (from, to) = (parent(from)?, parent(to)?);
        Ok(fs::renameat(from.0, from.1, to.0, to.1)?)
    }

    fn rename_to_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        if rename_with(from, to, RenameFlags::NOREPLACE)? { Ok(()) } else { files::link_and_remove(self, from, to) }
    }

    fn swap(&self, from: &Path, to: &Path) -> io::Result<PathBuf> {
        if rename_with(from, to, RenameFlags::EXCHANGE)? {
            Ok(from.into())
        } else {
            files::back_up_and_rename(self, from, to)
        }
    }

    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()> {
        let (folder, name) = parent(path)?;
        Ok(fs::unlinkat(folder, name, if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }
}

// The widths of these fields differ between systems.
#[allow(clippy::unnecessary_cast)]
fn metadata_of(stat: fs::Stat) -> Metadata {
    Metadata {
        kind: Kind::of_mode(stat.st_mode as u32),
        size: stat.st_size as u64,
        mode: stat.st_mode as u32 & 0o7777,
        owner: (stat.st_uid, stat.st_gid),
        modified_ms: stat.st_mtime as f64 * 1e3 + stat.st_mtime_nsec as f64 / 1e6,
        inode: stat.st_ino as u64,
        links: stat.st_nlink as u64,
    }
}

fn open_file(path: &Path, access: OFlags) -> io::Result<File> {
    let mut pauses = 0;
    loop {
        // Without this flag, a pipe swapped in for the file would block forever. With it, a lease fails the call.
        match open_exact(path, access | OFlags::NONBLOCK | OFlags::NOCTTY) {
            Err(Errno::WOULDBLOCK) if pauses < 5000 => std::thread::sleep(Duration::from_millis(1)),
            opened => return Ok(opened?.into()),
        }
        pauses += 1;
    }
}

fn create_file(path: &Path, content: &mut dyn Read, mode: u16) -> io::Result<File> {
    let (folder, name) = parent(path)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(folder, name, flags, Mode::from_raw_mode(mode as _))?);
    io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut file)?;
    Ok(file)
}

/// Returns whether that was allowed. Only root may give a file away.
fn give_owner(file: &File, like: &Metadata) -> bool {
    let (user, group) = like.owner;
    fs::fstat(file).is_ok_and(|stat| metadata_of(stat).owner == like.owner)
        || fchown(file, Some(user), Some(group)).is_ok()
}

/// The file is about to replace another, and a power cut must leave one of the two whole.
fn finish(file: &File, like: &Metadata) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(like.mode))?;
    Ok(fs::fsync(file)?)
}

/// The file is cut only afterwards, so it is never empty, and a full disk does not cost it the space that it had.
fn overwrite(mut file: &File, content: &mut dyn Read) -> io::Result<()> {
    let mode = file.metadata()?.permissions();
    file.rewind()?;
    let length = io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut file)?;
    file.set_len(length)?;
    // A write clears the set-user-id bit, which only the owner can put back.
    let _ = file.set_permissions(mode);
    Ok(fs::fsync(file)?)
}

/// Returns false if the file system does not have this kind of rename.
fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<bool> {
    let (from, to) = (parent(from)?, parent(to)?);
    match fs::renameat_with(from.0, from.1, to.0, to.1, flags) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        renamed => Ok(renamed.map(|()| true)?),
    }
}

fn parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    Ok((open_exact(path.parent().unwrap_or(path), PASS_THROUGH)?, path.file_name().unwrap_or(".".as_ref())))
}

fn open_exact(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    match fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        // An old kernel, or a container that filters the call.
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
