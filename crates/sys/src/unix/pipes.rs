//! The host's ends of a command's input and output. They never block.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest};
use tokio::net::unix::pipe;

/// A pipe or terminal that the runtime can wait on.
pub type WatchedPipe = AsyncFd<File>;

/// Registers a file or socket with the runtime.
pub fn watch<T: AsRawFd + Into<OwnedFd>>(file: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: `file` owns its descriptor, so that stays open and the same for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(file, interest) }?)
}

pub fn reader(output: File) -> io::Result<impl AsyncRead + Unpin + Send> {
    pipe::Receiver::from_file(output)
}

pub fn writer(input: File) -> io::Result<impl AsyncWrite + Unpin + Send> {
    pipe::Sender::from_file(input)
}

/// The host's end of a command's channel.
pub fn duplex(channel: File) -> io::Result<impl AsyncRead + AsyncWrite + Unpin + Send> {
    tokio::net::UnixStream::from_std(OwnedFd::from(channel).into())
}

/// Enlarges a pipe's buffer where the system allows it, so that a command that prints a lot can
/// run ahead of its reader.
pub fn widen(pipe: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
    let _ = pipe;
}

pub(super) fn stop_blocking(end: &File) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(end, true)?)
}
