//! Finds out whether a file system takes several spellings for one name, such as by ignoring case. A rule has to hold
//! for all of them. The file system itself is probed, because the answer can differ from one folder to the next.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::environment::{FileSystem, Kind};
use crate::folding::{fold, other_spellings};

/// Returns `path` with its last name spelled as its folder lists it, if that differs. `path` must exist.
pub fn true_name(fs: &dyn FileSystem, path: &Path) -> io::Result<Option<PathBuf>> {
    let Some(name) = name_of(path).filter(|_| respellings(path).any(|other| fs.metadata(&other).is_ok())) else {
        return Ok(None);
    };
    let entries = fs.list(path.parent().unwrap_or(path)).or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => Ok(Vec::new()),
        _ => Err(error),
    })?;
    if entries.iter().any(|entry| entry.name == Path::new(name)) {
        return Ok(None);
    }
    let folded = fold(name);
    let listed = entries.iter().find(|entry| entry.name.to_str().is_some_and(|other| fold(other) == folded));
    Ok(listed.map(|entry| path.with_file_name(&entry.name)))
}

/// Whether any of `paths` is in a folder where other spellings name the same file. The paths need not exist.
pub fn any_folds_names<'a>(fs: &dyn FileSystem, paths: impl IntoIterator<Item = &'a Path>) -> bool {
    let mut tried = HashSet::new();
    paths.into_iter().any(|path| {
        let untried = path.ancestors().take_while(|ancestor| tried.insert(*ancestor));
        untried.into_iter().find_map(|ancestor| folds_names(fs, ancestor)) == Some(true)
    })
}

/// Whether other spellings name the same file, among a folder's entries or for a file's own name. Returns `None` if
/// `path` gives no way to tell.
fn folds_names(fs: &dyn FileSystem, path: &Path) -> Option<bool> {
    let metadata = fs.metadata(path).ok()?;
    if metadata.kind != Kind::Directory {
        // If another spelling exists, it may be a different file.
        // Only the folder's listing can tell, so give no answer.
        let others: Vec<_> = respellings(path).collect();
        return (!others.is_empty() && others.iter().all(|other| fs.metadata(other).is_err())).then_some(false);
    }
    let listed: HashSet<_> = fs.list(path).ok()?.into_iter().map(|entry| path.join(entry.name)).collect();
    let unlisted = |entry| respellings(entry).filter(|other| !listed.contains(other));
    let entry = listed.iter().find(|entry| unlisted(entry).next().is_some())?;
    Some(unlisted(entry).any(|other| fs.metadata(&other).is_ok()))
}

fn name_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

fn respellings(path: &Path) -> impl Iterator<Item = PathBuf> {
    name_of(path).into_iter().flat_map(other_spellings).map(|name| path.with_file_name(name))
}
