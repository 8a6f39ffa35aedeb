//! Drops the spaces that people type around a quoted value, as in `"a", "b"`. The CSV reader would take the quotes for
//! part of the value. Spaces around any other value stay, and so do the quotes in ` "so" he said`.

use std::io::{self, BufRead, Read};

use super::quotes::MAX_ROW_BYTES;

pub struct Unpadded<R> {
    inner: R,
    separator: u8,
    /// `bytes[at..]` has been read and not yet passed on.
    bytes: Vec<u8>,
    at: usize,
    /// How many of the unread bytes are passed on as they are. The `to_drop` bytes after them are padding.
    to_keep: usize,
    to_drop: usize,
    is_at_field_start: bool,
}

impl<R: BufRead> Unpadded<R> {
    pub fn new(inner: R, separator: u8) -> Self {
        Self { inner, separator, bytes: Vec::new(), at: 0, to_keep: 0, to_drop: 0, is_at_field_start: true }
    }

    /// The first byte from `offset` on that is not `skipped`, and its offset. The byte is `None` at the end of the
    /// file, and past the size of the longest row.
    fn find(&mut self, mut offset: usize, skipped: impl Fn(u8) -> bool) -> io::Result<(usize, Option<u8>)> {
        loop {
            let unread = &self.bytes[self.at..];
            offset += unread[offset..].iter().take_while(|byte| skipped(**byte)).count();
            if offset < unread.len() || offset > MAX_ROW_BYTES {
                return Ok((offset, unread.get(offset).copied()));
            }
            let more = self.inner.fill_buf()?;
            let count = more.len();
            if count == 0 {
                return Ok((offset, None));
            }
            self.bytes.drain(..std::mem::take(&mut self.at));
            self.bytes.extend(more);
            self.inner.consume(count);
        }
    }

    /// The offset just past the closing quote of the value that opens at `opening`. `None` if it is not closed.
    fn end_of_quotes(&mut self, opening: usize) -> io::Result<Option<usize>> {
        let mut offset = opening + 1;
        loop {
            let (quote, Some(_)) = self.find(offset, |byte| byte != b'"')? else { return Ok(None) };
            if self.find(quote + 1, |_| false)?.1 != Some(b'"') {
                return Ok(Some(quote + 1));
            }
            offset = quote + 2;
        }
    }

    /// Sets `to_keep` and `to_drop` for the next field, or for the rest of this one.
    fn look_ahead(&mut self) -> io::Result<()> {
        let separator = self.separator;
        let is_padding = |byte| matches!(byte, b' ' | b'\t') && byte != separator;
        let ends_field = |byte| matches!(byte, b'\n' | b'\r') || byte == separator;
        if std::mem::take(&mut self.is_at_field_start)
            && let (opening, Some(b'"')) = self.find(0, is_padding)?
        {
            let end = self.end_of_quotes(opening)?;
            let after = end.map(|end| self.find(end, is_padding)).transpose()?;
            match end.zip(after.filter(|(_, byte)| byte.is_none_or(ends_field))) {
                Some((end, (next, _))) => {
                    self.at += opening;
                    self.to_keep = end - opening;
                    self.to_drop = next - end;
                    return Ok(());
                }
                // Broken quoting is passed on unchanged, for `quotes::Checked` to refuse.
                None if opening == 0 => {
                    self.to_keep = end.unwrap_or(self.bytes.len() - self.at);
                    return Ok(());
                }
                None => {}
            }
        }
        let (end, byte) = self.find(0, |byte| !ends_field(byte))?;
        self.is_at_field_start = byte.is_some();
        self.to_keep = end + usize::from(byte.is_some());
        Ok(())
    }
}

impl<R: BufRead> Read for Unpadded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.to_keep == 0 {
                self.at += std::mem::take(&mut self.to_drop);
                self.look_ahead()?;
            }
            let count = self.to_keep.min(buffer.len() - filled);
            if count == 0 {
                break;
            }
            buffer[filled..][..count].copy_from_slice(&self.bytes[self.at..][..count]);
            self.at += count;
            self.to_keep -= count;
            filled += count;
        }
        Ok(filled)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_spaces_around_quoted_values_go(
            fields in prop::collection::vec((any::<bool>(), " {0,2}", "[a ,\n\"]{0,5}", " {0,2}", "[,\n]"), 0..8),
            chunk in 1..9_usize,
        ) {
            let mut typed = String::new();
            let mut clean = String::new();
            for (is_quoted, before, value, after, end) in fields {
                let quoted = format!("\"{}\"", value.replace('"', "\"\""));
                let bare = format!("{before}{}{after}", value.replace([',', '\n', '"'], ""));
                typed += &if is_quoted { format!("{before}{quoted}{after}{end}") } else { format!("{bare}{end}") };
                clean += &format!("{}{end}", if is_quoted { quoted } else { bare });
            }
            let read = io::read_to_string(Unpadded::new(io::BufReader::with_capacity(chunk, typed.as_bytes()), b','));
            prop_assert_eq!(read.unwrap(), clean);
        }
    }
}
