//! The addon's allocator.
//!
//! On Linux it is mimalloc. glibc's allocator keeps up to 64 MB for each thread that once handled a large value, and
//! has no call that gives all of it back.

#[cfg(not(target_os = "linux"))]
pub use std::alloc::System as Allocator;

#[cfg(target_os = "linux")]
pub use mimalloc::MiMalloc as Allocator;

/// Returns [`Allocator`]'s free memory to the system. Inline, so that the keeper and the worker do not link mimalloc.
#[inline]
pub fn release_free() {
    #[cfg(target_os = "linux")]
    mimalloc::collect(true);
}
