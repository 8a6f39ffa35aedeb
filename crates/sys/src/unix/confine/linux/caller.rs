//! What `/proc` tells about the thread that has made a system call. All of it can block.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat, openat2};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub struct Caller {
    pub thread: u32,
}

impl Caller {
    pub fn entry(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    pub fn process(&self) -> io::Result<i32> {
        field(&self.entry("status"), "Tgid")?.parse().map_err(io::Error::other)
    }

    /// Returns less than `length` if the caller's memory ends before that.
    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = File::open(self.entry("mem"))?.read_at(&mut bytes, address)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub fn read_path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = self.read(address, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    pub fn open_memory_for_writing(&self) -> io::Result<File> {
        File::options().write(true).open(self.entry("mem"))
    }

    /// The flags that a descriptor was opened with, `O_CLOEXEC` among them.
    pub fn flags_of(&self, descriptor: RawFd) -> io::Result<OFlags> {
        let octal = field(&self.entry(format_args!("fdinfo/{descriptor}")), "flags")?;
        u32::from_str_radix(&octal, 8).map(OFlags::from_bits_retain).map_err(io::Error::other)
    }

    /// The very file behind a descriptor. Docker's default filter refuses this.
    pub fn borrow(&self, descriptor: RawFd) -> io::Result<OwnedFd> {
        let process = pidfd_open(Pid::from_raw(self.process()?).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
    }

    /// Whether the caller holds the master of the pseudo-terminal with this number.
    pub fn has_terminal(&self, number: &str) -> bool {
        let mut descriptors = fs::read_dir(self.entry("fdinfo")).into_iter().flatten().flatten();
        descriptors.any(|entry| field(&entry.path(), "tty-index").is_ok_and(|index| index == number))
    }

    /// Finds a path as an `…at` call would, for a caller without a view. The empty path means `folder` itself.
    pub fn locate(&self, folder: RawFd, path: &Path, follows_last_link: bool) -> io::Result<OwnedFd> {
        let flags = if follows_last_link { PATH_ONLY } else { PATH_ONLY | OFlags::NOFOLLOW };
        if let Ok(own) = path.strip_prefix("/proc/self").or(path.strip_prefix("/proc/thread-self")) {
            return Ok(openat(CWD, self.entry(own.display()), flags, Mode::empty())?);
        }
        let is_from_cwd = folder == libc::AT_FDCWD || path.is_absolute();
        let start = if is_from_cwd { self.entry("cwd") } else { self.entry(format_args!("fd/{folder}")) };
        let start = openat(CWD, start, PATH_ONLY, Mode::empty())?;
        if path.as_os_str().is_empty() {
            return Ok(start);
        }
        // A link to `/proc/self` would lead to the host's own files.
        Ok(openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)
    }

    /// The absolute form of a path that starts at the caller's working folder.
    pub fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(if path.is_absolute() { path.into() } else { fs::read_link(self.entry("cwd"))?.join(path) })
    }

    /// Finds an absolute path in the caller's view.
    pub fn locate_in_view(&self, path: &Path) -> io::Result<OwnedFd> {
        let root = openat(CWD, self.entry("root"), PATH_ONLY, Mode::empty())?;
        // The kernel gives up on `..` if anything on the machine is renamed meanwhile.
        let attempts = (0..100).map(|_| openat2(&root, path, PATH_ONLY, Mode::empty(), ResolveFlags::IN_ROOT));
        Ok(attempts.into_iter().find(|opened| !matches!(opened, Err(Errno::AGAIN))).ok_or(Errno::AGAIN)??)
    }
}

/// A path that leads to one of our own open files, whatever has been renamed since.
pub fn path_to(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The value in a line `name: value` of a file in `/proc`.
pub fn field(path: &Path, name: &str) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(value.ok_or(Errno::NOENT)?.trim().into())
}
