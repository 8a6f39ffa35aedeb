//! Finds out whether writing a file would also change it under a name that the sandbox does not cover.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::workspace::environment::{FileSystem, Kind, Metadata, Original, Writable};

/// Whether all of a file's hard links are inside the writable roots. No system can list a file's links, so this counts
/// those below its folder, and if some are missing, those in all the roots.
pub fn are_all_writable(fs: &dyn FileSystem, original: Original, file: &Metadata) -> io::Result<bool> {
    let Original { path, writable } = original;
    if file.links <= 1 || writable.roots.iter().any(|root| root == Path::new("/")) {
        return Ok(true);
    }
    if !writable.roots.iter().any(|root| path.starts_with(root)) {
        return Ok(false);
    }
    let are_all_among = |counts: &HashMap<u64, u64>| counts.get(&file.inode).is_some_and(|count| *count >= file.links);
    if let Some(counts) = writable.link_counts.get() {
        return Ok(are_all_among(counts));
    }
    if are_all_among(&count_links(fs, writable, path.parent().into_iter().map(Path::to_owned).collect())?) {
        return Ok(true);
    }
    let counts = count_links(fs, writable, writable.roots.to_vec())?;
    Ok(are_all_among(writable.link_counts.get_or_init(|| counts)))
}

/// For each file below these folders that has several hard links: how many of them were found, by inode.
fn count_links(fs: &dyn FileSystem, writable: &Writable, mut unvisited: Vec<PathBuf>) -> io::Result<HashMap<u64, u64>> {
    let mut visited = HashSet::new();
    let mut counts = HashMap::new();
    while let Some(folder) = unvisited.pop() {
        writable.check_is_wanted()?;
        let entries = if visited.insert(folder.clone()) { fs.list(&folder).unwrap_or_default() } else { Vec::new() };
        for entry in entries {
            let path = folder.join(entry.name);
            if entry.kind == Kind::Directory {
                unvisited.push(path);
            } else if let Some(file) = fs.metadata(&path).ok().filter(|file| file.links > 1) {
                *counts.entry(file.inode).or_default() += 1;
            }
        }
    }
    Ok(counts)
}
