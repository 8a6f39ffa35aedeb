//! Tells which entries have been added to some folders. It has no thread: the changes wait in the kernel until asked for.

#[cfg(target_os = "linux")]
pub use linux::FolderWatch;
#[cfg(not(target_os = "linux"))]
pub use unsupported::FolderWatch;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    pub struct FolderWatch {
        events: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl FolderWatch {
        pub fn new() -> io::Result<Self> {
            Ok(Self { events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?, folders: HashMap::new() })
        }

        /// Adding a folder again after it has moved updates its path.
        pub fn add(&mut self, folder: &Path) -> io::Result<()> {
            let flags = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            self.folders.insert(inotify::add_watch(&self.events, folder, flags)?, folder.into());
            Ok(())
        }

        /// The entries that have been added since the last call. `None` if there were too many for the kernel to keep.
        pub fn take_added(&mut self) -> Option<Vec<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(&self.events, &mut buffer);
            let mut added = Vec::new();
            let mut is_complete = true;
            while let Ok(event) = reader.next() {
                is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
                let entry = self.folders.get(&event.wd()).zip(event.file_name());
                added.extend(entry.map(|(folder, name)| folder.join(OsStr::from_bytes(name.to_bytes()))));
            }
            is_complete.then_some(added)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use std::convert::Infallible;
    use std::io;
    use std::path::{Path, PathBuf};

    pub struct FolderWatch(Infallible);

    impl FolderWatch {
        pub fn new() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn add(&mut self, _: &Path) -> io::Result<()> {
            match self.0 {}
        }

        pub fn take_added(&mut self) -> Option<Vec<PathBuf>> {
            match self.0 {}
        }
    }
}
