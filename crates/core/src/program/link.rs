//! Sends and receives framed messages on the host's end of the socket to a keeper or a cell worker.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use sys::transport::HostEnd;
use tokio::runtime::Handle;
use wire::frame::{self, HEADER_BYTES};

use crate::budget::{Budget, Charge, InFlight};

/// Messages smaller than this share a buffer; larger bodies are not copied.
const SMALL_CHUNK_BYTES: usize = 64 << 10;
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 256 << 10;

pub fn split(socket: HostEnd) -> (Sender, Receiver) {
    let link = Arc::new(Link { socket, outbox: Mutex::default(), runtime: Handle::current() });
    (Sender(link.clone()), Receiver { link, buffer: Vec::new(), start: 0, end: 0, files: Vec::new() })
}

struct Link {
    socket: HostEnd,
    outbox: Mutex<Outbox>,
    runtime: Handle,
}

#[derive(Default)]
struct Outbox {
    chunks: VecDeque<Vec<u8>>,
    /// How much of the first chunk has been written.
    written: usize,
    /// How many bytes are left to write. While this is not 0, a batch or a background task is due to write them.
    backlog: usize,
    /// The backlog's charge to a conversation's budget, if a conversation pays for this link.
    charge: Option<Charge>,
    in_flight: Option<InFlight>,
}

impl Outbox {
    fn push(&mut self, message: &impl Serialize, body: Vec<u8>) {
        let mut chunk = self.chunks.pop_back_if(|last| last.len() < SMALL_CHUNK_BYTES).unwrap_or_default();
        let before = chunk.len();
        frame::append(&mut chunk, message, body.len());
        self.backlog += chunk.len() - before + body.len();
        if body.len() < SMALL_CHUNK_BYTES {
            chunk.extend(body);
            self.chunks.push_back(chunk);
        } else {
            self.chunks.extend([chunk, body]);
        }
        self.charge_backlog();
    }

    /// Charges the backlog to the budget. A small backlog is not charged, which spares most messages the bookkeeping.
    fn charge_backlog(&mut self) {
        if let Some(charge) =
            self.charge.as_mut().filter(|_| self.backlog >= SMALL_CHUNK_BYTES || self.in_flight.is_some())
        {
            charge.overdraw(self.backlog);
            self.in_flight = (self.backlog > 0).then(|| charge.budget().in_flight(self.backlog));
        }
    }

    fn write_to(&mut self, socket: &HostEnd) -> io::Result<()> {
        let written = self.write_chunks(socket);
        self.charge_backlog();
        written
    }

    fn write_chunks(&mut self, socket: &HostEnd) -> io::Result<()> {
        while let Some(chunk) = self.chunks.front() {
            let count = socket.write(&chunk[self.written..])?;
            self.written += count;
            self.backlog -= count;
            if self.written == chunk.len() {
                self.chunks.pop_front();
                self.written = 0;
            }
        }
        Ok(())
    }
}

thread_local! {
    /// While [`batched`] runs on this thread, the links that it must write to when it ends.
    static BATCH: RefCell<Option<Vec<Arc<Link>>>> = const { RefCell::new(None) };
}

/// Gathers what `sends` sends on this thread into one write for each link. Returns whether it sent anything.
pub fn batched(sends: impl FnOnce()) -> bool {
    BATCH.set(Some(Vec::new()));
    sends();
    let links = BATCH.take().unwrap_or_default();
    for link in &links {
        // A failed write is ignored, because the [`Receiver`] notices a broken link.
        let _ = link.write(&mut link.outbox.lock());
    }
    !links.is_empty()
}

/// Sends messages from any thread, in order and without blocking.
#[derive(Clone)]
pub struct Sender(Arc<Link>);

impl Sender {
    pub fn runtime(&self) -> Handle {
        self.0.runtime.clone()
    }

    /// What the peer has not read yet counts against `budget` from now on.
    pub fn charge_to(&self, budget: &Arc<Budget>) {
        self.0.outbox.lock().charge = Some(budget.empty_charge());
    }

    /// Sends a message, and returns how many bytes of earlier messages are still waiting to be written.
    pub fn send(&self, message: &impl Serialize) -> io::Result<usize> {
        self.send_with_body(message, Vec::new())
    }

    pub fn send_with_body(&self, message: &impl Serialize, body: Vec<u8>) -> io::Result<usize> {
        let mut outbox = self.0.outbox.lock();
        let backlog = outbox.backlog;
        outbox.push(message, body);
        let join_batch = |batch: &mut Option<Vec<_>>| batch.as_mut().map(|links| links.push(self.0.clone())).is_some();
        if backlog == 0 && !BATCH.with_borrow_mut(join_batch) {
            self.0.write(&mut outbox)?;
        }
        Ok(backlog)
    }
}

impl Link {
    /// Writes on the caller's thread, which saves a wake-up. What does not fit goes out in the background.
    fn write(self: &Arc<Self>, outbox: &mut Outbox) -> io::Result<()> {
        match outbox.write_to(&self.socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let link = self.clone();
                self.runtime.spawn(async move {
                    if link.flush().await.is_err() {
                        link.socket.shut_down();
                    }
                });
                Ok(())
            }
            other => other,
        }
    }

    async fn flush(&self) -> io::Result<()> {
        self.socket.write_when_ready(|| self.outbox.lock().write_to(&self.socket)).await
    }
}

pub struct Receiver {
    link: Arc<Link>,
    buffer: Vec<u8>,
    /// `buffer[start..end]` has been read and not yet handed out.
    start: usize,
    end: usize,
    files: Vec<File>,
}

impl Receiver {
    /// Waits for the next frame and returns its body. Nothing is lost if the future is dropped.
    pub async fn next(&mut self, max_bytes: usize) -> io::Result<&[u8]> {
        loop {
            let unread = &self.buffer[self.start..self.end];
            let length = unread.first_chunk().map_or(0, |header| u32::from_le_bytes(*header) as usize);
            if length > max_bytes {
                return Err(ErrorKind::InvalidData.into());
            }
            if unread.len() >= HEADER_BYTES + length {
                self.start += HEADER_BYTES + length;
                return Ok(&self.buffer[self.start - length..self.start]);
            }
            self.fill(HEADER_BYTES + length).await?;
        }
    }

    /// Takes the open files that came with the latest message that carried any.
    pub fn take_files(&mut self) -> Vec<File> {
        std::mem::take(&mut self.files)
    }

    /// Frees the buffer if a large frame has made it grow and nothing in it is unread.
    pub fn shrink(&mut self) {
        if self.start == self.end && self.buffer.len() > MIN_READ_BYTES {
            self.buffer = Vec::new();
            self.start = 0;
            self.end = 0;
        }
    }

    async fn fill(&mut self, frame_bytes: usize) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        // The buffer grows with what arrives, not with what the header claims.
        let room = (frame_bytes - self.end).clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        self.buffer.resize(self.end + room, 0);
        // A peer that never stops writing must not keep other tasks from running.
        tokio::task::coop::consume_budget().await;
        let count = self.link.socket.read(&mut self.buffer[self.end..], &mut self.files).await?;
        self.end += count;
        if count == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}
