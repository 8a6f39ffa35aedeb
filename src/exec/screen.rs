//! What a terminal shows, and its answers to the questions that full-screen programs ask it.

use std::num::NonZeroU16;

/// Plain text is rendered only when someone looks, or when this much has piled up.
const MAX_DEFERRED_BYTES: usize = 1 << 20;
const ESCAPE: u8 = 0x1b;

pub struct Screen {
    parser: vt100::Parser<Answers>,
    deferred: Vec<u8>,
    /// The last bytes rendered may have ended inside an escape sequence.
    mid_sequence: bool,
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
    pub fn new(rows: u16, columns: u16) -> Self {
        let parser = vt100::Parser::new_with_callbacks(size(rows), size(columns), 0, Answers::default());
        Self { parser, deferred: Vec::new(), mid_sequence: false }
    }

    /// Returns what the terminal types in answer.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let has_escape = memchr::memchr(ESCAPE, bytes).is_some();
        if has_escape || self.mid_sequence {
            self.catch_up();
            self.parser.process(bytes);
            self.mid_sequence = has_escape;
        } else {
            self.deferred.extend(bytes);
            if self.deferred.len() > MAX_DEFERRED_BYTES {
                self.catch_up();
            }
        }
        std::mem::take(&mut self.parser.callbacks_mut().0)
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.catch_up();
        self.parser.set_size(size(rows), size(columns));
    }

    pub fn contents(&mut self) -> String {
        self.catch_up();
        let screen = self.parser.screen();
        let rows: Vec<_> = screen.rows(0, screen.size().1.get()).collect();
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// Lines that would scroll off the screen anyway are skipped.
    fn catch_up(&mut self) {
        let rows = usize::from(self.parser.screen().size().0.get());
        let start = memchr::memrchr_iter(b'\n', &self.deferred).nth(2 * rows).map_or(0, |at| at.saturating_sub(1));
        self.parser.process(&self.deferred[start..]);
        self.deferred.clear();
    }
}

fn size(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}
