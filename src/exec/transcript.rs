//! Everything that one command has printed. It stays in memory until it is large, or until a result has to name it.
//!
//! On disk it is a head file and, past half of the cap, two tail files that take turns. Read in order they are the text.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::artifacts::{Artifact, Artifacts};
use crate::blocking::spawn_blocking;

/// Writes go to disk in pieces of this size.
pub const SPILL_BYTES: usize = 1 << 20;

pub struct Transcript {
    /// Not yet on disk. The driver reads straight into this.
    pub pending: Vec<u8>,
    store: Arc<Artifacts>,
    call_id: Option<String>,
    /// `None` until the first write. After an error nothing more is kept, and the command goes on.
    files: Option<Result<Files, String>>,
}

pub type Shared = Arc<tokio::sync::Mutex<Transcript>>;

impl Transcript {
    pub fn new(store: Arc<Artifacts>, call_id: Option<String>) -> Shared {
        Arc::new(Self { pending: Vec::new(), store, call_id, files: None }.into())
    }

    pub fn is_on_disk(&self) -> bool {
        self.files.is_some()
    }
}

/// Writes what is pending. `Err` is a note for the model.
pub async fn persist(shared: &Shared) -> Result<Artifact, String> {
    let (mut transcript, live) = (shared.clone().lock_owned().await, Arc::downgrade(shared));
    let write = move || {
        let Transcript { pending, store, call_id, files } = &mut *transcript;
        let note = |error: io::Error| format!("The full output could not be saved: {error}.");
        let files = files.get_or_insert_with(|| store.create(call_id.as_deref(), live).map(Files::new).map_err(note));
        let written = files.as_mut().map_err(|note| note.clone()).and_then(|files| {
            let written = files.append(pending, store.config.max_bytes);
            written.inspect_err(|_| files.remove()).map_err(note)?;
            store.account(pending.len() as u64, &files.head);
            Ok(Artifact { path: files.name.clone(), size_bytes: files.size })
        });
        pending.clear();
        written.inspect_err(|note| *files = Err(note.clone()))
    };
    spawn_blocking(write).await.map_err(|error| error.to_string())?
}

/// The files of one artifact, in reading order. The last two may not exist.
pub fn parts(head: &Path) -> [PathBuf; 3] {
    [head.into(), head.with_added_extension("1"), head.with_added_extension("2")]
}

struct Files {
    name: String,
    head: PathBuf,
    /// How much the command has printed, and how much a reader gets.
    total: u64,
    size: u64,
}

impl Files {
    fn new((name, head): (String, PathBuf)) -> Self {
        Self { name, head, total: 0, size: 0 }
    }

    /// Opens its file each time, so that a finished command holds no descriptor.
    fn append(&mut self, mut bytes: &[u8], cap: u64) -> io::Result<()> {
        let [head, older, newer] = parts(&self.head);
        let (head_bytes, tail_bytes) = (cap / 2, cap.div_ceil(2).div_ceil(2));
        while !bytes.is_empty() {
            let (path, room) = match self.total.checked_sub(head_bytes) {
                None => (&head, head_bytes - self.total),
                Some(past_head) => {
                    let (filled, used) = (past_head / tail_bytes, past_head % tail_bytes);
                    if used == 0 && filled > 0 {
                        fs::rename(&newer, &older)?;
                    }
                    if used == 0 && filled > 1 {
                        let line = gap_line((filled - 1) * tail_bytes);
                        File::options().write(true).open(&head)?.write_all_at(line.as_bytes(), head_bytes)?;
                        self.size = head_bytes + line.len() as u64 + tail_bytes;
                    }
                    (&newer, tail_bytes - used)
                }
            };
            let now;
            (now, bytes) = bytes.split_at(bytes.len().min(room as usize));
            File::options().append(true).create(*path == newer).mode(0o600).open(path)?.write_all(now)?;
            self.total += now.len() as u64;
            self.size += now.len() as u64;
        }
        Ok(())
    }

    fn remove(&self) {
        parts(&self.head).iter().for_each(|part| drop(fs::remove_file(part)));
    }
}

/// Always as long, so that it can be rewritten in place.
fn gap_line(omitted: u64) -> String {
    format!("\n[... {omitted:>20} bytes omitted: the output passed the size limit of an artifact ...]\n")
}
