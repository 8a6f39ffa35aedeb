//! The socket to the host.

use std::io::{self, IoSlice, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

use crate::frame;
use crate::wire::{FromKeeper, ToKeeper};

pub struct Host(UnixStream);

impl Host {
    /// Commands never inherit it, because each gets a standard input of its own.
    pub fn on_standard_input() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Reads one message and the bytes that trail it. Nothing is buffered, so `poll` tells the truth.
    pub fn receive(&mut self) -> io::Result<(ToKeeper, Vec<u8>)> {
        let mut header = [0; frame::HEADER_BYTES];
        self.0.read_exact(&mut header)?;
        let mut bytes = vec![0; u32::from_le_bytes(header) as usize];
        self.0.read_exact(&mut bytes)?;
        let (message, body) = postcard::take_from_bytes(&bytes).map_err(io::Error::other)?;
        Ok((message, body.to_vec()))
    }

    pub fn send(&self, message: &FromKeeper, descriptors: &[RawFd]) -> nix::Result<usize> {
        let mut bytes = Vec::new();
        frame::append(&mut bytes, message, 0);
        let rights = [ControlMessage::ScmRights(descriptors)];
        let control = if descriptors.is_empty() { &[][..] } else { &rights };
        sendmsg::<()>(self.0.as_raw_fd(), &[IoSlice::new(&bytes)], control, MsgFlags::empty(), None)
    }
}
