//! `apply_patch`: a patch is parsed, checked against every file, and only then written, all or nothing.

mod commit;
mod edit;
mod matching;
mod parse;
mod preview;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::environment::{Kind, Site};
use super::resolve::existing;
use super::scope::{Need, Purpose, at};
use super::{Access, Workspace, files};
use crate::error::{Code, Result};
use crate::shell;
use commit::Change;
use parse::{Action, FilePatch};

const MAX_PATCH_BYTES: usize = 64 << 20;

impl Workspace {
    /// Paths start at `base`, or else at the environment's folder. Returns the list of what changed.
    pub async fn apply_patch(&self, text: &str, base: Option<&Path>, access: &Access) -> Result<String> {
        if text.len() > MAX_PATCH_BYTES {
            return Err(Code::InvalidPatch.error("The patch is over the limit of 64 MiB."));
        }
        let owned = text.to_owned();
        let parse = move || parse::parse(&owned).map(|patch| (preview::unified(&patch.files), patch));
        let (diff, patch) = crate::blocking::spawn_blocking(parse).await??;
        let mut access = access.clone();
        if let Some(named) = patch.environment_id {
            if let Some(other) = access.environment_id.as_ref().filter(|other| **other != named) {
                return Err(Code::InvalidPatch
                    .error(format!("The patch names the environment {named:?}, but the call is for {other:?}.")));
            }
            access.environment_id = Some(named);
        }
        let need = |path: &str| Need::write(&base.unwrap_or("".as_ref()).join(path).to_string_lossy());
        // Each file has three paths: where its text is read, the name that may go away, and where the text ends up.
        let needs = patch.files.iter().flat_map(|file| match &file.action {
            Action::Update { move_to: None, .. } => [need(&file.path), need(&file.path), need(&file.path)],
            Action::Update { move_to: Some(target), .. } => {
                [need(&file.path), need(&file.path).link_itself(), need(target).link_itself()]
            }
            Action::Add(_) | Action::Delete => [(); 3].map(|()| need(&file.path).link_itself()),
        });
        let purpose = Purpose { patch: Some(text), diff: Some(&diff), ..Purpose::from("patch") };
        self.with_paths(&access, purpose, needs.collect(), move |site, paths| {
            let mut plan = Plan { site, changes: IndexMap::new() };
            patch
                .files
                .iter()
                .zip(paths.chunks(3))
                .try_for_each(|(file, paths)| plan.add(file, &paths[0], &paths[1], &paths[2]))?;
            commit::commit(site, plan.changes)?;
            Ok(summary(&patch.files))
        })
        .await
    }
}

/// What each path will hold. A later part of the patch sees what the earlier ones did.
struct Plan<'a> {
    site: &'a dyn Site,
    changes: IndexMap<PathBuf, Change>,
}

impl Plan<'_> {
    fn add(&mut self, file: &FilePatch, source: &Path, name: &Path, target: &Path) -> Result<()> {
        let refuse = |path: &str, problem: &str| {
            Err(Code::PatchFailed.error(format!("{path}: {problem}. Nothing was changed.")))
        };
        match (&file.action, self.kind(source).map_err(at(&file.path))?) {
            (Action::Add(_), Some(_)) => return refuse(&file.path, "it exists already; use Update File"),
            (Action::Add(text), None) => self.change(target)?.content = Some((text.clone().into_bytes(), None)),
            (_, None) => return refuse(&file.path, "there is no such file"),
            (_, Some(Kind::Directory)) => return refuse(&file.path, "it is a directory"),
            (Action::Delete, Some(_)) => self.change(name)?.content = None,
            (Action::Update { move_to, chunks }, Some(_)) => {
                if name != target && self.kind(target)?.is_some() {
                    return refuse(
                        move_to.as_deref().unwrap_or_default(),
                        "it exists already, and a move does not overwrite",
                    );
                }
                let (old, like) = match self.changes.get(source).and_then(|change| change.content.clone()) {
                    Some(planned) => planned,
                    None => files::read(self.site, source)
                        .map(|(bytes, metadata)| (bytes, Some(metadata)))
                        .map_err(at(&file.path))?,
                };
                let new = match edit::apply(&old, chunks) {
                    Ok(new) => new,
                    Err(miss) => {
                        return Err(Code::PatchFailed.error(format!("{}: {miss}\nNothing was changed.", file.path)));
                    }
                };
                self.change(name)?.content = None;
                self.change(target)?.content = Some((new, like));
            }
        }
        Ok(())
    }

    fn kind(&self, path: &Path) -> std::io::Result<Option<Kind>> {
        match self.changes.get(path) {
            Some(change) => Ok(change.content.as_ref().map(|_| Kind::File)),
            None => Ok(existing(self.site, path)?.map(|metadata| metadata.kind)),
        }
    }

    fn change(&mut self, path: &Path) -> Result<&mut Change> {
        let before = match self.changes.get(path) {
            Some(change) => change.before,
            None => existing(self.site, path).map_err(at(path))?,
        };
        Ok(self.changes.entry(path.into()).or_insert(Change { before, content: None }))
    }
}

fn summary(files: &[FilePatch]) -> String {
    let line = |file: &FilePatch| match &file.action {
        Action::Add(_) => (0, format!("A {}\n", file.path)),
        Action::Update { move_to, .. } => (1, format!("M {}\n", move_to.as_ref().unwrap_or(&file.path))),
        Action::Delete => (2, format!("D {}\n", file.path)),
    };
    let mut lines: Vec<_> = files.iter().map(line).collect::<indexmap::IndexSet<_>>().into_iter().collect();
    lines.sort_by_key(|(group, _)| *group);
    lines.into_iter().map(|(_, line)| line).collect()
}

/// The folder and the patch of `[cd DIR &&] apply_patch <<EOF`, if that is all that the command is.
pub fn intercept(command: &str) -> Result<Option<(String, &str)>> {
    let command = command.trim();
    if command.starts_with(parse::BEGIN) {
        return Err(Code::InvalidArguments.error("This is a patch, not a command. Pass it to apply_patch."));
    }
    let recognize = || {
        let (head, heredoc) = command.split_at(command.lines().next()?.find("<<")?);
        let before =
            ["apply_patch", "applypatch"].iter().find_map(|name| head.trim_end().strip_suffix(name))?.trim_end();
        let patch = parse::heredoc_body(heredoc)?;
        if before.is_empty() {
            return Some((String::new(), patch));
        }
        let line = shell::parse(before.strip_suffix("&&")?);
        match (&line.commands[..], line.opaque || !line.redirections.is_empty() || !before.starts_with("cd ")) {
            ([cd], false) if cd.words.len() == 2 && cd.words[1].literal => Some((cd.words[1].text.clone(), patch)),
            _ => None,
        }
    };
    Ok(recognize())
}
