//! Finds programs, beside the addon or on the PATH, and tells whether two paths name one file.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Returns the path of `name` in the folder that the addon was loaded from.
pub fn beside_addon(name: &str) -> io::Result<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `info` when it succeeds, with a name that lives as long as this library is loaded.
    let addon = unsafe {
        if libc::dladdr(beside_addon as *const libc::c_void, info.as_mut_ptr()) == 0 {
            return Err(io::Error::other("the addon cannot find its own file"));
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    Ok(Path::new(OsStr::from_bytes(addon.to_bytes())).with_file_name(name))
}

pub(super) fn find_program(name: &str, cwd: &Path) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(cwd.join(name));
    }
    let search_path = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    std::env::split_paths(&search_path)
        // Skip relative entries of the PATH, which would let a file in the workspace stand in for the shell.
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|path| access(path, Access::EXEC_OK).is_ok() && path.is_file())
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not on the PATH"))
}

/// Whether two paths name one file, through whatever links.
pub fn is_same_file(left: &Path, right: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    left == right || identity(left).is_some_and(|left| Some(left) == identity(right))
}
