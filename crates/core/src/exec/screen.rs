//! What a terminal shows, and its answers to the queries that full-screen programs send it.
//!
//! An escape sequence of a few bytes can take milliseconds to render, so all but small and plain output is rendered on
//! one of the conversation's threads, in short slices of time.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::budget::Budget;

/// Plain text is rendered only when the screen is read, or when this much has piled up.
const MAX_DEFERRED_BYTES: usize = 1 << 20;
pub const ESCAPE: u8 = 0x1b;
/// An escape sequence that is longer than this is cancelled, because a parser buffers some, such as a window's title,
/// until they end.
pub const MAX_SEQUENCE_BYTES: usize = 1 << 20;
pub const CANCEL: u8 = 0x18;
/// The clock is read after each step of this many bytes.
const STEP_BYTES: usize = 128;
const TIME_SLICE: Duration = Duration::from_millis(5);
/// Reading or resizing the screen waits at most this long for rendering to catch up.
const MAX_CATCH_UP: Duration = Duration::from_secs(1);

pub struct Screen {
    emulator: Arc<Mutex<Emulator>>,
    budget: Arc<Budget>,
}

struct Emulator {
    parser: vt100::Parser<Answers>,
    unrendered: Vec<u8>,
    /// Whether `unrendered` must be rendered soon, because it may hold a query to the terminal or is too large to keep.
    is_due: bool,
    /// The last bytes fed may have ended inside an escape sequence.
    mid_sequence: bool,
    /// How many bytes have been fed since the last escape character. `None` if no sequence can be open.
    bytes_since_escape: Option<usize>,
}

#[derive(Default)]
struct Answers(Vec<u8>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        private: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (private, parameters, action) {
            (None, [[6]], 'n') => self.0.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            (None, [[5]], 'n') => self.0.extend(b"\x1b[0n"),
            (None, [] | [[0]], 'c') => self.0.extend(b"\x1b[?1;2c"),
            _ => {}
        }
    }
}

impl Screen {
    pub fn new(rows: u16, columns: u16, budget: Arc<Budget>) -> Self {
        let parser = vt100::Parser::new_with_callbacks(size(rows), size(columns), 0, Answers::default());
        let emulator =
            Emulator { parser, unrendered: Vec::new(), is_due: false, mid_sequence: false, bytes_since_escape: None };
        Self { emulator: Arc::new(Mutex::new(emulator)), budget }
    }

    /// Queues output for rendering. Returns whether [`Self::render`] has to be called before more is fed.
    pub async fn feed(&self, bytes: &[u8]) -> bool {
        self.emulator.lock().await.feed(bytes)
    }

    /// Renders for a moment, and types the terminal's answers into `input`. Returns whether it has to be called again.
    pub async fn render(&self, input: Option<Arc<File>>) -> bool {
        let work = move |emulator: &mut Emulator| {
            emulator.render(TIME_SLICE);
            let answers = std::mem::take(&mut emulator.parser.callbacks_mut().0);
            if let Some(mut input) = input.as_deref().filter(|_| !answers.is_empty()) {
                // If the input is full, the answer is dropped: the program is asking without reading.
                let _ = input.write(&answers);
            }
            emulator.is_due
        };
        self.with_emulator(work).await.unwrap_or(false)
    }

    pub async fn resize(&self, rows: u16, columns: u16) {
        let work = move |emulator: &mut Emulator| {
            emulator.render(MAX_CATCH_UP);
            emulator.parser.set_size(size(rows), size(columns));
        };
        self.with_emulator(work).await;
    }

    pub async fn contents(&self) -> Option<String> {
        let work = |emulator: &mut Emulator| {
            emulator.render(MAX_CATCH_UP);
            let screen = emulator.parser.screen();
            let rows: Vec<_> = screen.rows(0, screen.size().1.get()).collect();
            rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().into()
        };
        self.with_emulator(work).await
    }

    /// Runs `work` on the emulator, on a blocking thread if it may take long. `None` if the system has no thread to
    /// give.
    async fn with_emulator<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Emulator) -> T + Send + 'static,
    ) -> Option<T> {
        let mut emulator = self.emulator.clone().lock_owned().await;
        // A `b` may end the sequence that repeats a character, the only one whose cost the screen's size does not
        // bound.
        let is_long = emulator.unrendered.len() > STEP_BYTES || emulator.unrendered.contains(&b'b');
        self.budget.blocking_if(is_long, move || work(&mut emulator)).await.ok()
    }
}

impl Emulator {
    fn feed(&mut self, bytes: &[u8]) -> bool {
        let last_escape = memchr::memrchr(ESCAPE, bytes);
        if last_escape.is_some() || self.mid_sequence || self.unrendered.len() > MAX_DEFERRED_BYTES {
            self.make_due();
        }
        self.mid_sequence = last_escape.is_some();
        self.unrendered.extend(bytes);
        self.bytes_since_escape =
            last_escape.map(|at| bytes.len() - at).or(self.bytes_since_escape.map(|count| count + bytes.len()));
        if self.bytes_since_escape.take_if(|count| *count > MAX_SEQUENCE_BYTES).is_some() {
            self.make_due();
            self.unrendered.push(CANCEL);
        }
        self.is_due
    }

    /// Marks the queued output as due. If it is all plain text, the lines that would scroll off the screen anyway are
    /// dropped.
    fn make_due(&mut self) {
        if !std::mem::replace(&mut self.is_due, true) {
            let rows = usize::from(self.parser.screen().size().0.get());
            let start =
                memchr::memrchr_iter(b'\n', &self.unrendered).nth(2 * rows).map_or(0, |at| at.saturating_sub(1));
            self.unrendered.drain(..start);
        }
    }

    fn render(&mut self, time: Duration) {
        self.make_due();
        let deadline = Instant::now() + time;
        let mut rendered = 0;
        for step in self.unrendered.chunks(STEP_BYTES) {
            self.parser.process(step);
            rendered += step.len();
            if Instant::now() > deadline {
                break;
            }
        }
        self.unrendered.drain(..rendered);
        self.is_due = !self.unrendered.is_empty();
    }
}

fn size(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}
