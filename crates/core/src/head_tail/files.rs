//! A stream in bounded disk space: a head file and, past half of the cap, two tail files that rotate. Read in order,
//! they are the text.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

pub struct Files {
    pub head: PathBuf,
    /// How much has been appended.
    total_bytes: u64,
    /// How many bytes a reader gets: those that were kept, and the line about the gap.
    pub size_bytes: u64,
}

impl Files {
    /// Starts a stream in `head`, which must be an empty file.
    pub fn new(head: PathBuf) -> Self {
        Self { head, total_bytes: 0, size_bytes: 0 }
    }

    /// The files of the stream that starts in `head`, in reading order. The last two may not exist.
    pub fn parts(head: &Path) -> [PathBuf; 3] {
        [head.into(), head.with_added_extension("1"), head.with_added_extension("2")]
    }

    /// Appends `bytes`, keeping about `cap` bytes in all. The file is opened for each call, so that a finished stream
    /// holds no descriptor.
    pub fn append(&mut self, mut bytes: &[u8], cap: u64) -> io::Result<()> {
        let [head, older, newer] = Self::parts(&self.head);
        let head_bytes = cap / 2;
        let tail_bytes = cap.div_ceil(2).div_ceil(2);
        while !bytes.is_empty() {
            let (path, room) = match self.total_bytes.checked_sub(head_bytes) {
                None => (&head, head_bytes - self.total_bytes),
                Some(past_head) => {
                    let filled = past_head / tail_bytes;
                    let used = past_head % tail_bytes;
                    if used == 0 && filled > 0 {
                        fs::rename(&newer, &older)?;
                    }
                    if used == 0 && filled > 1 {
                        let line = gap_line((filled - 1) * tail_bytes);
                        let mut head = File::options().write(true).open(&head)?;
                        head.seek(io::SeekFrom::Start(head_bytes))?;
                        head.write_all(line.as_bytes())?;
                        self.size_bytes = head_bytes + line.len() as u64 + tail_bytes;
                    }
                    (&newer, tail_bytes - used)
                }
            };
            let now;
            (now, bytes) = bytes.split_at(bytes.len().min(room as usize));
            sys::private::file_options().append(true).create(*path == newer).open(path)?.write_all(now)?;
            self.total_bytes += now.len() as u64;
            self.size_bytes += now.len() as u64;
        }
        Ok(())
    }

    pub fn remove(head: &Path) {
        Self::parts(head).iter().for_each(|part| drop(fs::remove_file(part)));
    }
}

/// The line always has the same length, so that it can be rewritten in place.
fn gap_line(omitted: u64) -> String {
    format!("\n[... {omitted:>20} bytes omitted: the output passed the size limit of an artifact ...]\n")
}
