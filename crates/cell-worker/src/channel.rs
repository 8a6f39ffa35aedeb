//! The socket to the host. Once it closes, the worker has no reason to exist and leaves.
//!
//! Messages go out in batches: before the worker waits or ends, on each tick of the watchdog, and when the outbox
//! fills.

use std::cell::RefCell;
use std::io::BufReader;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sys::transport::ProgramEnd;
use wire::cell::ToWorker;
use wire::frame;

use crate::limits;

/// The outbox is small, so that the host starts on a burst of calls while the script is still making them.
const OUTBOX_BYTES: usize = 2048;

const SPIN: Duration = Duration::from_micros(60);

static SOCKET: LazyLock<ProgramEnd> = LazyLock::new(ProgramEnd::from_standard_input);
static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { bytes: [0; OUTBOX_BYTES], len: 0 });

thread_local! {
    static INBOX: RefCell<BufReader<&'static ProgramEnd>> = RefCell::new(BufReader::new(&SOCKET));
}

struct Outbox {
    bytes: [u8; OUTBOX_BYTES],
    len: usize,
}

impl Outbox {
    fn flush(&mut self) {
        if self.len > 0 {
            write(&self.bytes[..std::mem::take(&mut self.len)]);
        }
    }
}

pub struct Frame(Vec<u8>);

impl Frame {
    /// The message, and the bytes that trail it.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> (T, &'a [u8]) {
        postcard::take_from_bytes(&self.0).unwrap_or_else(|_| limits::exit(1))
    }

    pub fn message(&self) -> ToWorker<'_> {
        self.decode().0
    }

    /// The UTF-8 text that trails the message.
    pub fn body(&self) -> &[u8] {
        self.decode::<ToWorker>().1
    }
}

pub fn send(message: &impl Serialize) {
    // Encode before taking the lock: if memory runs out here, the exit can still flush the earlier messages.
    let mut bytes = Vec::with_capacity(128);
    frame::append(&mut bytes, message, 0);
    let mut outbox = OUTBOX.lock();
    if outbox.len + bytes.len() > OUTBOX_BYTES {
        outbox.flush();
    }
    let start = outbox.len;
    let end = outbox.len + bytes.len();
    if end > OUTBOX_BYTES {
        return write(&bytes);
    }
    outbox.bytes[start..end].copy_from_slice(&bytes);
    outbox.len = end;
}

pub fn send_now(message: &impl Serialize) {
    send(message);
    flush();
}

/// Sends what is in the outbox. This is safe in a signal handler: it allocates nothing, and does nothing if the signal
/// has interrupted a send.
pub fn flush() {
    if let Some(mut outbox) = OUTBOX.try_lock() {
        outbox.flush();
    }
}

pub fn receive() -> Frame {
    // Wait in `poll`, because a blocked read would also be woken each time the host reads what we wrote.
    while !wait(None) {}
    receive_ready()
}

/// Reads the frame that [`wait`] has announced.
pub fn receive_ready() -> Frame {
    Frame(INBOX.with_borrow_mut(|inbox| frame::read(inbox)).unwrap_or_else(|_| limits::exit(0)))
}

/// Waits for a frame, until `deadline` or a signal. Returns whether there is one to read.
pub fn wait(deadline: Option<Instant>) -> bool {
    INBOX.with_borrow(|inbox| !inbox.buffer().is_empty()) || {
        flush();
        SOCKET.wait(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())))
    }
}

/// Looks for a frame for a moment without sleeping, because being woken takes longer than a quick tool does.
pub fn spin() -> bool {
    let started = Instant::now();
    while started.elapsed() < SPIN {
        if wait(Some(started)) {
            return true;
        }
        std::thread::yield_now();
    }
    false
}

fn write(bytes: &[u8]) {
    SOCKET.write_all(bytes).unwrap_or_else(|_| limits::exit(0));
}
