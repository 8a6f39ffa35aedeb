//! Reading, writing, listing, copying and removing.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::environment::{Entry, Kind, Metadata, Site};
use super::resolve::existing;
use super::scope::{Approved, Need, at};
use super::{Access, Workspace};
use crate::error::{Code, Result};

const MAX_READ_BYTES: u64 = 512 << 20;

impl Workspace {
    pub async fn read_file(&self, path: &str, access: &Access) -> Result<Vec<u8>> {
        self.on_path(access, "read", Need::read(path), |site, path| read(site, path).map(|(bytes, _)| bytes)).await
    }

    /// For a part of a file of any size. `work` may block.
    pub async fn scan_file<T: Send + 'static>(
        &self,
        path: &str,
        access: &Access,
        work: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.on_path(access, "read", Need::read(path), |site, path| {
            regular(site.metadata(path)?)?;
            work(&mut BufReader::with_capacity(256 << 10, site.open(path)?))
        })
        .await
    }

    /// Makes missing parents, and replaces an existing file atomically, keeping its mode.
    pub async fn write_file(&self, path: &str, bytes: Vec<u8>, access: &Access) -> Result<()> {
        if path.ends_with('/') {
            return Err(Code::InvalidArguments.error(format!("{path} names a directory, not a file.")));
        }
        self.on_path(access, "write", Need::write(path), move |site, path| write(site, path, &mut &*bytes)).await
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
            None => Err(Errno::ENOENT.into()),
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

/// For what [`Workspace::approve_file`] returned. These block, and follow no link that was made in the meantime.
impl Approved {
    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        regular(self.site.metadata(&self.paths[0])?)?;
        self.site.open(&self.paths[0])
    }

    pub fn replace(&self, content: &mut dyn Read) -> io::Result<()> {
        write(&*self.site, &self.paths[0], content)
    }
}

fn write(site: &dyn Site, path: &Path, content: &mut dyn Read) -> io::Result<()> {
    let old = existing(site, path)?.map(regular).transpose()?;
    create_parents(site, path, &mut Vec::new())?;
    replace(site, path, content, old.as_ref())
}

pub fn regular(metadata: Metadata) -> io::Result<Metadata> {
    match metadata.kind {
        Kind::File => Ok(metadata),
        Kind::Directory => Err(Errno::EISDIR.into()),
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
        Some(_) => Err(Errno::ENOTDIR.into()),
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
