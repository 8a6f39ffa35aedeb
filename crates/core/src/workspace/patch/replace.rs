//! `edit_file`: replaces one piece of a file's text with another.

use memchr::memmem;

use super::matching::{Finder, without_ending};
use super::parse::quoted;
use super::placement::listed;

const MAX_LINES_SHOWN: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Replacement<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// Whether every occurrence is replaced. Otherwise there must be exactly one.
    pub all: bool,
}

impl Replacement<'_> {
    /// The most bytes that a file can have after this, so that they can be refused before they are made.
    pub fn max_bytes(&self, file: &[u8]) -> usize {
        let first_line = self.old.split('\n').next().unwrap_or_default().trim_end_matches('\r');
        let count = match first_line {
            _ if !self.all => 1,
            "" => memchr::memchr_iter(b'\n', file).count(),
            _ => memmem::find_iter(file, first_line).count(),
        };
        // Line breaks may become CRLF.
        file.len().saturating_add(count.saturating_mul(self.new.len() + self.new.matches('\n').count()))
    }

    /// Returns the file's new bytes, and the number of replacements. `Err` says why the text cannot be replaced, and what would work.
    pub fn apply(&self, file: &[u8]) -> Result<(Vec<u8>, usize), String> {
        // Models write LF whatever the file has.
        let uses_crlf = memchr::memchr(b'\n', file).is_some_and(|at| file[..at].ends_with(b"\r"));
        let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        let (old, new) = match with_crlf(self.old) {
            old if uses_crlf && memmem::find(file, old.as_bytes()).is_some() => (old, with_crlf(self.new)),
            _ => (self.old.to_owned(), self.new.to_owned()),
        };
        let finder = memmem::Finder::new(&old);
        let first = finder.find(file).ok_or_else(|| self.miss(file))?;
        if !self.all && finder.find(&file[first + 1..]).is_some() {
            let lines = finder.find_iter(file).map(|at| memchr::memchr_iter(b'\n', &file[..at]).count());
            return Err(format!(
                "old_string is there more than once (lines {}). Add text from around the right one, or pass replace_all: true.",
                listed(lines)
            ));
        }
        let mut edited = Vec::with_capacity(file.len() + new.len());
        let mut cursor = 0;
        let mut count = 0;
        for at in finder.find_iter(file) {
            edited.extend(&file[cursor..at]);
            edited.extend(new.as_bytes());
            cursor = at + old.len();
            count += 1;
        }
        edited.extend(&file[cursor..]);
        Ok((edited, count))
    }

    fn miss(&self, file: &[u8]) -> String {
        let lines: Vec<_> = file.split_inclusive(|byte| *byte == b'\n').collect();
        let block: Vec<_> = self.old.lines().collect();
        let mut message = String::from("old_string is not in the file. It must match exactly, with its indentation.");
        if let Some(start) = Finder::new(&lines, block.clone()).closest(&block) {
            message += " The closest place is:";
            let shown = (start + 1..).zip(&lines[start..]).take(block.len().min(MAX_LINES_SHOWN));
            let describe = |(number, line): (usize, &&[u8])| {
                format!("\n  {number}: {}", quoted(&String::from_utf8_lossy(without_ending(line))))
            };
            message.extend(shown.map(describe));
        }
        message
    }
}
