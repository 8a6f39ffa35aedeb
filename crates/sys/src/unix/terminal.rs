//! Opens and resizes pseudo-terminals, and attaches a command to one.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::errors::checked;
use super::own_process::before_exec;

pub(super) struct Terminal {
    /// The host's end.
    pub master: File,
    /// The command's end.
    pub device: File,
    pub device_path: PathBuf,
}

impl Terminal {
    /// Opens a new terminal. For a command that will join a sandbox's mount namespace,
    /// `folder` is that namespace's `/dev/pts`.
    pub fn open(rows: u16, columns: u16, folder: Option<&Path>) -> io::Result<Self> {
        let master = File::from(match folder {
            Some(folder) => rustix::fs::open(folder.join("ptmx"), OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?,
            None => openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?,
        });
        fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let mut device_path = PathBuf::from(OsString::from_vec(ptsname(&master, Vec::new())?.into_bytes()));
        if let Some((folder, name)) = folder.zip(device_path.file_name()) {
            device_path = folder.join(name);
        }
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = File::from(rustix::fs::open(&device_path, flags, Mode::empty())?);
        resize(&device, rows, columns)?;
        Ok(Self { master, device, device_path })
    }

    /// Makes the command the leader of a new session, with this as its controlling terminal and its three streams.
    pub fn attach(&self, command: &mut Command) -> io::Result<()> {
        command.stdin(self.device.try_clone()?).stdout(self.device.try_clone()?).stderr(self.device.try_clone()?);
        before_exec(command, || {
            rustix::process::setsid()?;
            // SAFETY: this request takes an integer and touches no memory.
            checked(unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY as _, 0) }).map(drop)
        });
        Ok(())
    }
}

pub fn resize(terminal: &File, rows: u16, columns: u16) -> io::Result<()> {
    Ok(tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}
