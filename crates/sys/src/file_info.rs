//! What a file system says about a file, on this machine or over SFTP.

use std::path::PathBuf;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Other,
}

impl Kind {
    pub fn of_mode(mode: u32) -> Self {
        match mode & 0o170_000 {
            0o100_000 => Self::File,
            0o040_000 => Self::Directory,
            0o120_000 => Self::Symlink,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    pub kind: Kind,
    pub size: u64,
    pub mode: u32,
    pub owner: Owner,
    pub modified_ms: f64,
    /// SFTP reports neither `inode` nor `links`, so both are 0 for a remote file.
    pub inode: u64,
    pub links: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

impl Metadata {
    /// Whether this is, as far as metadata tells, the same file with the same content.
    pub fn is_same_version(&self, other: &Self) -> bool {
        self.inode == other.inode && self.size == other.size && self.modified_ms == other.modified_ms
    }
}

/// Tells a file from the one that replaces it. A new file often gets the inode of one that was just removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub inode: u64,
    pub created: Option<std::time::SystemTime>,
}

pub struct Entry {
    pub name: PathBuf,
    pub kind: Kind,
}
