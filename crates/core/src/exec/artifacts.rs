//! One owner's saved outputs, under the state folder: naming them, reading them, and keeping the disk use bounded.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use grep_searcher::BinaryDetection;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use ts_rs::TS;
use uuid::Uuid;

use super::requests::ReadArtifact;
use super::transcript::{self, Transcript};
use crate::blocking::{spawn_blocking, while_awaited};
use crate::budget::Budget;
use crate::error::{Code, Error, Result};
use crate::head_tail::{Files, unfinished_character};
use crate::search::{Found, Search, SearchLimit};

const PREFIX: &str = ".agent-tack/artifacts";
/// Each file counts as at least this large, so that the limit on bytes also bounds the number of files.
const MIN_FILE_BYTES: u64 = 64 << 10;
pub const DEFAULT_PAGE_BYTES: u64 = 1 << 20;
pub const MAX_PAGE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct ArtifactConfig {
    pub state_dir: PathBuf,
    pub max_bytes: u64,
    /// The limit for all owners that share `state_dir` together.
    pub max_total_bytes: u64,
    /// How many bytes the owners that share this config may still write before the total on disk is checked again.
    pub credit: Arc<AtomicU64>,
}

impl ArtifactConfig {
    pub fn new(state_dir: PathBuf, max_bytes: Option<u64>, max_total_bytes: Option<u64>) -> Self {
        Self {
            state_dir,
            max_bytes: max_bytes.unwrap_or(256 << 20).max(4096),
            max_total_bytes: max_total_bytes.unwrap_or(2 << 30),
            credit: Arc::default(),
        }
    }
}

/// A command's whole output, for `readArtifact` and `searchArtifact`. It is not a file in the workspace.
#[derive(Clone, Debug, Serialize, JsonSchema, TS)]
#[ts(rename_all = "camelCase")]
pub struct Artifact {
    pub path: String,
    pub size_bytes: u64,
}

#[derive(Serialize, JsonSchema, TS)]
#[ts(rename = "ArtifactPage", rename_all = "camelCase")]
pub struct Page {
    pub text: String,
    pub offset: u64,
    pub next_offset: u64,
    pub size_bytes: u64,
}

pub struct Artifacts {
    pub config: ArtifactConfig,
    pub(super) budget: Arc<Budget>,
    folder_name: String,
    /// The transcripts that may still have output in memory.
    live: Mutex<HashMap<String, Weak<tokio::sync::Mutex<Transcript>>>>,
}

impl Artifacts {
    pub fn new(config: ArtifactConfig, owner: &str, budget: Arc<Budget>) -> Arc<Self> {
        let mut folder_name = safe_name(owner);
        if folder_name != owner {
            // Owners whose names reduce alike must not share a folder.
            folder_name.truncate(31);
            folder_name = format!("{folder_name}-{}", Uuid::new_v5(&Uuid::NAMESPACE_OID, owner.as_bytes()).simple());
        }
        Arc::new(Self { config, budget, folder_name, live: Mutex::default() })
    }

    /// Makes an empty artifact, and returns its public path and its file. Blocks.
    pub(super) fn create(
        &self,
        call_id: Option<&str>,
        live: Weak<tokio::sync::Mutex<Transcript>>,
    ) -> io::Result<(String, PathBuf)> {
        let file_name = format!("{}-{}.txt", safe_name(call_id.unwrap_or("call")), Uuid::new_v4().simple());
        let path = format!("{PREFIX}/{}/{file_name}", self.folder_name);
        let file = self.folder().join(file_name);
        self.account(MIN_FILE_BYTES, &file);
        sys::private::create_dir_all(&self.folder())?;
        sys::private::file_options().write(true).create_new(true).open(&file)?;
        let mut all_live = self.live.lock();
        all_live.retain(|_, transcript| transcript.strong_count() > 0);
        all_live.insert(path.clone(), live);
        Ok((path, file))
    }

    /// Notes that `bytes` were written to `current`, and makes room if it is time to. Blocks.
    pub(super) fn account(&self, bytes: u64, current: &Path) {
        if self.config.credit.fetch_update(Relaxed, Relaxed, |credit| credit.checked_sub(bytes)).is_err() {
            let slack = self.config.max_total_bytes / 16;
            self.config.credit.store(slack, Relaxed);
            prune(&self.root(), self.config.max_total_bytes - slack, current);
        }
    }

    /// Reads one page, cut between characters. A negative `offset` counts from the end.
    pub async fn read(&self, request: ReadArtifact, max_lines: usize) -> Result<Page> {
        let offset = request.offset.unwrap_or(0);
        let length = request.length.unwrap_or(DEFAULT_PAGE_BYTES);
        let files = self.open(&request.path).await?;
        let read = move || {
            let sizes = files.iter().map(|file| Ok(file.metadata()?.len())).collect::<io::Result<Vec<_>>>()?;
            let size_bytes: u64 = sizes.iter().sum();
            let offset =
                u64::try_from(offset).unwrap_or_else(|_| size_bytes.saturating_add_signed(offset)).min(size_bytes);
            let end = (offset + length.clamp(4, MAX_PAGE_BYTES)).min(size_bytes);
            let mut bytes = Vec::new();
            let mut part_start = 0;
            for (mut file, size) in files.iter().zip(sizes) {
                let from = offset.max(part_start);
                let to = end.min(part_start + size);
                let filled = bytes.len();
                bytes.resize(filled + to.saturating_sub(from) as usize, 0);
                file.seek(io::SeekFrom::Start(from - part_start))?;
                file.read_exact(&mut bytes[filled..])?;
                part_start += size;
            }
            let skipped =
                if offset > 0 { bytes.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count() } else { 0 };
            let whole = bytes.len() - if end < size_bytes { unfinished_character(&bytes) } else { 0 };
            let kept = memchr::memchr_iter(b'\n', &bytes).nth(max_lines - 1).map_or(whole, |at| at + 1);
            let text = String::from_utf8_lossy(&bytes[skipped..kept]).into_owned();
            io::Result::Ok(Page {
                text,
                offset: offset + skipped as u64,
                next_offset: offset + kept as u64,
                size_bytes,
            })
        };
        Ok(self.budget.blocking(read).await??)
    }

    pub async fn search(&self, path: &str, pattern: String, limit: SearchLimit) -> Result<Found> {
        let files = self.open(path).await?;
        let whole = files
            .into_iter()
            .fold(Box::new(io::empty()) as Box<dyn Read + Send>, |text, part| Box::new(text.chain(part)));
        let (cancel, _until_dropped) = while_awaited();
        let budget = self.budget.clone();
        let search = move || {
            let search = Search::new(pattern, false, budget, cancel)?;
            let mut found = Found::default();
            search.searcher(BinaryDetection::none()).search(whole, None, limit, &mut found)??;
            found.truncated |= found.cut_files > 0;
            Ok(found)
        };
        self.budget.blocking(search).await?
    }

    /// Deletes all of this owner's artifacts.
    pub async fn purge(&self) {
        let folder = self.folder();
        let _ = spawn_blocking(|| fs::remove_dir_all(folder)).await;
    }

    /// The file name in `path`, if `path` has the form of one of this owner's artifacts.
    pub fn file_name<'a>(&self, path: &'a str) -> Option<&'a str> {
        let name = path.strip_prefix(&format!("{PREFIX}/{}/", self.folder_name))?;
        (!name.contains('/') && name.ends_with(".txt")).then_some(name)
    }

    async fn open(&self, path: &str) -> Result<Vec<File>> {
        let missing = || -> Error {
            Code::NotFound
                .error(format!("There is no artifact {path:?}. It may have been deleted to make room for newer ones."))
        };
        let head = self.folder().join(self.file_name(path).ok_or_else(missing)?);
        let live = self.live.lock().get(path).and_then(Weak::upgrade);
        if let Some(transcript) = &live {
            transcript::persist(transcript).await.map_err(|note| Code::NotFound.error(note))?;
        }
        // Hold the transcript's lock, so that no write rotates the tail files between the opens.
        let _writer = match &live {
            Some(transcript) => Some(transcript.lock().await),
            None => None,
        };
        let files = spawn_blocking(move || Files::parts(&head).map(|part| File::open(part).ok())).await?;
        files[0].as_ref().ok_or_else(missing)?;
        Ok(files.into_iter().flatten().collect())
    }

    fn root(&self) -> PathBuf {
        self.config.state_dir.join("artifacts")
    }

    fn folder(&self) -> PathBuf {
        self.root().join(&self.folder_name)
    }
}

/// Deletes the oldest artifacts but `current`, until the rest fit.
fn prune(root: &Path, max_bytes: u64, current: &Path) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let describe = |head: PathBuf| {
        let metadata: Vec<_> = Files::parts(&head).iter().filter_map(|part| part.metadata().ok()).collect();
        let bytes = metadata.iter().map(fs::Metadata::len).sum::<u64>().max(MIN_FILE_BYTES);
        (metadata.iter().filter_map(|part| part.modified().ok()).max(), bytes, head)
    };
    let heads = entries(root)
        .flat_map(|folder| entries(&folder))
        .filter(|path| path.extension().is_some_and(|end| end == "txt"));
    let mut artifacts: Vec<_> = heads.map(describe).collect();
    artifacts.sort();
    let mut total: u64 = artifacts.iter().map(|(_, bytes, _)| bytes).sum();
    for (_, bytes, head) in artifacts.iter().filter(|(_, _, head)| head != current) {
        if total <= max_bytes {
            break;
        }
        Files::remove(head);
        // Remove the owner's folder too. That succeeds only if it is empty.
        let _ = head.parent().map(fs::remove_dir);
        total -= bytes;
    }
}

fn safe_name(id: &str) -> String {
    let name: String =
        id.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if name.is_empty() { "_".into() } else { name }
}
