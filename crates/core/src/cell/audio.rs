//! The length of a WAV recording in a `data:` URL.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// How much of the base64 is decoded: enough for the WAV chunks that come before the samples.
const HEADER_CHARACTERS: usize = 1 << 20;

/// The recording's length, or `None` if it is not uncompressed WAV. Only samples that are both declared and present
/// count.
pub fn duration(url: &str) -> Option<Duration> {
    let (media_type, payload) = url.split_once(',')?;
    media_type.rsplit(';').next().filter(|encoding| encoding.eq_ignore_ascii_case("base64"))?;
    let payload = payload.trim_end_matches('=').as_bytes();
    let total_bytes = payload.len() * 3 / 4;
    let header = STANDARD_NO_PAD.decode(&payload[..payload.len().min(HEADER_CHARACTERS)]).ok()?;
    if !header.starts_with(b"RIFF") || header.get(8..12)? != b"WAVE" {
        return None;
    }

    let number =
        |at: usize, bytes: usize| Some(header.get(at..at + bytes)?.iter().rfold(0, |n, &byte| n << 8 | byte as usize));
    let mut format = None;
    let mut chunk = 12;
    loop {
        let size = number(chunk + 4, 4)?;
        let body = chunk + 8;
        match &header[chunk..chunk + 4] {
            // Accept only the integer, float and extensible formats. In a compressed format, a block is not one frame.
            b"fmt " if matches!(number(body, 2)?, 1 | 3 | 0xFFFE) => {
                format = number(body + 4, 4).zip(number(body + 12, 2))
            }
            b"data" => {
                let (frames_per_second, frame_bytes) = format?;
                let frames = size.min(total_bytes - body).checked_div(frame_bytes)?;
                return Duration::from_secs(frames as u64).checked_div(frames_per_second as u32);
            }
            _ => {}
        }
        chunk = body + size.next_multiple_of(2);
    }
}
