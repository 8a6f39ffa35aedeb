//! Everything that one command has printed. It stays in memory until it is large, or until a result has to give the
//! path of its artifact.

use std::io;
use std::sync::Arc;

use super::artifacts::{Artifact, Artifacts};
use crate::blocking::spawn_blocking;
use crate::budget::Charge;
use crate::head_tail::Files;

/// Output goes to disk in pieces of this size, or of `MIN_SPILL_BYTES` when the conversation is short of memory.
const SPILL_BYTES: usize = 1 << 20;
const MIN_SPILL_BYTES: usize = 32 << 10;

pub struct Transcript {
    /// Output that is not yet on disk. The command's driver reads straight into this buffer.
    pub pending: Vec<u8>,
    charge: Charge,
    store: Arc<Artifacts>,
    call_id: Option<String>,
    /// `None` until the first write. After an error nothing more is kept, and the command goes on.
    saved: Option<Result<Saved, String>>,
}

struct Saved {
    /// The artifact's public path, which results show.
    path: String,
    files: Files,
}

pub type Shared = Arc<tokio::sync::Mutex<Transcript>>;

impl Transcript {
    pub fn new(store: Arc<Artifacts>, call_id: Option<String>) -> Shared {
        Arc::new(Self { pending: Vec::new(), charge: store.budget.empty_charge(), store, call_id, saved: None }.into())
    }

    pub fn is_on_disk(&self) -> bool {
        self.saved.is_some()
    }

    /// Charges for what is pending, and returns whether it is time to [`persist`] that.
    pub fn is_full(&mut self) -> bool {
        self.charge.overdraw(self.pending.capacity());
        self.pending.len() >= if self.store.budget.can_spare(0) { SPILL_BYTES } else { MIN_SPILL_BYTES }
    }

    /// Gives the buffer's memory back. All that was in it must be on disk.
    pub fn free_buffer(&mut self) {
        self.pending = Vec::new();
        self.charge.overdraw(0);
    }
}

/// Writes what is pending. `Err` is a note for the model.
pub async fn persist(shared: &Shared) -> Result<Artifact, String> {
    let mut transcript = shared.clone().lock_owned().await;
    let live = Arc::downgrade(shared);
    let write = move || {
        let Transcript { pending, store, call_id, saved, .. } = &mut *transcript;
        let note = |error: io::Error| format!("The full output could not be saved: {error}.");
        let saved = saved.get_or_insert_with(|| {
            let (path, head) = store.create(call_id.as_deref(), live).map_err(note)?;
            Ok(Saved { path, files: Files::new(head) })
        });
        let written = saved.as_mut().map_err(|note| note.clone()).and_then(|Saved { path, files }| {
            let written = files.append(pending, store.config.max_bytes);
            written.inspect_err(|_| Files::remove(&files.head)).map_err(note)?;
            store.account(pending.len() as u64, &files.head);
            Ok(Artifact { path: path.clone(), size_bytes: files.size_bytes })
        });
        let written = written.inspect_err(|note| *saved = Err(note.clone()));
        pending.clear();
        if !store.budget.can_spare(0) {
            transcript.free_buffer();
        }
        written
    };
    // Do not queue for the conversation's own threads: a command could not be stopped while it waited for one.
    spawn_blocking(write).await.map_err(|error| error.to_string())?
}
