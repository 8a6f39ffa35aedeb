//! Framing between the host and its executables: a little-endian `u32` length, then one postcard message,
//! then any number of trailing bytes, which is how a large body avoids being copied into the message.
//!
//! The executables include this file by path, so it uses nothing else from the library.

use serde::Serialize;

pub const HEADER_BYTES: usize = size_of::<u32>();

/// Appends `message` to `buffer` as a frame that `trailing_bytes` more will complete.
pub fn append(buffer: &mut Vec<u8>, message: &impl Serialize, trailing_bytes: usize) {
    let header = buffer.len();
    buffer.extend([0; HEADER_BYTES]);
    postcard::to_io(message, &mut *buffer).expect("plain data always encodes into a Vec");
    // Saturating makes the reader refuse the frame; wrapping would make it misread the stream.
    let length = u32::try_from(buffer.len() - header - HEADER_BYTES + trailing_bytes).unwrap_or(u32::MAX);
    buffer[header..][..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
}
