//! Formats sizes in bytes for error messages.

pub const MIB: usize = 1 << 20;

pub fn in_words(bytes: usize) -> String {
    if bytes >= MIB && bytes.is_multiple_of(MIB) { format!("{} MiB", bytes / MIB) } else { format!("{bytes} bytes") }
}
