//! Works out what each path will hold, without writing anything. A later part of a patch sees what the earlier ones
//! did.

use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::commit::{Change, Changes, Content};
use super::edit;
use super::parse::{Action, Chunk, FilePatch};
use crate::budget::Charge;
use crate::error::{Code, Error, Result};
use crate::workspace::environment::{FileSystem, Kind};
use crate::workspace::files;
use crate::workspace::resolve::existing;
use crate::workspace::scope::at;

/// The memory that placing chunks takes for each line of a file.
const LINE_BYTES: usize = 32;

/// The resolved paths of one part of a patch.
#[derive(Clone, Copy)]
pub struct Paths<'a> {
    /// The file whose text is read.
    pub source: &'a Path,
    /// The name that a delete or a move removes. It differs from `source` if it is a symbolic link.
    pub name: &'a Path,
    /// Where the text ends up.
    pub target: &'a Path,
}

pub struct Plan<'a> {
    fs: &'a dyn FileSystem,
    pub changes: Changes,
    /// What the summary calls each path.
    shown: IndexMap<PathBuf, &'a str>,
    charge: Charge,
    held_bytes: usize,
    /// How many places a replacement of every occurrence has changed.
    replaced: Option<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(fs: &'a dyn FileSystem, charge: Charge) -> Self {
        Self { fs, changes: Changes::new(), shown: IndexMap::new(), charge, held_bytes: 0, replaced: None }
    }

    pub fn add(&mut self, file: &'a FilePatch, paths: Paths) -> Result<()> {
        match (&file.action, self.kind(paths.source).map_err(at(file.path))?) {
            (Action::Add(_), Some(_)) => Err(refusal(file.path, "it exists already; use Update File")),
            (Action::Add(text), None) => {
                let origin = self.deleted_file(paths.target, file.path)?;
                self.put(paths.target, file.path, Content { bytes: text.clone().into_bytes(), origin })
            }
            (Action::Write(text), None) => {
                self.put(paths.target, file.path, Content { bytes: text.as_bytes().into(), origin: None })
            }
            // `diff -N` writes a new file as a change to an empty one.
            (Action::Update { move_to: None, chunks }, None) if chunks.iter().all(Chunk::only_adds_at_the_top) => {
                let bytes = edit::apply(&[], chunks).map_err(|miss| refusal(file.path, &miss))?;
                self.put(paths.target, file.path, Content { bytes, origin: None })
            }
            (_, None) => Err(refusal(file.path, "there is no such file")),
            (_, Some(Kind::Directory)) => Err(refusal(file.path, "it is a directory")),
            (Action::Delete, Some(_)) => {
                self.shown.insert(paths.name.into(), file.path);
                self.change(paths.name).map(|change| change.content = None)
            }
            (Action::Update { move_to, .. }, Some(_)) => self.update(file, *move_to, paths),
            (Action::Write(_) | Action::Replace(_), Some(_)) => self.update(file, None, paths),
        }
    }

    /// An `A`, `M` or `D` line for each path that ends up different. A move lists only its target.
    pub fn summary(&self) -> String {
        let letter = |change: &Change| match &change.content {
            Some(content) if change.before.is_none() && content.origin.is_none() => Some('A'),
            Some(_) => Some('M'),
            None => change.before.map(|_| 'D'),
        };
        let lines = |wanted| {
            let shown = self.shown.iter().filter(move |(path, _)| letter(&self.changes[*path]) == Some(wanted));
            shown.map(move |(_, name)| format!("{wanted} {name}\n"))
        };
        ['A', 'M', 'D']
            .into_iter()
            .flat_map(lines)
            .chain(self.replaced.map(|count| format!("[Places changed: {count}.]\n")))
            .collect()
    }

    fn update(&mut self, file: &'a FilePatch, move_to: Option<&'a str>, paths: Paths) -> Result<()> {
        let written = file.path;
        let Paths { source, name, target } = paths;
        if name != target && self.kind(target)?.is_some() {
            return Err(refusal(move_to.unwrap_or_default(), "it exists already, and a move does not overwrite"));
        }
        if name != source {
            return Err(refusal(written, "it is a link, which a move would replace with a copy. Move it with mv"));
        }
        let planned = self.change(source)?.content.take();
        if planned.is_none() {
            self.read(source, written)?;
        }
        let old = planned.as_ref().map(|planned| &planned.bytes).or(self.changes[source].read.as_ref());
        let old = old.map_or(&[][..], Vec::as_slice);
        let lines = memchr::memchr_iter(b'\n', old).count();
        let too_long = |over| {
            Code::OverBudget
                .error(format!("{written} has {lines} lines, too many to patch now. Use a command such as sed. {over}"))
        };
        let new_bytes =
            if let Action::Replace(replacement) = &file.action { replacement.max_bytes(old) } else { old.len() };
        self.charge.resize(new_bytes.saturating_add(self.held_bytes + lines * LINE_BYTES)).map_err(too_long)?;
        let miss = |miss| Code::PatchFailed.error(format!("{written}: {miss}\nNothing was changed."));
        let bytes = match &file.action {
            Action::Update { chunks, .. } => edit::apply(old, chunks).map_err(miss)?,
            Action::Replace(replacement) => {
                let (bytes, count) = replacement.apply(old).map_err(miss)?;
                self.replaced = replacement.all.then_some(count);
                bytes
            }
            Action::Write(text) => text.as_bytes().into(),
            Action::Add(_) | Action::Delete => old.into(),
        };
        self.held_bytes -= planned.as_ref().map_or(0, |planned| planned.bytes.len());
        if name != target {
            self.shown.shift_remove(name);
        }
        let origin = planned.map_or(Some(source.into()), |planned| planned.origin);
        self.put(target, move_to.unwrap_or(written), Content { bytes, origin })?;
        if move_to.is_none() {
            // An edit renames nothing, even if the patch names the file differently, as it does through a link.
            self.change(target)?.respelled = None;
        }
        Ok(())
    }

    /// Returns `path` if this patch has deleted a file there. A file that is added in its place then counts as that
    /// file, with new content.
    fn deleted_file(&mut self, path: &Path, written: &str) -> Result<Option<PathBuf>> {
        let was_a_file = self.change(path)?.before.is_some_and(|before| before.kind == Kind::File);
        // A file that was moved away is not in the summary under its old name.
        if !was_a_file || !self.shown.contains_key(path) || self.is_continued_elsewhere(path) {
            return Ok(None);
        }
        self.read(path, written).map(|()| Some(path.into()))
    }

    fn is_continued_elsewhere(&self, path: &Path) -> bool {
        let continues = |change: &Change| change.content.as_ref().is_some_and(|it| it.origin.as_deref() == Some(path));
        self.changes[path].read.is_some() && self.changes.values().any(continues)
    }

    fn read(&mut self, path: &Path, written: &str) -> Result<()> {
        let change = self.change(path)?;
        let Some(before) = change.before.filter(|_| change.read.is_none()) else { return Ok(()) };
        let is_same = |other: &Change| other.read.is_some() && other.before.is_some_and(|it| it.inode == before.inode);
        if before.links > 1 && self.changes.values().any(is_same) {
            return Err(refusal(written, "it is a hard link to another file of this patch. Edit it under one name"));
        }
        // Charge twice the size, because the file is read again before the write, to compare.
        self.hold_bytes(2 * before.size as usize)?;
        let (bytes, _) = files::read(self.fs, path).map_err(at(written))?;
        self.change(path).map(|change| change.read = Some(bytes))
    }

    fn put(&mut self, path: &Path, written: &'a str, content: Content) -> Result<()> {
        self.hold_bytes(content.bytes.len())?;
        self.shown.insert(path.into(), written);
        let change = self.change(path)?;
        change.content = Some(content);
        let name = Path::new(written).file_name().filter(|name| Some(*name) != path.file_name());
        change.respelled = name.map(|name| path.with_file_name(name));
        Ok(())
    }

    fn hold_bytes(&mut self, bytes: usize) -> Result<()> {
        self.held_bytes += bytes;
        Ok(self.charge.resize(self.held_bytes)?)
    }

    fn kind(&self, path: &Path) -> io::Result<Option<Kind>> {
        match self.changes.get(path) {
            Some(change) => Ok(change.content.as_ref().map(|_| Kind::File)),
            None => Ok(existing(self.fs, path)?.map(|metadata| metadata.kind)),
        }
    }

    fn change(&mut self, path: &Path) -> Result<&mut Change> {
        if !self.changes.contains_key(path) {
            let before = existing(self.fs, path).map_err(at(path))?;
            self.changes.insert(path.into(), Change { before, read: None, content: None, respelled: None });
        }
        Ok(&mut self.changes[path])
    }
}

fn refusal(path: &str, problem: &str) -> Error {
    Code::PatchFailed.error(format!("{path}: {problem}. Nothing was changed."))
}
