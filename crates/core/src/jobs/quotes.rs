//! A reader that refuses broken quoting. The CSV reader is lenient: it would silently run rows together. This one also
//! counts lines, however they end, so that an error names the row that a person sees.

use std::collections::VecDeque;
use std::io::{self, Read};

pub const MAX_ROW_BYTES: usize = 16 << 20;
/// This is far above the limit on columns, because empty fields at the end of a row do not count as columns. They still
/// take memory.
const MAX_ROW_FIELDS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FieldStart,
    Bare,
    Quoted,
    AfterQuote,
}

pub struct Checked<R> {
    inner: R,
    separator: u8,
    place: Place,
    line: u64,
    /// The line where the current row started.
    row_line: u64,
    row_bytes: usize,
    row_fields: usize,
    after_return: bool,
    /// The first line of each row that has been read, until [`Self::next_row_line`] takes it.
    row_lines: VecDeque<u64>,
}

impl<R> Checked<R> {
    pub fn new(inner: R, separator: u8, first_line: u64) -> Self {
        Self {
            inner,
            separator,
            place: Place::FieldStart,
            line: first_line,
            row_line: first_line,
            row_bytes: 0,
            row_fields: 0,
            after_return: false,
            row_lines: VecDeque::new(),
        }
    }

    /// The line on which the next row starts. Call it once for each row that the CSV reader returns.
    pub fn next_row_line(&mut self) -> u64 {
        self.row_lines.pop_front().unwrap_or(self.line)
    }

    fn refuse<T>(&self, problem: &str) -> io::Result<T> {
        Err(io::Error::new(io::ErrorKind::InvalidData, format!("row {} {problem}", self.row_line)))
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if count == 0 && self.place == Place::Quoted {
            return self.refuse("opens a quote that is never closed");
        }
        for &byte in &buffer[..count] {
            let ends_line = matches!(byte, b'\n' | b'\r');
            if self.row_bytes == 0 && !ends_line {
                self.row_lines.push_back(self.line);
            }
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
            self.row_bytes += 1;
            self.place = match (self.place, byte) {
                (_, 0) => {
                    return self
                        .refuse("is not text. Save the file as CSV, or name its encoding in the option encoding");
                }
                _ if self.row_bytes > MAX_ROW_BYTES => return self.refuse("is over 16 MiB"),
                (Place::Quoted, b'"') => Place::AfterQuote,
                (Place::Quoted, _) | (Place::FieldStart | Place::AfterQuote, b'"') => Place::Quoted,
                _ if ends_line || byte == self.separator => Place::FieldStart,
                (Place::AfterQuote, _) => {
                    return self.refuse("has text after a closing quote. Inside quotes, write a quote as \"\"");
                }
                _ => Place::Bare,
            };
            self.row_fields += usize::from(self.place == Place::FieldStart);
            if self.row_fields > MAX_ROW_FIELDS {
                return self.refuse("has over 16,384 columns");
            }
            if ends_line && self.place == Place::FieldStart {
                self.row_fields = 0;
                self.row_line = self.line;
                self.row_bytes = 0;
            }
        }
        Ok(count)
    }
}
