//! Leases, with which Linux makes other programs wait before they write a file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

/// Linux's lease on an open file. While it lasts, a program that opens the file for writing waits.
#[cfg(target_os = "linux")]
pub struct Lease {
    kind: libc::c_int,
}

#[cfg(target_os = "linux")]
impl Lease {
    /// Takes a lease. Fails with `WouldBlock` if the file is open for writing elsewhere, or with `exclusive`, open at
    /// all. Returns `None` where leases are not available, as on another user's file or over a network.
    pub fn take(file: &File, exclusive: bool) -> io::Result<Option<Self>> {
        const F_SETSIG: libc::c_int = 10;
        let kind = if exclusive { libc::F_WRLCK } else { libc::F_RDLCK };
        // Linux announces a waiting program with SIGIO, which would end the host. SIGURG is ignored by default.
        match control(file, F_SETSIG, libc::SIGURG).and_then(|_| control(file, libc::F_SETLEASE, kind)) {
            Ok(_) => Ok(Some(Self { kind })),
            // NFS and SMB give `WouldBlock` for every file that their server has not delegated,
            // so there it proves nothing.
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
    super::errors::checked(unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, value) })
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
