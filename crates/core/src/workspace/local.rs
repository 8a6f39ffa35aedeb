//! The [`FileSystem`] of the local machine. Every path is opened without following any link, so a link that is swapped
//! in after the path was checked leads nowhere.

mod hold;
mod links;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sys::files::{self as disk, Access};

use super::environment::{Entry, FileSystem, Hold, Likeness, Metadata, Original};
use super::files;
use super::resolve::resolve;
use crate::exec::Launch;

/// How long opening a file waits for a patch that holds a lease on it.
const LEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Local {
    cwd: PathBuf,
}

impl Local {
    pub fn new(cwd: &str) -> io::Result<Self> {
        // `resolve` also spells each name as its folder lists it, which `canonicalize` does not do on Linux.
        let cwd = resolve(&Self { cwd: "/".into() }, &std::fs::canonicalize(cwd)?, true)?;
        if cwd.is_dir() { Ok(Self { cwd }) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }
}

impl FileSystem for Local {
    fn cwd(&self) -> &Path {
        &self.cwd
    }

    fn default_shell(&self) -> &str {
        "bash"
    }

    fn is_local(&self) -> bool {
        true
    }

    fn launch(self: Arc<Self>, launch: Launch, _terminal: bool) -> Launch {
        launch
    }

    fn parallelism(&self) -> usize {
        std::thread::available_parallelism().map_or(1, usize::from).min(8)
    }

    fn variable(&self, host_env: &[u8], name: &str) -> Option<String> {
        crate::exec::host_variable(host_env, name).map(str::to_owned)
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        disk::metadata(path)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        disk::read_link(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        disk::list(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(open_file(path, Access::Read)?))
    }

    fn create(&self, path: &Path, content: &mut dyn Read, like: Option<&Metadata>) -> io::Result<()> {
        let file = create_file(path, content, if like.is_some() { 0o600 } else { 0o666 })?;
        let Some(like) = like else { return Ok(()) };
        disk::give_owner(&file, like);
        finish(&file, like)
    }

    fn create_stand_in(&self, path: &Path, content: &mut dyn Read, original: Original) -> io::Result<Likeness> {
        let like = self.metadata(original.path)?;
        let file = create_file(path, content, 0o600)?;
        let has_owner = disk::give_owner(&file, &like);
        let has_attributes = open_file(original.path, Access::Read)
            .is_ok_and(|original| disk::copy_attributes(&original, &file).is_ok());
        finish(&file, &like)?;
        if !links::are_all_writable(self, original, &like)? {
            return Ok(Likeness::Detached);
        }
        Ok(if has_owner && has_attributes && like.links <= 1 { Likeness::Exact } else { Likeness::Partial })
    }

    fn overwrite(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        overwrite(&open_file(path, Access::Write)?, content)
    }

    fn hold(&self, path: &Path, for_writing: bool) -> io::Result<Box<dyn Hold + '_>> {
        Ok(Box::new(hold::HeldFile::new(path, for_writing)?))
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        disk::create_dir(path, mode)
    }

    fn symlink(&self, target: &Path, link: &Path) -> io::Result<()> {
        disk::symlink(target, link)
    }

    fn hard_link(&self, path: &Path, link: &Path) -> io::Result<()> {
        disk::hard_link(path, link)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        disk::rename(from, to)
    }

    fn rename_to_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        if disk::rename_to_new(from, to)? { Ok(()) } else { files::link_and_remove(self, from, to) }
    }

    fn swap(&self, from: &Path, to: &Path) -> io::Result<PathBuf> {
        if disk::exchange(from, to)? { Ok(from.into()) } else { files::back_up_and_rename(self, from, to) }
    }

    fn remove(&self, path: &Path, is_directory: bool) -> io::Result<()> {
        disk::remove(path, is_directory)
    }
}

fn open_file(path: &Path, access: Access) -> io::Result<File> {
    let started = Instant::now();
    loop {
        match disk::open(path, access) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && started.elapsed() < LEASE_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(1));
            }
            opened => return opened,
        }
    }
}

fn create_file(path: &Path, content: &mut dyn Read, mode: u32) -> io::Result<File> {
    let mut file = disk::create(path, mode)?;
    io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut file)?;
    Ok(file)
}

/// Gives `file` the mode of `like` and syncs it, so that a power cut while it replaces the
/// original leaves one of the two whole.
fn finish(file: &File, like: &Metadata) -> io::Result<()> {
    disk::set_mode(file, like.mode)?;
    disk::sync(file)
}

/// Writes new content over a file in place, and truncates it only afterwards. So the file is never empty, and on a full
/// disk it does not lose the space that it had.
fn overwrite(mut file: &File, content: &mut dyn Read) -> io::Result<()> {
    let mode = disk::metadata_of(file)?.mode;
    file.rewind()?;
    let length = io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut file)?;
    file.set_len(length)?;
    // A write clears the set-user-id bit, so restore the mode. Only the owner can, so a failure is ignored.
    let _ = disk::set_mode(file, mode);
    disk::sync(file)
}
