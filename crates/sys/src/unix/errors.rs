//! Makes and classifies the system's errors, so that a fault found by other means, such as over SFTP, reads the same.

use std::io;

use rustix::io::Errno;

#[derive(Clone, Copy)]
pub enum OsError {
    IsADirectory,
    NameTooLong,
    NotADirectory,
    NotFound,
    PermissionDenied,
    TooManyLinks,
    TooManyOpenFiles,
}

impl From<OsError> for io::Error {
    fn from(error: OsError) -> Self {
        Self::from(match error {
            OsError::IsADirectory => Errno::ISDIR,
            OsError::NameTooLong => Errno::NAMETOOLONG,
            OsError::NotADirectory => Errno::NOTDIR,
            OsError::NotFound => Errno::NOENT,
            OsError::PermissionDenied => Errno::ACCESS,
            OsError::TooManyLinks => Errno::LOOP,
            OsError::TooManyOpenFiles => Errno::MFILE,
        })
    }
}

/// Whether the process or the machine has run out of open files or of memory.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

/// Turns the -1 of a C call into its error.
pub(super) fn checked(returned: libc::c_int) -> io::Result<libc::c_int> {
    if returned == -1 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}
