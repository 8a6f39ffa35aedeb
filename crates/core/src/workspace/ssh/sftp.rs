//! The remote host's files, over SFTP.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};
use sys::Owner;
use sys::errors::OsError;

use super::{Connection, command, hold};
use crate::exec::Launch;
use crate::shell::quote;
use crate::workspace::environment::{Entry, FileSystem, Hold, Kind, Likeness, Metadata, Original};

/// Every server takes packets of this size. Many are in flight at once, to hide the round trip.
const PACKET_BYTES: usize = 32 << 10;
const MAX_PACKETS_IN_FLIGHT: usize = 64;
/// A script that copies `$1` to `$2` with its owner, mode and attributes, and prints the [`Likeness`]. The other
/// arguments are the writable roots.
const STAND_IN: &str = r#"original=$1 copy=$2; shift 2
describe() { LC_ALL=C ls -ldn "$1" | { read -r mode links user group rest; echo $links $mode $user $group; }; }
cp -a "$original" "$copy" || [ -f "$copy" ] || exit
old=$(describe "$original") new=$(describe "$copy"); links=${old%% *}
chmod u+w "$copy" || exit
for root do [ "$root" = / ] && links=1; done
if [ "$old" = "$new" ]; then echo exact
elif [ $links = 1 ] || [ $(find "$@" "$original" -samefile "$original" | sort -u | wc -l) -ge $links ]; then echo partial
else echo detached; fi"#;

impl Connection {
    pub(super) async fn request<T>(&self, request: impl Future<Output = Result<T, SftpError>>) -> io::Result<T> {
        let status = match self.ended.run_until_cancelled(request).await {
            Some(Ok(reply)) => return Ok(reply),
            Some(Err(SftpError::Status(status))) => status,
            _ => {
                // Give an exiting ssh a moment, so that its last message can explain the failure.
                let _ = tokio::time::timeout(std::time::Duration::from_millis(250), self.ended.cancelled()).await;
                self.close().await;
                return Err(io::Error::new(io::ErrorKind::NotConnected, self.lost()));
            }
        };
        Err(match status.status_code {
            StatusCode::Eof => io::ErrorKind::UnexpectedEof.into(),
            StatusCode::NoSuchFile => OsError::NotFound.into(),
            StatusCode::PermissionDenied => OsError::PermissionDenied.into(),
            _ => io::Error::other(format!("the remote host refused it ({})", status.error_message)),
        })
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T, SftpError>>) -> io::Result<T> {
        self.runtime.block_on(self.request(request))
    }

    /// Calls one of OpenSSH's SFTP extensions that take two paths.
    fn extension(&self, name: &str, paths: [&Path; 2]) -> io::Result<()> {
        let encode = |path: &Path| [&(text(path).len() as u32).to_be_bytes(), text(path).as_bytes()].concat();
        self.wait(async {
            match self.sftp.extended(name, paths.map(encode).concat()).await? {
                Packet::Status(status) if status.status_code != StatusCode::Ok => Err(status.into()),
                _ => Ok(()),
            }
        })
    }
}

impl FileSystem for Connection {
    fn cwd(&self) -> &Path {
        &self.cwd
    }

    fn default_shell(&self) -> &str {
        &self.shell
    }

    fn is_local(&self) -> bool {
        false
    }

    fn launch(self: Arc<Self>, launch: Launch, terminal: bool) -> Launch {
        command::launch(self, launch, terminal)
    }

    fn parallelism(&self) -> usize {
        16
    }

    fn variable(&self, _: &[u8], name: &str) -> Option<String> {
        (name == "HOME").then(|| self.home.clone())
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let attributes = self.wait(self.sftp.lstat(text(path)))?.attrs;
        let mode = attributes.permissions.unwrap_or(0);
        Ok(Metadata {
            kind: Kind::of_mode(mode),
            size: attributes.len(),
            mode: mode & 0o7777,
            owner: Owner { user: attributes.uid.unwrap_or(0), group: attributes.gid.unwrap_or(0) },
            modified_ms: f64::from(attributes.mtime.unwrap_or(0)) * 1e3,
            inode: 0,
            links: 0,
        })
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.wait(self.sftp.readlink(text(path)))?.files.pop().ok_or(io::ErrorKind::NotFound)?.filename.into())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let folder = Opened::new(self, self.wait(self.sftp.opendir(text(path)))?.handle);
        let mut entries = Vec::new();
        loop {
            let files = match self.wait(self.sftp.readdir(&folder.handle)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(entries),
                names => names?.files,
            };
            let real =
                files.into_iter().filter(|file| !matches!(&*file.filename, "." | "..") && !file.filename.contains('/'));
            entries.extend(real.map(|file| Entry {
                name: file.filename.into(),
                kind: Kind::of_mode(file.attrs.permissions.unwrap_or(0)),
            }));
        }
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(Opened::new(
            self,
            self.wait(self.sftp.open(text(path), OpenFlags::READ, FileAttributes::empty()))?.handle,
        )))
    }

    fn create(&self, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()> {
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let mut file = Opened::new(
            self,
            self.wait(self.sftp.open(text(path), flags, with_mode(if like.is_some() { 0o600 } else { 0o666 })))?.handle,
        );
        file.write_all(content)?;
        if let Some(Metadata { mode, owner: Owner { user, group }, .. }) = like {
            // An error is ignored, because only root may give a file to another user.
            let _ = self.wait(self.sftp.fsetstat(
                &file.handle,
                FileAttributes { uid: Some(*user), gid: Some(*group), ..FileAttributes::empty() },
            ));
            self.wait(self.sftp.fsetstat(&file.handle, with_mode(*mode)))?;
        }
        Ok(())
    }

    /// SFTP knows neither hard links nor extended attributes, so a script on the remote host makes the copy, and
    /// reports how like the original it is.
    fn create_stand_in(&self, path: &Path, content: &mut dyn Read, original: Original) -> io::Result<Likeness> {
        let like = self.metadata(original.path)?;
        let paths = [original.path, path].into_iter().chain(original.writable.roots.iter().map(PathBuf::as_path));
        let arguments: Vec<_> = paths.map(|path| quote(&text(path))).collect();
        let said = self.runtime.block_on(self.client.run(&format!("set -- {}\n{STAND_IN}", arguments.join(" "))))?;
        let likeness = match said.split_whitespace().next_back() {
            Some("exact") => Likeness::Exact,
            Some("partial") => Likeness::Partial,
            Some("detached") => Likeness::Detached,
            // The remote host lets this user run no command, or the file cannot be read. Fall back to SFTP alone.
            _ => {
                let _ = self.remove(path, false);
                return self.create(path, content, Some(&like)).map(|()| Likeness::Exact);
            }
        };
        self.overwrite(path, content)?;
        self.wait(self.sftp.setstat(text(path), with_mode(like.mode))).map(|_| likeness)
    }

    fn overwrite(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        let mut file =
            Opened::new(self, self.wait(self.sftp.open(text(path), OpenFlags::WRITE, FileAttributes::empty()))?.handle);
        file.write_all(content)?;
        let size = FileAttributes { size: Some(file.offset), ..FileAttributes::empty() };
        self.wait(self.sftp.fsetstat(&file.handle, size)).map(drop)
    }

    fn hold(&self, path: &Path, _for_writing: bool) -> io::Result<Box<dyn Hold + '_>> {
        Ok(Box::new(hold::HeldFile::new(self, path)?))
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.wait(self.sftp.mkdir(text(path), with_mode(mode))).map(drop)
    }

    fn symlink(&self, target: &Path, link: &Path) -> io::Result<()> {
        // OpenSSH takes the two paths in the opposite order to the SFTP standard's.
        self.wait(self.sftp.symlink(text(target), text(link))).map(drop)
    }

    fn hard_link(&self, path: &Path, link: &Path) -> io::Result<()> {
        self.extension("hardlink@openssh.com", [path, link])
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.extension("posix-rename@openssh.com", [from, to])
    }

    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()> {
        if is_directory { self.wait(self.sftp.rmdir(text(path))) } else { self.wait(self.sftp.remove(text(path))) }
            .map(drop)
    }
}

fn with_mode(mode: u32) -> FileAttributes {
    FileAttributes { permissions: Some(mode), ..FileAttributes::empty() }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// An open file or folder, closed when dropped.
struct Opened<'a> {
    connection: &'a Connection,
    handle: String,
    offset: u64,
    fetched: Cursor<Vec<u8>>,
}

impl<'a> Opened<'a> {
    fn new(connection: &'a Connection, handle: String) -> Self {
        Self { connection, handle, offset: 0, fetched: Cursor::default() }
    }

    fn write_all(&mut self, content: &mut dyn Read) -> io::Result<()> {
        let mut batch = Vec::new();
        while content.take((PACKET_BYTES * MAX_PACKETS_IN_FLIGHT) as u64).read_to_end(&mut batch)? > 0 {
            let offsets = (self.offset..).step_by(PACKET_BYTES);
            let writes = offsets
                .zip(batch.chunks(PACKET_BYTES))
                .map(|(offset, bytes)| self.connection.sftp.write(&self.handle, offset, bytes.to_vec()));
            self.connection.wait(futures_util::future::try_join_all(writes))?;
            self.offset += batch.len() as u64;
            batch.clear();
        }
        Ok(())
    }

    /// Reads the next packets. It asks for more at once the further it gets, so that a small file costs little.
    fn fetch(&mut self) -> io::Result<Vec<u8>> {
        let Self { connection, handle, offset, .. } = &*self;
        let offsets = (*offset..)
            .step_by(PACKET_BYTES)
            .take((*offset as usize / PACKET_BYTES * 3).clamp(1, MAX_PACKETS_IN_FLIGHT));
        let reads = offsets.map(|offset| connection.request(connection.sftp.read(handle, offset, PACKET_BYTES as u32)));
        let mut bytes = Vec::new();
        for packet in connection.runtime.block_on(join_all(reads)) {
            let data = match packet {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                packet => packet?.data,
            };
            bytes.extend(&data);
            // Stop after a short packet, because appending the next one would leave a hole.
            if data.len() < PACKET_BYTES {
                break;
            }
        }
        self.offset += bytes.len() as u64;
        Ok(bytes)
    }
}

impl Read for Opened<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.position() == self.fetched.get_ref().len() as u64 {
            self.fetched = Cursor::new(self.fetch()?);
        }
        self.fetched.read(buffer)
    }
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        let _ = self.connection.wait(self.connection.sftp.close(&self.handle));
    }
}
