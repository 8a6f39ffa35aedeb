//! The addon's allocator.
//!
//! glibc's keeps up to 64 MB for each thread that once handled a large value, and has no call that gives all of it
//! back. So on Linux it is mimalloc.

#[cfg(not(target_os = "linux"))]
pub use std::alloc::System as Allocator;

#[cfg(target_os = "linux")]
pub use mimalloc::MiMalloc as Allocator;

/// Gives the system what [`Allocator`] has free. It is inline, so that the two programs do not link mimalloc.
#[inline]
pub fn release_free() {
    #[cfg(target_os = "linux")]
    mimalloc::collect(true);
}
