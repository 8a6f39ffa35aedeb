//! A terminal's output as lines of text: no escape sequences, and each redrawn line as it ended up.

use super::unread::Excerpt;

/// A line that is unfinished at a read is remembered up to this length, in case it is redrawn.
const MAX_COLUMN: usize = 1000;

#[derive(Clone, Default)]
pub struct PlainText {
    parser: anstyle_parse::Parser,
    lines: Lines,
    /// What has been shown of the last, unfinished line.
    shown: String,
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
        // The parser would swallow the byte after one that is not UTF-8.
        String::from_utf8_lossy(bytes).bytes().for_each(|byte| self.parser.advance(&mut self.lines, byte));
        let unfinished = String::from_iter(&self.lines.line);
        let text = std::mem::take(&mut self.lines.done) + &unfinished;
        let new = text.strip_prefix(&self.shown).unwrap_or(&text).to_owned();
        self.shown = unfinished;
        if self.lines.line.len() > MAX_COLUMN {
            (self.lines, self.shown) = Default::default();
        }
        new
    }
}

#[derive(Clone, Default)]
struct Lines {
    done: String,
    line: Vec<char>,
    column: usize,
}

impl Lines {
    fn end_line(&mut self) {
        self.done.extend(self.line.drain(..).chain(['\n']));
        self.column = 0;
    }
}

impl anstyle_parse::Perform for Lines {
    fn print(&mut self, character: char) {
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
        match char::from(action) {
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
