//! The connection between the host and one of its programs: a Unix socket, which is the program's standard input.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::pipes::watch;
use super::wakeups::wait_readable;

/// Room for the most descriptors that a message carries: a command's output, input and notifications, or the three that
/// keep a sandbox's mount namespace alive.
const FILES_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// The host's end of the socket. It never blocks.
pub struct HostEnd(AsyncFd<UnixStream>);

impl HostEnd {
    /// Makes the socket. Returns the host's end, and the other end to give the program as its standard input.
    pub fn new() -> io::Result<(Self, Stdio)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // Watch only for reading. Watching for writing too would wake the runtime each time the program reads.
        Ok((Self(watch(ours, Interest::READABLE)?), OwnedFd::from(theirs).into()))
    }

    /// Fails with `WouldBlock` when the connection is full.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_ref().write(bytes)
    }

    /// Calls `write` whenever there is room, until it gives something other than `WouldBlock`.
    pub async fn write_when_ready(&self, mut write: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        let socket = watch(self.0.get_ref().try_clone()?, Interest::WRITABLE)?;
        socket.async_io(Interest::WRITABLE, |_| write()).await
    }

    /// Waits for bytes, and returns 0 once the program has gone. Files that come with the bytes replace `files`.
    pub async fn read(&self, buffer: &mut [u8], files: &mut Vec<File>) -> io::Result<usize> {
        loop {
            let mut ready = self.0.readable().await?;
            let Ok(count) = ready.try_io(|socket| receive(socket.get_ref(), buffer, files)) else { continue };
            let count = count?;
            // A short read has emptied the socket, unless it stopped early at a message with files.
            if count > 0 && count < buffer.len() && files.is_empty() {
                ready.clear_ready();
            }
            return Ok(count);
        }
    }

    pub fn shut_down(&self) {
        let _ = self.0.get_ref().shutdown(Shutdown::Both);
    }
}

pub(super) fn receive(socket: &UnixStream, buffer: &mut [u8], files: &mut Vec<File>) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const FLAGS: RecvFlags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); FILES_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let count = recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, FLAGS)?.bytes;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            // New files replace the earlier ones, so that a program cannot make the host hold any
            // number of descriptors.
            *files = received.map(File::from).collect();
            #[cfg(not(target_os = "linux"))]
            files.iter().try_for_each(|file| rustix::io::fcntl_setfd(file, rustix::io::FdFlags::CLOEXEC))?;
        }
    }
    Ok(count)
}

pub(super) fn send(socket: &UnixStream, bytes: &[u8], files: &[&File]) -> io::Result<()> {
    let descriptors: Vec<_> = files.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); FILES_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::empty())?;
    Ok(())
}

/// A program's end of the socket. It blocks. Commands never inherit it, because each gets its own standard input.
pub struct ProgramEnd(UnixStream);

impl ProgramEnd {
    /// Takes ownership of standard input, so a program must call this only once.
    pub fn from_standard_input() -> Self {
        // SAFETY: the host passes its socket as standard input, which nothing else in the program uses.
        Self(unsafe { UnixStream::from_raw_fd(libc::STDIN_FILENO) })
    }

    /// Waits for something to read, and returns whether there is. A signal ends the wait early.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        wait_readable([self.as_fd()], timeout) == [true]
    }

    pub fn send_with_files(&self, bytes: &[u8], files: &[&File]) -> io::Result<()> {
        send(&self.0, bytes, files)
    }

    pub fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for &ProgramEnd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }
}
