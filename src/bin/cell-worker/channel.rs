//! The socket to the host. Once it closes, the worker has no reason to exist and leaves.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::wire::{FromWorker, ToWorker};
use crate::{frame, os};

thread_local! {
    static SOCKET: RefCell<BufReader<UnixStream>> = RefCell::new(BufReader::new(os::host_socket()));
}

pub struct Frame(Vec<u8>);

impl Frame {
    pub fn message(&self) -> ToWorker<'_> {
        postcard::from_bytes(&self.0).unwrap_or_else(|_| os::exit(1))
    }
}

/// Writes at once, so that the host has it even if the script then spins or the engine crashes.
pub fn send(message: &FromWorker) {
    let mut bytes = Vec::with_capacity(128);
    frame::append(&mut bytes, message);
    SOCKET.with_borrow_mut(|socket| socket.get_mut().write_all(&bytes)).unwrap_or_else(|_| os::exit(0));
}

pub fn receive() -> Frame {
    SOCKET.with_borrow_mut(read_frame).unwrap_or_else(|_| os::exit(0))
}

/// Like [`receive`], but gives up at `deadline` or on a signal.
pub fn receive_before(deadline: Instant) -> Option<Frame> {
    let readable = SOCKET.with_borrow(|socket| {
        let wait_ms = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        let timeout = PollTimeout::try_from(wait_ms).unwrap_or(PollTimeout::MAX);
        !socket.buffer().is_empty()
            || poll(&mut [PollFd::new(socket.get_ref().as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
    });
    readable.then(receive)
}

fn read_frame(socket: &mut BufReader<UnixStream>) -> io::Result<Frame> {
    let mut header = [0; frame::HEADER_BYTES];
    socket.read_exact(&mut header)?;
    let mut body = vec![0; u32::from_le_bytes(header) as usize];
    socket.read_exact(&mut body)?;
    Ok(Frame(body))
}
