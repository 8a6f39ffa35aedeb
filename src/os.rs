//! The host's few calls that need `unsafe`, or differ between systems.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Registers a file or socket with the runtime.
pub fn watch<T: AsRawFd + Into<OwnedFd>>(file: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: `file` owns its descriptor, so that stays open and the same for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(file, interest) }?)
}

/// Reads from a socket, and collects the descriptors that come with the bytes.
pub fn receive(socket: impl AsFd, buffer: &mut [u8], descriptors: &mut Vec<OwnedFd>) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const FLAGS: RecvFlags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let count = recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, FLAGS)?.bytes;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            // Replacing bounds what a peer can make the host hold.
            *descriptors = received.collect();
            #[cfg(not(target_os = "linux"))]
            descriptors.iter().try_for_each(|each| rustix::io::fcntl_setfd(each, rustix::io::FdFlags::CLOEXEC))?;
        }
    }
    Ok(count)
}

pub fn resize_terminal(master: &File, rows: u16, columns: u16) -> io::Result<()> {
    Ok(tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}

/// Lets a command that prints a lot run ahead of its reader, where the system allows it.
pub fn widen_pipe(pipe: &File) {
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fcntl(pipe, nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 20));
    let _ = pipe;
}

/// Linux's lease on an open file. While it lasts, a program that opens the file for writing waits.
#[cfg(target_os = "linux")]
pub struct Lease {
    kind: libc::c_int,
}

#[cfg(target_os = "linux")]
impl Lease {
    /// `WouldBlock` if the file is open for writing, or with `exclusive` open at all. `None` where there are no leases, as
    /// on another user's file or over a network.
    pub fn take(file: &File, exclusive: bool) -> io::Result<Option<Self>> {
        const F_SETSIG: libc::c_int = 10;
        let kind = if exclusive { libc::F_WRLCK } else { libc::F_RDLCK };
        // The signal that announces a waiting program would end the host. This one is ignored by default.
        match control(file, F_SETSIG, libc::SIGURG).and_then(|_| control(file, libc::F_SETLEASE, kind)) {
            Ok(_) => Ok(Some(Self { kind })),
            // NFS and SMB give this answer for every file that their server has not delegated.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_on_a_network(file) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Whether a program is waiting to open the file.
    pub fn is_broken(&self, file: &File) -> bool {
        control(file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind != self.kind)
    }

    pub fn release(self, file: &File) {
        let _ = control(file, libc::F_SETLEASE, libc::F_UNLCK);
    }
}

#[cfg(target_os = "linux")]
fn control(file: &File, command: libc::c_int, value: libc::c_int) -> io::Result<libc::c_int> {
    // SAFETY: the commands that this is called with take an integer and touch no memory.
    Ok(nix::errno::Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })?)
}

#[cfg(target_os = "linux")]
fn is_on_a_network(file: &File) -> bool {
    const NFS: u32 = 0x6969;
    const CIFS: u32 = 0xFF53_4D42;
    const SMB2: u32 = 0xFE53_4D42;
    rustix::fs::fstatfs(file).is_ok_and(|system| [NFS, CIFS, SMB2].contains(&(system.f_type as u32)))
}

/// Other systems have no leases.
#[cfg(not(target_os = "linux"))]
pub enum Lease {}

#[cfg(not(target_os = "linux"))]
impl Lease {
    pub fn take(_: &File, _exclusive: bool) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub fn is_broken(&self, _: &File) -> bool {
        match *self {}
    }

    pub fn release(self, _: &File) {}
}

/// A path in the folder that the addon was loaded from.
pub fn beside_addon(name: &str) -> io::Result<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `info` when it succeeds, with a name that lives as long as this library is loaded.
    let addon = unsafe {
        if libc::dladdr(beside_addon as *const libc::c_void, info.as_mut_ptr()) == 0 {
            return Err(io::Error::other("the addon cannot find its own file"));
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    Ok(Path::new(OsStr::from_bytes(addon.to_bytes())).with_file_name(name))
}
