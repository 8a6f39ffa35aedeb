//! Writing to a command's standard input.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use tokio::io::Interest;
use tokio::time::timeout;

/// Writes all of `bytes`, unless the command takes nothing for `time_limit`.
pub async fn write(mut file: &File, mut bytes: &[u8], time_limit: Duration) -> io::Result<()> {
    // Register the pipe with the runtime only once it is full, because a registered pipe wakes the runtime each time
    // the command reads.
    let mut watched = None;
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let watched = match &watched {
                    Some(watched) => watched,
                    None => watched.insert(sys::pipes::watch(file.try_clone()?, Interest::WRITABLE)?),
                };
                let stuck = || {
                    io::Error::new(
                        ErrorKind::TimedOut,
                        format!("the command has read none for {} s", time_limit.as_secs()),
                    )
                };
                timeout(time_limit, watched.writable()).await.map_err(|_| stuck())??.clear_ready();
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_that_stays_blocked_fails() {
        let (writer, _reader) = UnixStream::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        let error =
            write(&OwnedFd::from(writer).into(), &vec![0; 16 << 20], Duration::from_secs(30)).await.unwrap_err();
        assert_eq!(error.to_string(), "the command has read none for 30 s");
    }
}
