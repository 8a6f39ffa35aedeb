//! Creates and removes files and folders that only their owner can read.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;

/// Returns options for opening a file that, if it is created, only its owner can read.
pub fn file_options() -> OpenOptions {
    let mut options = File::options();
    options.mode(FILE_MODE);
    options
}

pub fn create_dir_all(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path)
}

/// Makes a private folder inside the system's temporary folder. The caller must remove it.
pub fn create_temporary_dir(prefix: &str) -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix(prefix).permissions(PermissionsExt::from_mode(FOLDER_MODE)).tempdir()?.keep())
}

/// Removes a folder of ours with all that commands have put in it.
/// A folder that is gone already is fine.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // Tools such as Go make their caches' folders read-only, so make every folder writable and try again.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut unvisited = vec![root.to_owned()];
            while let Some(folder) = unvisited.pop() {
                fs::set_permissions(&folder, PermissionsExt::from_mode(FOLDER_MODE))?;
                let entries = fs::read_dir(&folder)?.flatten();
                let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                unvisited.extend(folders.map(|entry| entry.path()));
            }
            fs::remove_dir_all(root)
        }
        other => other,
    }
}
