//! The host's few calls that need `unsafe`.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Registers a file or socket with the runtime.
pub fn watch<T: AsRawFd + Into<OwnedFd>>(file: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: `file` owns its descriptor, so that stays open and the same for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(file, interest) }?)
}

/// A path in the folder that the addon was loaded from.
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
