//! A terminal's output as lines of text: no escape sequences, and each redrawn line as it ended up.

use super::screen::{CANCEL, ESCAPE, MAX_SEQUENCE_BYTES};
use crate::head_tail::Excerpt;

/// A line that is unfinished at a read is remembered up to this length, in case it is redrawn.
const MAX_COLUMN: usize = 1000;
/// An escape sequence of a few bytes can fill or shift a whole line, so such work is rationed by the column. This many
/// columns are free, and each byte of output earns more. That keeps the text and the time within a few times the
/// output's size.
const FREE_COLUMNS: usize = 1 << 18;
const COLUMNS_PER_BYTE: usize = 2;

/// Whether output goes back to the start of a line to write there again, as a progress bar does.
pub fn is_redrawn(bytes: &[u8]) -> bool {
    memchr::memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1).is_some_and(|next| !matches!(next, b'\r' | b'\n')))
}

#[derive(Clone, Default)]
pub struct PlainText {
    parser: anstyle_parse::Parser,
    lines: Lines,
    /// What has been shown of the last, unfinished line.
    shown: String,
    bytes_since_escape: usize,
}

impl PlainText {
    /// Converts the next output. Only the new part of an unfinished line is shown, unless it was redrawn.
    pub fn convert(&mut self, Excerpt { head, gap, tail }: Excerpt<Vec<u8>>) -> Excerpt {
        let head = self.convert_part(&head);
        if gap > 0 {
            *self = Self::default();
        }
        Excerpt { head, gap, tail: self.convert_part(&tail) }
    }

    pub fn convert_part(&mut self, bytes: &[u8]) -> String {
        if bytes.is_empty() {
            return String::new();
        }
        // Replace invalid UTF-8 first, because the parser would swallow the byte that follows it.
        for byte in String::from_utf8_lossy(bytes).bytes() {
            self.bytes_since_escape = if byte == ESCAPE { 0 } else { self.bytes_since_escape + 1 };
            if self.bytes_since_escape > MAX_SEQUENCE_BYTES && byte.is_ascii() {
                self.bytes_since_escape = 0;
                self.parser.advance(&mut self.lines, CANCEL);
            }
            self.lines.spent_columns = self.lines.spent_columns.saturating_sub(COLUMNS_PER_BYTE);
            self.parser.advance(&mut self.lines, byte);
        }
        let unfinished = String::from_iter(&self.lines.line);
        let text = std::mem::take(&mut self.lines.done) + &unfinished;
        let new = text.strip_prefix(&self.shown).unwrap_or(&text).to_owned();
        self.shown = unfinished;
        if self.lines.line.len() > MAX_COLUMN {
            self.lines = Lines { spent_columns: self.lines.spent_columns, ..Lines::default() };
            self.shown.clear();
        }
        new
    }
}

#[derive(Clone, Default)]
struct Lines {
    done: String,
    line: Vec<char>,
    column: usize,
    spent_columns: usize,
}

impl Lines {
    /// Spends credit for work on this many columns (see `FREE_COLUMNS`). Returns false if there is not enough.
    fn spend(&mut self, columns: usize) -> bool {
        let can_pay = self.spent_columns + columns <= FREE_COLUMNS;
        self.spent_columns += if can_pay { columns } else { 0 };
        can_pay
    }

    fn end_line(&mut self) {
        self.done.extend(self.line.drain(..).chain(['\n']));
        self.column = 0;
    }
}

impl anstyle_parse::Perform for Lines {
    fn print(&mut self, character: char) {
        // Without credit, a move to the right leaves one space.
        if self.column > self.line.len() && !self.spend(self.column - self.line.len()) {
            self.column = self.line.len() + 1;
        }
        if self.column >= self.line.len() {
            self.line.resize(self.column + 1, ' ');
        }
        self.line[self.column] = character;
        self.column += 1;
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => self.end_line(),
            b'\r' => self.column = 0,
            b'\t' => self.print('\t'),
            b'\x08' => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &anstyle_parse::Params, _: &[u8], _: bool, action: u8) {
        let first = parameters.iter().next().and_then(|values| values.first()).map_or(0, |value| usize::from(*value));
        let right_edge = MAX_COLUMN.max(self.line.len());
        let action = char::from(action);
        // Without credit, an edit within the line starts a new one.
        if matches!((action, first), ('P', _) | ('K', 1)) && !self.spend(self.line.len()) {
            return self.end_line();
        }
        match action {
            'K' | 'J' if first == 0 => self.line.truncate(self.column),
            'K' if first == 1 => self.line.iter_mut().take(self.column + 1).for_each(|cell| *cell = ' '),
            'P' => drop(
                self.line.drain(self.column.min(self.line.len())..(self.column + first.max(1)).min(self.line.len())),
            ),
            'K' if first == 2 => self.line.clear(),
            'G' => self.column = first.saturating_sub(1).min(right_edge),
            'C' => self.column = (self.column + first.max(1)).min(right_edge),
            'D' => self.column = self.column.saturating_sub(first.max(1)),
            // A move to another row.
            'A' | 'B' | 'E' | 'F' | 'H' | 'f' | 'd' if !self.line.is_empty() => self.end_line(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn coloured_text_reads_the_same_wherever_it_is_cut(
            pieces in prop::collection::vec(prop::sample::select(vec!["a", "bc ", "\r\n", "\x1b[1;31m", "\x1b]0;title\x07", "\x1b[?25l"]), 0..20),
            chunk in 1..9_usize,
        ) {
            let mut plain = PlainText::default();
            let read = |bytes: &[u8]| plain.convert(Excerpt { head: bytes.to_vec(), ..Excerpt::default() }).head;
            let text: String = pieces.concat().as_bytes().chunks(chunk).map(read).collect();
            let expected: String = pieces.iter().filter(|piece| !piece.starts_with('\x1b')).map(|piece| piece.replace('\r', "")).collect();
            prop_assert_eq!(text, expected);
        }
    }
}
