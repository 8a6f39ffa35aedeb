//! The workspace's calls that read, write, list, copy and remove files.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sys::errors::OsError;
use ts_rs::TS;

use super::environment::{FileSystem, Kind, Likeness, Metadata, Original, Writable};
use super::local::Local;
use super::resolve::{existing, resolve};
use super::scope::{Approved, Need, at};
use super::{Access, Operation, Workspace};
use crate::blocking::Cancellable;
use crate::error::{Code, Result};

const MAX_READ_BYTES: u64 = 512 << 20;

#[derive(Deserialize, TS)]
#[ts(optional_fields)]
pub struct TreeOptions {
    /// For `remove` and `copy`: a directory with all that is in it.
    recursive: Option<bool>,
    /// For `remove`: a missing path is no error.
    force: Option<bool>,
}

#[derive(Serialize, TS)]
pub struct DirectoryEntry {
    name: String,
    #[ts(type = "FileKind")]
    kind: Kind,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct FileMetadata {
    #[ts(type = "FileKind")]
    kind: Kind,
    size: u64,
    /// The permission bits.
    mode: u32,
    modified_ms: f64,
}

impl Workspace {
    pub async fn read_file(&self, path: &str, access: &Access) -> Result<Vec<u8>> {
        self.on_path(access, Operation::Read, Need::read(path), |fs, path| read(fs, path).map(|(bytes, _)| bytes)).await
    }

    /// Makes missing parents, and replaces an existing file, keeping its mode, attributes and hard links.
    pub async fn write_file(&self, path: &str, bytes: Vec<u8>, access: &Access) -> Result<()> {
        if path.ends_with('/') {
            return Err(Code::InvalidArguments.error(format!("{path} names a directory, not a file.")));
        }
        let file = self.approve_file(path, true, access).await?;
        let name = path.to_owned();
        let writable = file.writable.clone();
        file.run(move |fs, paths, cancel| {
            let writable = Writable::new(&writable, cancel.clone());
            write(fs, Original { path: &paths[0], writable: &writable }, &mut &*bytes).map_err(at(name))
        })
        .await
    }

    /// Gets approval now for a file that a long task will read or write later.
    pub async fn approve_file(&self, path: &str, write: bool, access: &Access) -> Result<Approved> {
        let (kind, need) =
            if write { (Operation::Write, Need::write(path)) } else { (Operation::Read, Need::read(path)) };
        self.approve_paths(access, kind.into(), vec![need]).await
    }

    /// Makes a folder and its missing parents. A folder that exists already is no error.
    pub async fn create_directory(&self, path: &str, access: &Access) -> Result<()> {
        self.on_path(access, Operation::Write, Need::write(path), |fs, path| {
            create_all(fs, path, 0o777, &mut Vec::new())
        })
        .await
    }

    pub async fn read_directory(&self, path: &str, access: &Access) -> Result<Vec<DirectoryEntry>> {
        let mut entries = self.on_path(access, Operation::List, Need::read(path), |fs, path| fs.list(path)).await?;
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(entries
            .iter()
            .map(|entry| DirectoryEntry { name: entry.name.to_string_lossy().into(), kind: entry.kind })
            .collect())
    }

    /// Returns a file's metadata. For a link, it describes the link itself and not its target.
    pub async fn metadata(&self, path: &str, access: &Access) -> Result<FileMetadata> {
        let Metadata { kind, size, mode, modified_ms, .. } =
            self.on_path(access, Operation::List, Need::read(path).link_itself(), |fs, path| fs.metadata(path)).await?;
        Ok(FileMetadata { kind, size, mode, modified_ms })
    }

    pub async fn canonicalize(&self, path: &str, access: &Access) -> Result<PathBuf> {
        self.on_path(access, Operation::List, Need::read(path), |fs, path| fs.metadata(path).map(|_| path.into())).await
    }

    /// Removes a file or a folder. For a link, it removes the link and never its target.
    pub async fn remove(&self, path: &str, options: TreeOptions, access: &Access) -> Result<()> {
        let recursive = options.recursive == Some(true);
        let force = options.force == Some(true);
        self.on_path(access, Operation::Write, Need::write(path).link_itself(), move |fs, path| {
            match existing(fs, path)? {
                _ if fs.cwd().starts_with(path) => {
                    Err(io::Error::other("the workspace's own folder cannot be removed"))
                }
                None if force => Ok(()),
                None => Err(OsError::NotFound.into()),
                Some(Metadata { kind: Kind::Directory, .. }) if !recursive && !fs.list(path)?.is_empty() => {
                    Err(io::Error::other("the directory is not empty; pass recursive to remove it"))
                }
                Some(metadata) => remove_tree(fs, path, metadata.kind),
            }
        })
        .await
    }

    /// Copies a file or a folder. A link is copied as a link, and files at the destination are replaced.
    pub async fn copy(&self, from: &str, to: &str, options: TreeOptions, access: &Access) -> Result<()> {
        let recursive = options.recursive == Some(true);
        let needs = vec![Need::read(from).link_itself(), Need::write(to).link_itself()];
        let name = from.to_owned();
        self.with_paths(access, Operation::Write.into(), needs, move |fs, paths| {
            let from = &paths[0];
            let to = &paths[1];
            let problem = match fs.metadata(from).map_err(at(&name))?.kind {
                _ if to.starts_with(from) => "cannot be copied into itself",
                Kind::Directory if !recursive => "is a directory; pass recursive to copy it",
                Kind::Other => "is not a regular file",
                _ => {
                    return create_parents(fs, to, &mut Vec::new())
                        .map_err(at(to))
                        .and_then(|()| copy_tree(fs, from, to));
                }
            };
            Err(Code::InvalidArguments.error(format!("{name} {problem}.")))
        })
        .await
    }

    async fn on_path<T: Send + 'static>(
        &self,
        access: &Access,
        kind: Operation,
        need: Need,
        work: impl FnOnce(&dyn FileSystem, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = need.path.clone();
        self.with_paths(access, kind.into(), vec![need], move |fs, paths| work(fs, &paths[0]).map_err(at(name))).await
    }
}

/// Access to a file that [`Workspace::approve_file`] has approved. `open` and `replace` block. No method follows a link
/// that was made after the approval.
impl Approved {
    /// Lets `work` read as much as it needs of a file of any size. `work` gets the file and its size, and may block.
    pub async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn BufRead, u64) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = self.written.clone();
        self.run(move |fs, paths, cancel| {
            let scan = || {
                let size = regular(fs.metadata(&paths[0])?)?.size;
                let buffer_bytes = size.clamp(4 << 10, 256 << 10) as usize;
                work(&mut BufReader::with_capacity(buffer_bytes, Cancellable::new(fs.open(&paths[0])?, cancel)), size)
            };
            scan().map_err(at(name))
        })
        .await
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        regular(self.fs.metadata(&self.paths[0])?)?;
        self.fs.open(&self.paths[0])
    }

    pub fn replace(&self, content: &mut dyn Read) -> io::Result<()> {
        write(
            &*self.fs,
            Original { path: &self.paths[0], writable: &Writable::new(&self.writable, Default::default()) },
            content,
        )
    }
}

/// Like [`Workspace::write_file`], for a path on this machine that needs no approval. Blocks.
pub fn write_local_file(path: &Path, content: &mut dyn Read) -> io::Result<()> {
    let fs = Local::new("/")?;
    write(
        &fs,
        Original { path: &resolve(&fs, path, true)?, writable: &Writable::new(&["/".into()], Default::default()) },
        content,
    )
}

fn write(fs: &dyn FileSystem, original: Original, content: &mut dyn Read) -> io::Result<()> {
    let path = original.path;
    if existing(fs, path)?.map(regular).transpose()?.is_none() {
        create_parents(fs, path, &mut Vec::new())?;
        return replace(fs, path, content, None);
    }
    let temporary = temporary_name(path);
    let written = fs.create_stand_in(&temporary, content, original).and_then(|likeness| match likeness {
        Likeness::Exact | Likeness::Detached => fs.rename(&temporary, path),
        Likeness::Partial => fs.overwrite(path, &mut fs.open(&temporary)?).and_then(|()| fs.remove(&temporary, false)),
    });
    written.inspect_err(|_| drop(fs.remove(&temporary, false)))
}

/// The fallback for [`FileSystem::rename_to_new`], where the system has no call for it.
pub fn link_and_remove(fs: &(impl FileSystem + ?Sized), from: &Path, to: &Path) -> io::Result<()> {
    match fs.hard_link(from, to) {
        Ok(()) => fs.remove(from, false),
        Err(_) if fs.metadata(to).is_ok() => Err(io::ErrorKind::AlreadyExists.into()),
        // Not every file system has hard links, so fall back to a plain rename.
        Err(_) => fs.rename(from, to),
    }
}

/// The fallback for [`FileSystem::swap`], where the system has no call for it.
pub fn back_up_and_rename(fs: &(impl FileSystem + ?Sized), from: &Path, to: &Path) -> io::Result<PathBuf> {
    let backup = temporary_name(to);
    // Back up with a hard link: it costs no space, and is the same file that other programs have open.
    if fs.hard_link(to, &backup).is_ok() {
        return fs.rename(from, to).map(|()| backup.clone()).inspect_err(|_| drop(fs.remove(&backup, false)));
    }
    // Without hard links it takes two renames, and `to` is missing for a moment between them.
    fs.rename(to, &backup)?;
    fs.rename(from, to).map(|()| backup.clone()).inspect_err(|_| drop(fs.rename(&backup, to)))
}

pub fn regular(metadata: Metadata) -> io::Result<Metadata> {
    match metadata.kind {
        Kind::File => Ok(metadata),
        Kind::Directory => Err(OsError::IsADirectory.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

pub fn read(fs: &dyn FileSystem, path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    let metadata = regular(fs.metadata(path)?)?;
    let mut bytes = Vec::new();
    if metadata.size <= MAX_READ_BYTES {
        bytes.reserve_exact(metadata.size as usize + 1);
        fs.open(path)?.take(MAX_READ_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if metadata.size.max(bytes.len() as u64) > MAX_READ_BYTES {
        return Err(io::Error::other("the file is over the read limit of 512 MiB"));
    }
    Ok((bytes, metadata))
}

/// An unused name beside `path`.
pub fn temporary_name(path: &Path) -> PathBuf {
    path.with_file_name(format!(".agent-tack-{}.tmp", uuid::Uuid::new_v4().simple()))
}

fn replace(fs: &dyn FileSystem, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()> {
    put_in_place(fs, path, |temporary| fs.create(temporary, content, like))
}

fn put_in_place(fs: &dyn FileSystem, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let temporary = temporary_name(path);
    make(&temporary).and_then(|()| fs.rename(&temporary, path)).inspect_err(|_| drop(fs.remove(&temporary, false)))
}

/// Adds the folders that it makes to `made`, outermost first.
pub fn create_parents(fs: &dyn FileSystem, path: &Path, made: &mut Vec<PathBuf>) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| create_all(fs, parent, 0o777, made))
}

fn create_all(fs: &dyn FileSystem, path: &Path, mode: u32, made: &mut Vec<PathBuf>) -> io::Result<()> {
    match existing(fs, path)? {
        Some(Metadata { kind: Kind::Directory, .. }) => Ok(()),
        Some(_) => Err(OsError::NotADirectory.into()),
        None => {
            create_parents(fs, path, made)?;
            fs.create_dir(path, mode).map(|()| made.push(path.into()))
        }
    }
}

fn remove_tree(fs: &dyn FileSystem, path: &Path, kind: Kind) -> io::Result<()> {
    if kind == Kind::Directory {
        fs.list(path)?.into_iter().try_for_each(|entry| remove_tree(fs, &path.join(entry.name), entry.kind))?;
    }
    fs.remove(path, kind == Kind::Directory)
}

fn copy_tree(fs: &dyn FileSystem, from: &Path, to: &Path) -> Result<()> {
    let mut unvisited = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = unvisited.pop() {
        let metadata = fs.metadata(&from).map_err(at(&from))?;
        let copied = match metadata.kind {
            Kind::Directory => create_all(fs, &to, metadata.mode | 0o700, &mut Vec::new())
                .and_then(|()| fs.list(&from))
                .map(|entries| {
                    unvisited.extend(entries.iter().map(|entry| (from.join(&entry.name), to.join(&entry.name))));
                }),
            Kind::Symlink => {
                fs.read_link(&from).and_then(|target| put_in_place(fs, &to, |link| fs.symlink(&target, link)))
            }
            // Drop the set-user-id and set-group-id bits, so that a copy does not run with the rights of its owner.
            Kind::File => replace(
                fs,
                &to,
                &mut fs.open(&from).map_err(at(&from))?,
                Some(&Metadata { mode: metadata.mode & 0o777, ..metadata }),
            ),
            // Sockets and pipes have no content to copy.
            Kind::Other => Ok(()),
        };
        copied.map_err(at(&to))?;
    }
    Ok(())
}
