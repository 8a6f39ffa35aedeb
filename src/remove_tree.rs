//! Removes a folder of ours with all that commands have put in it. The keeper includes this file by path.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A folder that is gone already is fine.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // Tools such as Go make their caches' folders read-only.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut unvisited = vec![root.to_owned()];
            while let Some(folder) = unvisited.pop() {
                fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
                let entries = fs::read_dir(&folder)?.flatten();
                let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                unvisited.extend(folders.map(|entry| entry.path()));
            }
            fs::remove_dir_all(root)
        }
        other => other,
    }
}
