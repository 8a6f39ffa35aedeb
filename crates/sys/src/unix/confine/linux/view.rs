//! A view is a mount namespace in which everything is read-only or hidden, except what a layout allows.
//!
//! Building one takes milliseconds, so a short-lived process does it once and hands the host the descriptors that keep
//! it alive. Each command then only joins it.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mkdirat, openat, openat2, symlinkat};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_string, fsmount, fsopen, mount_change, move_mount, open_tree,
};
use rustix::process::{Resource, Rlimit, chdir, getegid, geteuid, getrlimit, setrlimit};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};
use wire::sandbox::{Access, Layout, Link, PathRule, ViewHandle};

use crate::errors::checked;

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// Each is a path and its target.
const DEVICE_LINKS: [[&str; 2]; 5] = [
    ["/dev/fd", "/proc/self/fd"],
    ["/dev/stdin", "/proc/self/fd/0"],
    ["/dev/stdout", "/proc/self/fd/1"],
    ["/dev/stderr", "/proc/self/fd/2"],
    ["/dev/ptmx", "pts/ptmx"],
];
const TERMINALS: &str = "/dev/pts";

/// The host's hold on a view. Commands that have joined it keep it alive too.
pub struct View {
    mounts: File,
    terminals: File,
    user: Option<File>,
}

impl View {
    /// `files` are those of [`build_view`].
    pub fn new(files: Vec<File>) -> io::Result<Self> {
        let mut files = files.into_iter();
        let mut next = || files.next().ok_or(Errno::MFILE);
        let view = Self { mounts: next()?, terminals: next()?, user: next().ok() };
        // A host that the system has marked as private cannot lend its descriptors to a keeper.
        match rustix::process::dumpable_behavior()? {
            rustix::process::DumpableBehavior::Dumpable => Ok(view),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    /// Valid for as long as `self` lives.
    pub fn handle(&self) -> ViewHandle {
        let path = |file: &File| PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
        ViewHandle { mounts: path(&self.mounts), terminals: path(&self.terminals), user: self.user.as_ref().map(path) }
    }
}

/// What a command needs between its fork and its exec to join a view.
pub struct Entrance {
    mounts: File,
    user: Option<File>,
    cwd: CString,
}

impl Entrance {
    pub fn open(handle: &ViewHandle, cwd: &Path) -> io::Result<Self> {
        let user = handle.user.as_ref().map(File::open).transpose()?;
        Ok(Self { mounts: File::open(&handle.mounts)?, user, cwd: CString::new(cwd.as_os_str().as_bytes())? })
    }

    pub fn enter(&self) -> io::Result<()> {
        if let Some(user) = &self.user {
            move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))?;
        }
        move_into_link_name_space(self.mounts.as_fd(), Some(LinkNameSpaceType::Mount))?;
        Ok(chdir(&self.cwd)?)
    }
}

/// Turns the calling process's own file system into the view, so the process is of no further use. It must have one
/// thread. Returns the files for [`View::new`].
pub fn build_view(layout: &Layout) -> io::Result<Vec<File>> {
    // Each mount takes a descriptor until it is attached.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let user = unshare()?;
    let mounts = File::open("/proc/self/ns/mnt")?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;

    // Every source is taken first, because the mounts hide them.
    let device_rule = |path: &str, access| PathRule { path: path.into(), access, source: None };
    let device_rules = DEVICES.map(|path| device_rule(path, Access::Read));
    let own_rules = [device_rule("/dev", Access::Hidden)].into_iter().chain(device_rules);
    let mut planned = Vec::new();
    for rule in own_rules.chain(layout.rules.iter().skip(1).cloned()) {
        planned.extend(Mount::prepare(&rule).map_err(at(&rule.path))?);
    }
    let options = [["ptmxmode", "0666"], ["mode", "0620"]];
    let terminals = new_file_system("devpts", &options)?;
    planned.push(Mount { path: TERMINALS.into(), tree: terminals.try_clone()?, is_empty_folder: false });

    if layout.rules.first().is_none_or(|root| root.access != Access::Write) {
        restrict(&open_without_links(Path::new("/"))?, libc::MOUNT_ATTR_RDONLY, libc::AT_RECURSIVE)?;
    }
    for mount in &planned {
        mount.attach().map_err(at(&mount.path))?;
    }
    let device_links = DEVICE_LINKS.map(|[path, target]| Link { path: path.into(), target: target.into() });
    for link in device_links.iter().chain(&layout.links) {
        // A link that cannot be made is one that the command does without.
        let _ = add_link(link);
    }
    // These stayed writable until now, for the places that other mounts needed in them.
    for mount in planned.iter().filter(|mount| mount.is_empty_folder) {
        restrict(&mount.tree, libc::MOUNT_ATTR_RDONLY, 0)?;
    }
    Ok([mounts, terminals.into()].into_iter().chain(user).collect())
}

/// Returns the new user namespace, if one was needed.
fn unshare() -> io::Result<Option<File>> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    // SAFETY: the flags leave the table of descriptors alone, which is all that could make this unsound.
    let unshare = |flags| unsafe { unshare_unsafe(flags) };
    if unshare(UnshareFlags::NEWNS).is_ok() {
        return Ok(None);
    }
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    File::open("/proc/self/ns/user").map(Some)
}

/// A tree of files that is not attached yet, and where it goes.
struct Mount {
    path: PathBuf,
    tree: OwnedFd,
    /// The tree is a new, empty file system that hides a folder.
    is_empty_folder: bool,
}

impl Mount {
    /// `None` if the path has gone since the layout was made.
    fn prepare(rule: &PathRule) -> io::Result<Option<Self>> {
        let real = match open_without_links(rule.source.as_ref().unwrap_or(&rule.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let is_empty_folder = rule.access == Access::Hidden && is_folder(&real)?;
        let tree = match rule.access {
            Access::Hidden if is_empty_folder => new_file_system("tmpfs", &[["mode", "0755"]])?,
            // A device that may not be opened. An empty file would look like the real one's content.
            Access::Hidden => {
                copy_of(&open_without_links(Path::new("/dev/null"))?, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)?
            }
            Access::Read => copy_of(&real, libc::MOUNT_ATTR_RDONLY)?,
            Access::Write => copy_of(&real, 0)?,
        };
        Ok(Some(Self { path: rule.path.clone(), tree, is_empty_folder }))
    }

    fn attach(&self) -> io::Result<()> {
        let place = make_place(&self.path, is_folder(&self.tree)?)?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(move_mount(&self.tree, "", place, "", flags)?)
    }
}

/// Opens `path` in the view, and makes it first if a hidden folder above it has taken it away.
fn make_place(path: &Path, as_folder: bool) -> io::Result<OwnedFd> {
    match open_without_links(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        other => return other,
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::NOENT)?;
    let parent = make_place(parent, true)?;
    if as_folder {
        mkdirat(parent, name, Mode::from(0o755))?;
    } else {
        openat(parent, name, OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, Mode::from(0o644))?;
    }
    open_without_links(path)
}

fn add_link(link: &Link) -> io::Result<()> {
    let (parent, name) = link.path.parent().zip(link.path.file_name()).ok_or(Errno::NOENT)?;
    Ok(symlinkat(&link.target, make_place(parent, true)?, name)?)
}

/// Each option is a name and its value.
fn new_file_system(kind: &str, options: &[[&str; 2]]) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for [name, value] in options {
        fsconfig_set_string(&context, *name, *value)?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

fn copy_of(file: &OwnedFd, restrictions: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let tree = open_tree(file, "", flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH)?;
    restrict(&tree, restrictions, libc::AT_RECURSIVE).map(|()| tree)
}

fn restrict(tree: &OwnedFd, restrictions: u64, flags: libc::c_int) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: restrictions, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = flags | libc::AT_EMPTY_PATH;
    let size = size_of_val(&attributes);
    // SAFETY: the path and the attributes outlive the call, and `size` is that of the attributes.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &attributes, size) };
    checked(result as libc::c_int).map(drop)
}

/// A command could have put a link where the layout expects a folder.
fn open_without_links(path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn is_folder(file: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fstat(file)?.st_mode).is_dir())
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
