//! This machine. Every path is opened without following any link, so one swapped in after the check leads nowhere.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};

use super::environment::{Entry, Kind, Metadata, Site};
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
        let cwd = std::fs::canonicalize(cwd)?;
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

    // The widths of these fields differ between systems.
    #[allow(clippy::unnecessary_cast)]
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let (folder, name) = parent(path)?;
        let stat = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Metadata {
            kind: Kind::of_mode(stat.st_mode as u32),
            size: stat.st_size as u64,
            mode: stat.st_mode as u32 & 0o7777,
            owner: (stat.st_uid, stat.st_gid),
            modified_ms: stat.st_mtime as f64 * 1e3 + stat.st_mtime_nsec as f64 / 1e6,
        })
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
        // Without this flag, a pipe swapped in for the file would block forever.
        Ok(Box::new(File::from(open_exact(path, OFlags::NONBLOCK | OFlags::NOCTTY)?)))
    }

    fn create(&self, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()> {
        let (folder, name) = parent(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(
            folder,
            name,
            flags,
            Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 }),
        )?);
        io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut file)?;
        if let Some(Metadata { mode, owner: (user, group), .. }) = like {
            // Only root may give a file away.
            let _ = std::os::unix::fs::fchown(&file, Some(*user), Some(*group));
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(*mode))?;
            // It is about to replace a file, and a power cut must leave one of the two whole.
            fs::fsync(&file)?;
        }
        Ok(())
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

    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()> {
        let (folder, name) = parent(path)?;
        Ok(fs::unlinkat(folder, name, if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }
}

fn parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    Ok((open_exact(path.parent().unwrap_or(path), PASS_THROUGH)?, path.file_name().unwrap_or(".".as_ref())))
}

fn open_exact(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    match fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        // An old kernel, or a container that filters the call.
        Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) => {}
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
