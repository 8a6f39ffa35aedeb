//! Follows a path as the system would, to the one without links or `..` that it really names, with each name
//! spelled as its folder lists it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use sys::errors::OsError;

use super::environment::{FileSystem, Kind, Metadata};
use super::spelling::true_name;

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Resolves `path`, which need not exist. A link at its end is followed only with `follow_last`.
pub fn resolve(fs: &dyn FileSystem, path: &Path, follow_last: bool) -> io::Result<PathBuf> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(OsError::NameTooLong.into());
    }
    // Refuse a NUL here, because an SFTP server would drop the connection over it.
    if path.as_os_str().as_encoded_bytes().contains(&0) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a path cannot contain a NUL character"));
    }
    let names = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut resolved = fs.cwd().to_owned();
    // The working folder has been resolved already, which saves a remote host most of the round trips.
    let mut remaining = names(path.strip_prefix(fs.cwd()).unwrap_or(path));
    let mut links = 0;
    let mut exists = true;
    while let Some(name) = remaining.pop() {
        match name.to_str() {
            Some(".") => {}
            Some("/") => resolved = "/".into(),
            Some("..") if exists => drop(resolved.pop()),
            Some("..") => return Err(OsError::NotFound.into()),
            _ => {
                resolved.push(name);
                if !exists {
                    continue;
                }
                let kind = existing(fs, &resolved)?.map(|metadata| metadata.kind);
                if kind.is_some()
                    && let Some(listed) = true_name(fs, &resolved)?
                {
                    resolved = listed;
                }
                match kind {
                    None => exists = false,
                    Some(_) if remaining.is_empty() && !follow_last => {}
                    Some(Kind::Symlink) if links == MAX_LINKS => return Err(OsError::TooManyLinks.into()),
                    Some(Kind::Symlink) => {
                        links += 1;
                        remaining.extend(names(&fs.read_link(&resolved)?));
                        resolved.pop();
                    }
                    Some(Kind::File | Kind::Other) if !remaining.is_empty() => {
                        return Err(OsError::NotADirectory.into());
                    }
                    Some(_) => {}
                }
            }
        }
    }
    Ok(resolved)
}

pub fn existing(fs: &dyn FileSystem, path: &Path) -> io::Result<Option<Metadata>> {
    match fs.metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Formats a path for a message: relative to the working folder if it is inside, and `.` for that folder itself.
pub fn shown(fs: &dyn FileSystem, path: &Path) -> String {
    match path.strip_prefix(fs.cwd()).unwrap_or(path).to_string_lossy() {
        inside if inside.is_empty() => ".".into(),
        other => other.into(),
    }
}
