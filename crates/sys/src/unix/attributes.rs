//! Copies a file's extended attributes, which on Linux include its access control lists.

use std::ffi::CStr;
use std::fs::File;

use rustix::fs::{self, XattrFlags};
use rustix::io::{Errno, Result};

/// Gives `copy` the attributes of `original`, and removes any others, which it may have inherited from its folder.
pub fn copy_attributes(original: &File, copy: &File) -> std::io::Result<()> {
    let wanted = list(original)?;
    for name in names(&list(copy)?).filter(|name| !names(&wanted).any(|other| other == *name)) {
        fs::fremovexattr(copy, name)?;
    }
    for name in names(&wanted) {
        let value = value_of(original, name)?;
        // Set only the values that differ. A security label is usually right already, and setting it would fail.
        if value_of(copy, name).ok().as_ref() != Some(&value) {
            fs::fsetxattr(copy, name, &value, XattrFlags::empty())?;
        }
    }
    Ok(())
}

fn list(file: &File) -> Result<Vec<u8>> {
    let size = fs::flistxattr_query(file).or_else(|error| if error == Errno::NOTSUP { Ok(0) } else { Err(error) })?;
    read(size, |buffer| fs::flistxattr(file, buffer))
}

fn value_of(file: &File, name: &CStr) -> Result<Vec<u8>> {
    read(fs::fgetxattr_query(file, name)?, |buffer| fs::fgetxattr(file, name, buffer))
}

fn names(list: &[u8]) -> impl Iterator<Item = &CStr> {
    list.split_inclusive(|byte| *byte == 0).filter_map(|name| CStr::from_bytes_with_nul(name).ok())
}

fn read(size: usize, call: impl Fn(&mut [u8]) -> Result<usize>) -> Result<Vec<u8>> {
    let mut buffer = vec![0; size];
    if !buffer.is_empty() {
        let length = call(&mut buffer)?;
        buffer.truncate(length);
    }
    Ok(buffer)
}
