//! Visits a tree's files on several threads, skipping `.git` and what git ignores. It follows no link.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

use super::environment::{FileSystem, Kind};
use super::git_excludes;

const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;
/// The most ignore patterns plus wildcards for a folder and those above it together. Patterns are compiled to a regular
/// expression, whose size this bounds. Those past the limit are not applied.
const MAX_WILDCARDS: usize = 20_000;

/// The ignore files of a folder and of those above it, nearest first.
struct Rules {
    own: Gitignore,
    outer: Option<Arc<Rules>>,
    wildcards: usize,
}

enum Task {
    Folder(PathBuf, Option<Arc<Rules>>),
    File(PathBuf),
}

#[derive(Default)]
struct Queue {
    tasks: Vec<Task>,
    busy: usize,
    stopped: bool,
    failure: Option<io::Error>,
}

pub struct Walk<'a> {
    pub fs: &'a dyn FileSystem,
    pub root: &'a Path,
    /// A path below `root` that is visited even if it, or a folder that it is in, is ignored.
    pub named: Option<PathBuf>,
    pub host_env: &'a [u8],
    pub cancel: &'a CancellationToken,
}

impl Walk<'_> {
    /// Visits each file, with one visitor from `new_visitor` for each thread. Folders that cannot be read are skipped.
    pub fn run<V>(&self, new_visitor: impl Fn() -> V + Sync) -> io::Result<()>
    where
        V: FnMut(PathBuf) -> io::Result<ControlFlow<()>>,
    {
        let Self { fs, root, .. } = *self;
        let first = match fs.metadata(root)?.kind {
            Kind::Directory => Task::Folder(root.into(), self.rules_above()?),
            _ => Task::File(super::files::regular(fs.metadata(root)?).map(|_| root.into())?),
        };
        let queue = Mutex::new(Queue { tasks: vec![first], ..Queue::default() });
        let changed = Condvar::new();
        let work = || {
            let mut visit = new_visitor();
            let mut shared = queue.lock();
            while !shared.stopped && (shared.busy > 0 || !shared.tasks.is_empty()) {
                let Some(task) = shared.tasks.pop() else {
                    changed.wait(&mut shared);
                    continue;
                };
                shared.busy += 1;
                drop(shared);
                let outcome = match task {
                    Task::Folder(path, rules) => self.expand(&path, rules).map(|more| (more, false)),
                    Task::File(path) => visit(path).map(|flow| (Vec::new(), flow.is_break())),
                };
                shared = queue.lock();
                let (more, stop) = outcome.unwrap_or_else(|error| {
                    shared.failure = Some(error);
                    (Vec::new(), true)
                });
                shared.tasks.extend(more);
                shared.stopped |= stop || self.cancel.is_cancelled();
                shared.busy -= 1;
                changed.notify_all();
            }
        };
        std::thread::scope(|threads| {
            // A thread that cannot be started is no error: the walk only takes longer.
            (1..fs.parallelism()).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(threads, work)));
            work();
        });
        queue.into_inner().failure.map_or(Ok(()), Err)
    }

    fn expand(&self, folder: &Path, mut rules: Option<Arc<Rules>>) -> io::Result<Vec<Task>> {
        let fs = self.fs;
        let mut entries = passing_over(fs.list(folder))?;
        let has = |name: &str| entries.iter().any(|entry| entry.name.as_os_str() == name);
        if has(".git") {
            // A repository does not inherit the rules of the one around it.
            rules = self.repository_rules(folder)?;
        }
        if has(".gitignore") {
            rules = read_rules(fs, folder, ".gitignore", rules)?;
        }
        entries.retain(|entry| matches!(entry.kind, Kind::File | Kind::Directory));
        // Sort in reverse, because the queue is a stack, so that entries are taken in the order of their names.
        entries.sort_unstable_by(|left, right| right.name.as_os_str().cmp(left.name.as_os_str()));
        let task = |entry: sys::Entry| {
            let path = folder.join(entry.name);
            let is_folder = entry.kind == Kind::Directory;
            let mut verdicts = std::iter::successors(rules.as_deref(), |rules| rules.outer.as_deref())
                .map(|rules| rules.own.matched(&path, is_folder));
            let ignored = path.ends_with(".git")
                || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore());
            let ignored = ignored && !self.named.as_ref().is_some_and(|named| named.starts_with(&path));
            (!ignored).then(|| if is_folder { Task::Folder(path, rules.clone()) } else { Task::File(path) })
        };
        Ok(entries.into_iter().filter_map(task).collect())
    }

    /// Reads the ignore rules that the root inherits: those of each folder from the repository's top, or else from the
    /// working folder, down to the root's parent.
    fn rules_above(&self) -> io::Result<Option<Arc<Rules>>> {
        let Self { fs, root, .. } = *self;
        let repository = root.ancestors().find(|folder| fs.metadata(&folder.join(".git")).is_ok());
        if repository == Some(root) {
            return Ok(None);
        }
        let top = repository.unwrap_or(if root.starts_with(fs.cwd()) { fs.cwd() } else { root });
        let above: Vec<_> = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).collect();
        above.iter().try_rfold(self.repository_rules(top)?, |outer, folder| read_rules(fs, folder, ".gitignore", outer))
    }

    /// Reads the rules for a whole repository: the user's global excludes, and then its `.git/info/exclude`.
    fn repository_rules(&self, top: &Path) -> io::Result<Option<Arc<Rules>>> {
        let global = parse_rules(top, &git_excludes::read(self.fs, self.host_env, top), None);
        read_rules(self.fs, top, ".git/info/exclude", global)
    }
}

fn read_rules(
    fs: &dyn FileSystem,
    folder: &Path,
    name: &str,
    outer: Option<Arc<Rules>>,
) -> io::Result<Option<Arc<Rules>>> {
    let read = || {
        let path = folder.join(name);
        let mut bytes = Vec::new();
        fs.metadata(&path).and_then(super::files::regular)?;
        fs.open(&path)?.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    Ok(parse_rules(folder, &String::from_utf8_lossy(&passing_over(read())?), outer))
}

fn parse_rules(folder: &Path, text: &str, outer: Option<Arc<Rules>>) -> Option<Arc<Rules>> {
    let mut builder = GitignoreBuilder::new(folder);
    let mut wildcards = outer.as_ref().map_or(0, |outer| outer.wildcards);
    for line in text.trim_start_matches('\u{feff}').lines() {
        wildcards += 1 + line.matches(['*', '?', '[', '{']).count();
        if wildcards > MAX_WILDCARDS {
            break;
        }
        // A pattern that does not parse is skipped, as git does.
        let _ = builder.add_line(None, line);
    }
    match builder.build() {
        Ok(own) if !own.is_empty() => Some(Arc::new(Rules { own, outer, wildcards })),
        _ => outer,
    }
}

/// Turns an error about one file into an empty result. Running out of descriptors or memory, or losing the connection,
/// stays an error, because it would make the whole search wrong.
pub fn passing_over<T: Default>(result: io::Result<T>) -> io::Result<T> {
    let is_general = |error: &io::Error| error.kind() == io::ErrorKind::NotConnected || sys::errors::is_shortage(error);
    result.or_else(|error| if is_general(&error) { Err(error) } else { Ok(T::default()) })
}
