//! Reading, writing, listing, copying and removing.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use sys::errors::OsError;

use super::environment::{Entry, Kind, Likeness, Metadata, Original, Site, Writable};
use super::local::Local;
use super::resolve::{existing, resolve};
use super::scope::{Approved, Need, at};
use super::{Access, Workspace};
use crate::blocking::Cancellable;
use crate::error::{Code, Result};

const MAX_READ_BYTES: u64 = 512 << 20;

impl Workspace {
    pub async fn read_file(&self, path: &str, access: &Access) -> Result<Vec<u8>> {
        self.on_path(access, "read", Need::read(path), |site, path| read(site, path).map(|(bytes, _)| bytes)).await
    }

    /// Makes missing parents, and replaces an existing file, keeping its mode, attributes and hard links.
    pub async fn write_file(&self, path: &str, bytes: Vec<u8>, access: &Access) -> Result<()> {
        if path.ends_with('/') {
            return Err(Code::InvalidArguments.error(format!("{path} names a directory, not a file.")));
        }
        let file = self.approve_file(path, true, access).await?;
        let (name, writable) = (path.to_owned(), file.writable.clone());
        file.run(move |site, paths, cancel| {
            let writable = Writable::new(&writable, cancel.clone());
            write(site, Original { path: &paths[0], writable: &writable }, &mut &*bytes).map_err(at(name))
        })
        .await
    }

    /// Asks now for a file that a long task will stream later.
    pub async fn approve_file(&self, path: &str, write: bool, access: &Access) -> Result<Approved> {
        let (kind, need) = if write { ("write", Need::write(path)) } else { ("read", Need::read(path)) };
        self.approve_paths(access, kind.into(), vec![need]).await
    }

    /// Makes missing parents. A folder that exists is fine.
    pub async fn create_directory(&self, path: &str, access: &Access) -> Result<()> {
        self.on_path(access, "write", Need::write(path), |site, path| create_all(site, path, 0o777, &mut Vec::new()))
            .await
    }

    pub async fn read_directory(&self, path: &str, access: &Access) -> Result<Vec<Entry>> {
        let mut entries = self.on_path(access, "list", Need::read(path), |site, path| site.list(path)).await?;
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(entries)
    }

    /// Of a link itself, not of its target.
    pub async fn metadata(&self, path: &str, access: &Access) -> Result<Metadata> {
        self.on_path(access, "list", Need::read(path).link_itself(), |site, path| site.metadata(path)).await
    }

    pub async fn canonicalize(&self, path: &str, access: &Access) -> Result<PathBuf> {
        self.on_path(access, "list", Need::read(path), |site, path| site.metadata(path).map(|_| path.into())).await
    }

    /// A link is removed, never its target.
    pub async fn remove(&self, path: &str, recursive: bool, force: bool, access: &Access) -> Result<()> {
        self.on_path(access, "write", Need::write(path).link_itself(), move |site, path| match existing(site, path)? {
            _ if site.cwd().starts_with(path) => Err(io::Error::other("the workspace's own folder cannot be removed")),
            None if force => Ok(()),
            None => Err(OsError::NotFound.into()),
            Some(Metadata { kind: Kind::Directory, .. }) if !recursive && !site.list(path)?.is_empty() => {
                Err(io::Error::other("the directory is not empty; pass recursive to remove it"))
            }
            Some(metadata) => remove_tree(site, path, metadata.kind),
        })
        .await
    }

    /// A link is copied as a link. Files at the destination are replaced.
    pub async fn copy(&self, from: &str, to: &str, recursive: bool, access: &Access) -> Result<()> {
        let (needs, name) = (vec![Need::read(from).link_itself(), Need::write(to).link_itself()], from.to_owned());
        self.with_paths(access, "write".into(), needs, move |site, paths| {
            let (from, to) = (&paths[0], &paths[1]);
            let problem = match site.metadata(from).map_err(at(&name))?.kind {
                _ if to.starts_with(from) => "cannot be copied into itself",
                Kind::Directory if !recursive => "is a directory; pass recursive to copy it",
                Kind::Other => "is not a regular file",
                _ => {
                    return create_parents(site, to, &mut Vec::new())
                        .map_err(at(to))
                        .and_then(|()| copy_tree(site, from, to));
                }
            };
            Err(Code::InvalidArguments.error(format!("{name} {problem}.")))
        })
        .await
    }

    async fn on_path<T: Send + 'static>(
        &self,
        access: &Access,
        kind: &'static str,
        need: Need,
        work: impl FnOnce(&dyn Site, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = need.path.clone();
        self.with_paths(access, kind.into(), vec![need], move |site, paths| work(site, &paths[0]).map_err(at(name)))
            .await
    }
}

/// For what [`Workspace::approve_file`] returned. `open` and `replace` block. None follows no link that was made in the meantime.
impl Approved {
    /// For a part of a file of any size. `work` gets the file and its size, and may block.
    pub async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn BufRead, u64) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = self.written.clone();
        self.run(move |site, paths, cancel| {
            let scan = || {
                let size = regular(site.metadata(&paths[0])?)?.size;
                let buffer_bytes = size.clamp(4 << 10, 256 << 10) as usize;
                work(&mut BufReader::with_capacity(buffer_bytes, Cancellable::new(site.open(&paths[0])?, cancel)), size)
            };
            scan().map_err(at(name))
        })
        .await
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        regular(self.site.metadata(&self.paths[0])?)?;
        self.site.open(&self.paths[0])
    }

    pub fn replace(&self, content: &mut dyn Read) -> io::Result<()> {
        write(
            &*self.site,
            Original { path: &self.paths[0], writable: &Writable::new(&self.writable, Default::default()) },
            content,
        )
    }
}

/// Like [`Workspace::write_file`], for a path on this machine that needs no approval. Blocks.
pub fn write_local_file(path: &Path, content: &mut dyn Read) -> io::Result<()> {
    let site = Local::new("/")?;
    write(
        &site,
        Original { path: &resolve(&site, path, true)?, writable: &Writable::new(&["/".into()], Default::default()) },
        content,
    )
}

fn write(site: &dyn Site, original: Original, content: &mut dyn Read) -> io::Result<()> {
    let path = original.path;
    if existing(site, path)?.map(regular).transpose()?.is_none() {
        create_parents(site, path, &mut Vec::new())?;
        return replace(site, path, content, None);
    }
    let temporary = temporary_name(path);
    let written = site.create_stand_in(&temporary, content, original).and_then(|likeness| match likeness {
        Likeness::Exact | Likeness::Detached => site.rename(&temporary, path),
        Likeness::Partial => {
            site.overwrite(path, &mut site.open(&temporary)?).and_then(|()| site.remove(&temporary, false))
        }
    });
    written.inspect_err(|_| drop(site.remove(&temporary, false)))
}

/// [`Site::rename_to_new`], where the system has no call for it.
pub fn link_and_remove(site: &(impl Site + ?Sized), from: &Path, to: &Path) -> io::Result<()> {
    match site.hard_link(from, to) {
        Ok(()) => site.remove(from, false),
        Err(_) if site.metadata(to).is_ok() => Err(io::ErrorKind::AlreadyExists.into()),
        // Not every file system has hard links.
        Err(_) => site.rename(from, to),
    }
}

/// [`Site::swap`], where the system has no call for it.
pub fn back_up_and_rename(site: &(impl Site + ?Sized), from: &Path, to: &Path) -> io::Result<PathBuf> {
    let backup = temporary_name(to);
    // A second name costs no space, and stays the file that other programs have open.
    if site.hard_link(to, &backup).is_ok() {
        return site.rename(from, to).map(|()| backup.clone()).inspect_err(|_| drop(site.remove(&backup, false)));
    }
    // Without hard links, the name is missing for a moment.
    site.rename(to, &backup)?;
    site.rename(from, to).map(|()| backup.clone()).inspect_err(|_| drop(site.rename(&backup, to)))
}

pub fn regular(metadata: Metadata) -> io::Result<Metadata> {
    match metadata.kind {
        Kind::File => Ok(metadata),
        Kind::Directory => Err(OsError::IsADirectory.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

pub fn read(site: &dyn Site, path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    let metadata = regular(site.metadata(path)?)?;
    let mut bytes = Vec::new();
    if metadata.size <= MAX_READ_BYTES {
        bytes.reserve_exact(metadata.size as usize + 1);
        site.open(path)?.take(MAX_READ_BYTES + 1).read_to_end(&mut bytes)?;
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

fn replace(site: &dyn Site, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()> {
    put_in_place(site, path, |temporary| site.create(temporary, content, like))
}

fn put_in_place(site: &dyn Site, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let temporary = temporary_name(path);
    make(&temporary).and_then(|()| site.rename(&temporary, path)).inspect_err(|_| drop(site.remove(&temporary, false)))
}

/// Adds the folders that it makes to `made`, outermost first.
pub fn create_parents(site: &dyn Site, path: &Path, made: &mut Vec<PathBuf>) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| create_all(site, parent, 0o777, made))
}

fn create_all(site: &dyn Site, path: &Path, mode: u32, made: &mut Vec<PathBuf>) -> io::Result<()> {
    match existing(site, path)? {
        Some(Metadata { kind: Kind::Directory, .. }) => Ok(()),
        Some(_) => Err(OsError::NotADirectory.into()),
        None => {
            create_parents(site, path, made)?;
            site.create_dir(path, mode).map(|()| made.push(path.into()))
        }
    }
}

fn remove_tree(site: &dyn Site, path: &Path, kind: Kind) -> io::Result<()> {
    if kind == Kind::Directory {
        site.list(path)?.into_iter().try_for_each(|entry| remove_tree(site, &path.join(entry.name), entry.kind))?;
    }
    site.remove(path, kind == Kind::Directory)
}

fn copy_tree(site: &dyn Site, from: &Path, to: &Path) -> Result<()> {
    let mut unvisited = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = unvisited.pop() {
        let metadata = site.metadata(&from).map_err(at(&from))?;
        let copied = match metadata.kind {
            Kind::Directory => create_all(site, &to, metadata.mode | 0o700, &mut Vec::new())
                .and_then(|()| site.list(&from))
                .map(|entries| {
                    unvisited.extend(entries.iter().map(|entry| (from.join(&entry.name), to.join(&entry.name))));
                }),
            Kind::Symlink => {
                site.read_link(&from).and_then(|target| put_in_place(site, &to, |link| site.symlink(&target, link)))
            }
            // A copy must not run with the rights of the original's owner.
            Kind::File => replace(
                site,
                &to,
                &mut site.open(&from).map_err(at(&from))?,
                Some(&Metadata { mode: metadata.mode & 0o777, ..metadata }),
            ),
            // Sockets and pipes have no content to copy.
            Kind::Other => Ok(()),
        };
        copied.map_err(at(&to))?;
    }
    Ok(())
}
