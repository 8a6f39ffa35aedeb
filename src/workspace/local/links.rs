//! Finds out whether writing a file would also change it under a name that the sandbox does not cover.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::workspace::environment::{Kind, Metadata, Site};

/// No system can list a file's names, so this looks for them until all are accounted for, starting beside the file.
pub fn are_all_within(site: &dyn Site, path: &Path, file: &Metadata, roots: &[PathBuf]) -> bool {
    if file.links <= 1 || roots.iter().any(|root| root == Path::new("/")) {
        return true;
    }
    let beside = path.parent().filter(|folder| roots.iter().any(|root| folder.starts_with(root)));
    let mut unvisited: Vec<PathBuf> = roots.iter().cloned().chain(beside.map(Path::to_owned)).collect();
    let mut visited = HashSet::new();
    let mut names = HashSet::from([path.to_owned()]);
    while let Some(folder) = unvisited.pop() {
        let entries = if visited.insert(folder.clone()) { site.list(&folder).unwrap_or_default() } else { Vec::new() };
        for entry in entries {
            let other = folder.join(entry.name);
            match entry.kind {
                Kind::Directory => unvisited.push(other),
                Kind::File if site.metadata(&other).is_ok_and(|it| it.is_same_version(file)) => {
                    names.insert(other);
                }
                _ => {}
            }
        }
        if names.len() as u64 >= file.links {
            return true;
        }
    }
    false
}
