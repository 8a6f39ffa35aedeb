//! Visits a tree's files on several threads, skipping `.git` and what `.gitignore` names. It follows no link.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::{Condvar, Mutex};

use super::environment::{Kind, Site};

const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The ignore files of a folder and of those above it, nearest first.
struct Rules {
    own: Gitignore,
    outer: Option<Arc<Rules>>,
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

/// Each thread gets a visitor of its own. Folders that may not be read are passed over.
pub fn walk<V>(site: &dyn Site, root: &Path, new_visitor: impl Fn() -> V + Sync) -> io::Result<()>
where
    V: FnMut(PathBuf) -> io::Result<ControlFlow<()>>,
{
    let first = match site.metadata(root)?.kind {
        Kind::Directory => Task::Folder(root.into(), rules_above(site, root)?),
        _ => Task::File(super::files::regular(site.metadata(root)?).map(|_| root.into())?),
    };
    let (queue, changed) = (Mutex::new(Queue { tasks: vec![first], ..Queue::default() }), Condvar::new());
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
                Task::Folder(path, rules) => expand(site, &path, rules).map(|more| (more, false)),
                Task::File(path) => visit(path).map(|flow| (Vec::new(), flow.is_break())),
            };
            shared = queue.lock();
            let (more, stop) = outcome.unwrap_or_else(|error| {
                shared.failure = Some(error);
                (Vec::new(), true)
            });
            shared.tasks.extend(more);
            shared.stopped |= stop;
            shared.busy -= 1;
            changed.notify_all();
        }
    };
    std::thread::scope(|threads| {
        // With fewer threads it only takes longer.
        (1..site.parallelism()).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(threads, work)));
        work();
    });
    queue.into_inner().failure.map_or(Ok(()), Err)
}

fn expand(site: &dyn Site, folder: &Path, mut rules: Option<Arc<Rules>>) -> io::Result<Vec<Task>> {
    let mut entries = passing_over(site.list(folder))?;
    let has = |name: &str| entries.iter().any(|entry| entry.name.as_os_str() == name);
    if has(".git") {
        // A repository does not inherit the rules of the one around it.
        rules = read_rules(site, folder, ".git/info/exclude", None)?;
    }
    if has(".gitignore") {
        rules = read_rules(site, folder, ".gitignore", rules)?;
    }
    entries.retain(|entry| matches!(entry.kind, Kind::File | Kind::Directory) && entry.name.as_os_str() != ".git");
    // The queue is a stack, and this has it go in order.
    entries.sort_unstable_by(|left, right| right.name.as_os_str().cmp(left.name.as_os_str()));
    let task = |entry: super::Entry| {
        let (path, is_folder) = (folder.join(entry.name), entry.kind == Kind::Directory);
        let mut verdicts = std::iter::successors(rules.as_deref(), |rules| rules.outer.as_deref())
            .map(|rules| rules.own.matched(&path, is_folder));
        let ignored = verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore());
        (!ignored).then(|| if is_folder { Task::Folder(path, rules.clone()) } else { Task::File(path) })
    };
    Ok(entries.into_iter().filter_map(task).collect())
}

/// Those of the folders from the repository's top, or else from the working folder, down to the parent of `root`.
fn rules_above(site: &dyn Site, root: &Path) -> io::Result<Option<Arc<Rules>>> {
    let top = root.ancestors().find(|folder| site.metadata(&folder.join(".git")).is_ok()).unwrap_or(site.cwd());
    let above: Vec<_> = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).collect();
    let Some(top) = above.last() else { return Ok(None) };
    let excluded = read_rules(site, top, ".git/info/exclude", None)?;
    above.iter().try_rfold(excluded, |outer, folder| read_rules(site, folder, ".gitignore", outer))
}

fn read_rules(site: &dyn Site, folder: &Path, name: &str, outer: Option<Arc<Rules>>) -> io::Result<Option<Arc<Rules>>> {
    let read = || {
        let (path, mut bytes, mut builder) = (folder.join(name), Vec::new(), GitignoreBuilder::new(folder));
        site.metadata(&path).and_then(super::files::regular)?;
        site.open(&path)?.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut bytes)?;
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            // Git skips a line that it cannot read, too.
            let _ = builder.add_line(None, line);
        }
        Ok(builder.build().ok())
    };
    Ok(match passing_over(read())? {
        Some(own) => Some(Arc::new(Rules { own, outer })),
        None => outer,
    })
}

/// Forgives what is wrong with one file. A shortage or a lost connection would make the whole result wrong.
pub fn passing_over<T: Default>(result: io::Result<T>) -> io::Result<T> {
    let is_general = |error: &io::Error| {
        error.kind() == io::ErrorKind::NotConnected
            || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
    };
    result.or_else(|error| if is_general(&error) { Err(error) } else { Ok(T::default()) })
}
