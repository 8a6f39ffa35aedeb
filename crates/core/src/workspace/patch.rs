//! `apply_patch`, `write_file` and `edit_file`: an edit is parsed, checked against every file, and only then written, all or nothing.

mod commit;
pub mod edit;
pub mod in_shell;
mod indentation;
mod matching;
pub mod parse;
mod placement;
mod plan;
mod preview;
mod replace;
mod unified;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use commit::Failure;
use parse::{Action, FilePatch, Patch};
use plan::{Paths, Plan};
use replace::Replacement;
use tokio_util::sync::CancellationToken;

use super::environment::{FileSystem, Writable};
use super::resolve::shown;
use super::scope::{Need, Purpose};
use super::{Access, Operation, Workspace};
use crate::budget::Budget;
use crate::error::{Code, Error, Result};
use crate::events::{self, Event};
use crate::head_tail::without_middle;

const MAX_PATCH_BYTES: usize = 64 << 20;
/// The memory that a line of a patch is assumed to take once it is parsed and indexed, on top of its text.
const LINE_BYTES: usize = 128;
/// A patch that loses a race with another writer is applied again, to the new content, after a growing pause.
const MAX_ATTEMPTS: u32 = 24;
const MAX_PAUSE_MS: u64 = 128;

/// A change to files. All three kinds go through the same approval, and are written in the same way.
pub enum Edit {
    Patch(String),
    Write { path: String, content: String },
    Replace { path: String, old: String, new: String, all: bool },
}

impl Edit {
    fn parse(&self) -> Result<Patch<'_>> {
        let (path, action) = match self {
            Self::Patch(text) => return parse::parse(text),
            Self::Write { path, content } => (path, Action::Write(content)),
            Self::Replace { path, old, new, all } => (path, Action::Replace(Replacement { old, new, all: *all })),
        };
        Ok(Patch { environment_id: None, files: vec![FilePatch { path, action }] })
    }

    fn text_bytes(&self) -> usize {
        match self {
            Self::Patch(text) | Self::Write { content: text, .. } => text.len(),
            Self::Replace { old, new, .. } => old.len() + new.len(),
        }
    }

    /// About how much memory the edit takes once it is parsed.
    fn parsed_bytes(&self) -> usize {
        let indexed = match self {
            Self::Patch(text) | Self::Replace { old: text, .. } => text,
            Self::Write { .. } => "",
        };
        self.text_bytes() + LINE_BYTES * memchr::memchr_iter(b'\n', indexed.as_bytes()).count()
    }
}

/// What is needed to get a patch approved, all of it taken from the patch's text without reading any file.
struct Outline {
    edit: Arc<Edit>,
    environment_id: Option<String>,
    needs: Vec<Need>,
    diff: String,
}

impl Workspace {
    /// Makes an edit, and returns the list of what changed.
    /// Its relative paths start at `base`, or else at the environment's folder.
    pub async fn edit(&self, edit: Edit, base: Option<&Path>, access: &Access) -> Result<String> {
        if edit.text_bytes() > MAX_PATCH_BYTES {
            return Err(Code::InvalidPatch.error("The patch is over the limit of 64 MiB."));
        }
        let budget = self.budget.clone();
        let base = base.map(Path::to_owned).unwrap_or_default();
        let Outline { edit, environment_id, needs, diff } =
            self.budget.blocking(move || outline(edit, &base, &budget)).await??;

        let mut access = access.clone();
        if let Some(named) = environment_id {
            if let Some(other) = access.environment_id.as_ref().filter(|other| **other != named) {
                return Err(Code::InvalidPatch
                    .error(format!("The patch names the environment {named:?}, but the call is for {other:?}.")));
            }
            access.environment_id = Some(named);
        }
        let patch = if let Edit::Patch(text) = &*edit { text } else { &diff };
        let purpose = Purpose { patch: Some(patch), diff: Some(&diff), ..Purpose::from(Operation::Patch) };
        let approved = self.approve_paths(&access, purpose, needs).await?;

        let mut attempts = 0;
        loop {
            let attempt =
                Attempt { edit: edit.clone(), writable: approved.writable.clone(), budget: self.budget.clone() };
            let contested = match approved.run(move |fs, paths, cancel| Ok(attempt.run(fs, paths, cancel))).await? {
                Ok(summary) => {
                    let owner = self.approver.owner.as_deref().unwrap_or_default();
                    let event = || Event::Diff { diff: without_middle(diff, events::MAX_TEXT_TOKENS) };
                    self.events.emit(owner, access.call_id.as_deref(), event);
                    return Ok(summary);
                }
                Err(Failure::Other(error)) => return Err(error),
                Err(Failure::Conflict(path)) => path,
            };
            attempts += 1;
            if attempts == MAX_ATTEMPTS {
                return Err(Code::PatchFailed.error(format!(
                    "{}: another program keeps changing it, or has it open. Nothing was changed. Try again once that has ended.",
                    shown(&*approved.fs, &contested)
                )));
            }
            // The pause is random, so that two writers do not collide again on each attempt.
            let (random, _) = uuid::Uuid::new_v4().as_u64_pair();
            tokio::time::sleep(Duration::from_millis(random % MAX_PAUSE_MS.min(1 << attempts))).await;
        }
    }
}

/// Parses a patch to find its environment, the paths that need approval, and its diff. This call blocks.
fn outline(mut edit: Edit, base: &Path, budget: &Arc<Budget>) -> Result<Outline> {
    let _charge = budget.charge(edit.parsed_bytes())?;
    if let Edit::Patch(text) = &edit
        && let Cow::Owned(rewritten) = parse::in_our_grammar(text)?
    {
        edit = Edit::Patch(rewritten);
    }
    let edit = Arc::new(edit);
    let patch = edit.parse()?;
    let need = |path: &str| Need::write(&base.join(path).to_string_lossy());
    let mut made = HashSet::new();
    // Each file gets three paths, in the order of the fields of `Paths`: source, name and target.
    let needs = patch.files.iter().flat_map(|file| {
        let key = |path: &str| base.join(".").join(path);
        // If this patch has already made a file at this path, a link that was there before must not be followed.
        let source = || if made.contains(&key(file.path)) { need(file.path).link_itself() } else { need(file.path) };
        let (needs, target) = match file.action {
            Action::Write(_) => ([source(), source(), source()], None),
            Action::Update { move_to: None, .. } | Action::Replace(_) => {
                ([source().also_read(), source(), source()], None)
            }
            Action::Update { move_to: Some(target), .. } => {
                ([source().also_read(), need(file.path).link_itself(), need(target).link_itself()], Some(target))
            }
            Action::Add(_) | Action::Delete => ([(); 3].map(|()| need(file.path).link_itself()), Some(file.path)),
        };
        made.extend(target.map(key));
        needs
    });
    Ok(Outline {
        edit: edit.clone(),
        environment_id: patch.environment_id.map(str::to_owned),
        needs: needs.collect(),
        diff: preview::unified(&patch.files),
    })
}

struct Attempt {
    edit: Arc<Edit>,
    writable: Arc<[PathBuf]>,
    budget: Arc<Budget>,
}

impl Attempt {
    /// Plans the patch and commits it. This call blocks. The patch is parsed again, because that costs less than
    /// keeping a copy of each line.
    fn run(&self, fs: &dyn FileSystem, paths: &[PathBuf], cancel: &CancellationToken) -> Result<String, Failure> {
        let _charge = self.budget.charge(self.edit.parsed_bytes()).map_err(Error::from)?;
        let patch = self.edit.parse()?;
        let mut plan = Plan::new(fs, self.budget.empty_charge());
        for (file, [source, name, target]) in patch.files.iter().zip(paths.as_chunks().0) {
            plan.add(file, Paths { source, name, target })?;
            if cancel.is_cancelled() {
                return Err(Error::aborted().into());
            }
        }
        let writable = Writable::new(&self.writable, cancel.clone());
        let detached = commit::commit(fs, &plan.changes, &writable)?;
        let note = |path: &Path| {
            format!("[{} had a hard link outside the sandbox, which keeps the old content.]\n", shown(fs, path))
        };
        Ok(plan.summary() + &detached.into_iter().map(note).collect::<String>())
    }
}
