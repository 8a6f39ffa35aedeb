//! The file calls that a supervisor does for a command, because Landlock or a view would get them wrong.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use libc::{AT_FDCWD, c_long};
use rustix::fs::{
    AtFlags, Gid, Mode, OFlags, RenameFlags, Uid, chmod, chownat, fstat, ftruncate, linkat, renameat_with,
};
use rustix::io::Errno;

use super::caller::path_to;
use super::notification::Notification;

/// A call that opens a file, with the places of two of its arguments.
pub struct Open {
    pub number: c_long,
    path: usize,
    pub flags: usize,
}

const SYS_FCHMODAT2: c_long = 452;
/// The `libc` crate lacks this on arm64.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const SYS_TRUNCATE: c_long = if cfg!(target_arch = "x86_64") { 76 } else { 45 };

pub const OPENS: &[Open] = &[
    #[cfg(target_arch = "x86_64")]
    Open { number: libc::SYS_open, path: 0, flags: 1 },
    Open { number: libc::SYS_openat, path: 1, flags: 2 },
];

/// Landlock does not cover a file's mode or owner, and before Linux 6.2 not its length.
pub const CHANGES: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    SYS_TRUNCATE,
];

pub const RENAMES: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    SYS_RENAMEAT,
    libc::SYS_renameat2,
];

pub const LINKS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    libc::SYS_linkat,
];

/// Opens the device of a pseudo-terminal that the caller has made. Landlock could allow it only together with the
/// user's own terminals, where a command would read what is typed. Blocks.
pub fn open_terminal(call: &Notification, open: &Open) -> io::Result<()> {
    let path = call.caller.read_path(call.arguments[open.path]).unwrap_or_default();
    if !path.to_str().and_then(|path| path.strip_prefix("/dev/pts/")).is_some_and(|it| call.caller.has_terminal(it)) {
        call.resume();
        return Ok(());
    }
    let flags = OFlags::from_bits_retain(call.number(open.flags) as u32);
    let own_flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | (flags & OFlags::NONBLOCK);
    call.finish_with(rustix::fs::open(&path, own_flags, Mode::empty())?.as_fd(), flags.contains(OFlags::CLOEXEC))
}

/// Does one of [`CHANGES`], if its file is below one of `writable`. Blocks.
pub fn change(call: &Notification, writable: &[PathBuf]) -> io::Result<()> {
    let by_path = |folder, index: usize, flags: libc::c_int| {
        let path = call.caller.read_path(call.arguments[index])?;
        if path.as_os_str().is_empty() && flags & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT.into());
        }
        call.caller.locate(folder, &path, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    };
    // `first_value` is the place of the mode, the owner or the length.
    let (file, first_value) = match call.call {
        libc::SYS_fchmod | libc::SYS_fchown => (call.caller.locate(call.number(0), Path::new(""), true)?, 1),
        libc::SYS_fchmodat => (by_path(call.number(0), 1, 0)?, 2),
        SYS_FCHMODAT2 => (by_path(call.number(0), 1, call.number(3))?, 2),
        libc::SYS_fchownat => (by_path(call.number(0), 1, call.number(4))?, 2),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (by_path(AT_FDCWD, 0, libc::AT_SYMLINK_NOFOLLOW)?, 1),
        _ => (by_path(AT_FDCWD, 0, 0)?, 1),
    };
    check_is_writable(&file, writable)?;
    call.check_is_waiting()?;
    let value = call.arguments[first_value];
    let changes_mode = [libc::SYS_fchmod, libc::SYS_fchmodat, SYS_FCHMODAT2].contains(&call.call);
    #[cfg(target_arch = "x86_64")]
    let changes_mode = changes_mode || call.call == libc::SYS_chmod;
    if changes_mode {
        chmod(path_to(&file), Mode::from_bits_truncate(value as u32))?;
    } else if call.call == SYS_TRUNCATE {
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        ftruncate(rustix::fs::open(path_to(&file), flags, Mode::empty())?, value)?;
    } else {
        // All bits set means that this id stays as it is.
        let id = |index: usize| Some(call.arguments[index] as u32).filter(|id| *id != u32::MAX);
        chownat(
            file,
            "",
            id(first_value).map(Uid::from_raw),
            id(first_value + 1).map(Gid::from_raw),
            AtFlags::EMPTY_PATH,
        )?;
    }
    call.finish(Ok(()));
    Ok(())
}

/// Does one of [`RENAMES`] or [`LINKS`] between writable folders, which the first Landlock would refuse. Blocks.
pub fn move_or_link(call: &Notification, writable: &[PathBuf]) -> io::Result<()> {
    let [from, to] = two_paths(call)?.map(|path| path.split(call, writable));
    let (Ok(from), Ok(to)) = (from, to) else {
        call.resume();
        return Ok(());
    };
    call.check_is_waiting()?;
    if LINKS.contains(&call.call) {
        linkat(from.folder, from.name, to.folder, to.name, AtFlags::empty())?;
    } else {
        let flags = if call.call == libc::SYS_renameat2 { call.number(4) as u32 } else { 0 };
        let flags = RenameFlags::from_bits_truncate(flags) - RenameFlags::WHITEOUT;
        renameat_with(from.folder, from.name, to.folder, to.name, flags)?;
    }
    call.finish(Ok(()));
    Ok(())
}

/// A call that renames one file to another, by a command in a view.
pub struct Rename {
    call: Notification,
    /// Absolute, as the command wrote it.
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Rename {
    /// `None` if the call has been left to the kernel. Blocks.
    pub(super) fn read(call: Notification) -> Option<Self> {
        let absolute = |it: PathArgument| call.caller.absolute(&it.path).ok().filter(|_| it.folder == AT_FDCWD);
        let Ok([Some(from), Some(to)]) = two_paths(&call).map(|paths| paths.map(absolute)) else {
            call.resume();
            return None;
        };
        Some(Self { call, from, to })
    }

    /// Leaves the call to the kernel, which holds it to the view.
    pub fn resume(self) {
        self.call.resume();
    }

    /// Ends the call, for a host that has done the work itself.
    pub fn finish(self, outcome: io::Result<()>) {
        self.call.finish(outcome);
    }
}

/// A path, and the descriptor of the folder where it starts.
struct PathArgument {
    folder: RawFd,
    path: PathBuf,
}

/// An entry of a folder that is held open.
struct Entry {
    folder: OwnedFd,
    name: OsString,
}

impl PathArgument {
    fn split(self, call: &Notification, writable: &[PathBuf]) -> io::Result<Entry> {
        let (parent, name) = self.path.parent().zip(self.path.file_name()).ok_or(Errno::INVAL)?;
        let folder = call.caller.locate(self.folder, parent, true)?;
        check_is_writable(&folder, writable)?;
        Ok(Entry { folder, name: name.into() })
    }
}

fn two_paths(call: &Notification) -> io::Result<[PathArgument; 2]> {
    let read =
        |folder, index: usize| call.caller.read_path(call.arguments[index]).map(|path| PathArgument { folder, path });
    Ok(match call.call {
        SYS_RENAMEAT | libc::SYS_renameat2 | libc::SYS_linkat => [read(call.number(0), 1)?, read(call.number(2), 3)?],
        _ => [read(AT_FDCWD, 0)?, read(AT_FDCWD, 1)?],
    })
}

fn check_is_writable(file: &OwnedFd, writable: &[PathBuf]) -> io::Result<()> {
    let path = fs::read_link(path_to(file))?;
    // A pipe, a socket or a file that has been deleted is nobody else's.
    let has_no_name = !path.is_absolute() || fstat(file)?.st_nlink == 0;
    if has_no_name || writable.iter().any(|root| path.starts_with(root)) {
        return Ok(());
    }
    Err(Errno::ACCESS.into())
}
