//! Framing between the host and its executables: a little-endian `u32` length, then one postcard message,
//! then any number of trailing bytes, which is how a large body avoids being copied into the message.

use std::io::{self, Read};

use serde::Serialize;

pub const HEADER_BYTES: usize = size_of::<u32>();

/// Reads one frame from the host, without its length.
pub fn read(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut header = [0; HEADER_BYTES];
    source.read_exact(&mut header)?;
    let mut body = vec![0; u32::from_le_bytes(header) as usize];
    source.read_exact(&mut body)?;
    Ok(body)
}

/// Appends `message` to `buffer` as a frame that `trailing_bytes` more will complete.
pub fn append(buffer: &mut Vec<u8>, message: &impl Serialize, trailing_bytes: usize) {
    let header = buffer.len();
    buffer.extend([0; HEADER_BYTES]);
    postcard::to_io(message, &mut *buffer).expect("plain data always encodes into a Vec");
    // Saturating makes the reader refuse the frame; wrapping would make it misread the stream.
    let length = u32::try_from(buffer.len() - header - HEADER_BYTES + trailing_bytes).unwrap_or(u32::MAX);
    buffer[header..][..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
}
