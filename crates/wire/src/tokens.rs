//! The estimate of model tokens that all budgets share.

pub const BYTES_PER_TOKEN: usize = 4;

pub fn for_bytes(bytes: usize) -> usize {
    bytes.div_ceil(BYTES_PER_TOKEN)
}
