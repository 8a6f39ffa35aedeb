//! An allocator that limits QuickJS's memory by ending the cell. QuickJS's own limit throws an error that a script can
//! catch.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::{Context, Runtime, qjs};
use wire::cell::Breach;

use crate::limits;

/// The one runtime that exists, once it has a context.
static RUNTIME: AtomicPtr<qjs::JSRuntime> = AtomicPtr::new(std::ptr::null_mut());
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// The most memory that any cell of this worker has held, in bytes.
pub fn peak() -> usize {
    PEAK.load(Relaxed)
}

pub fn limited_context(limit: usize) -> rquickjs::Result<Context> {
    RUNTIME.store(std::ptr::null_mut(), Relaxed);
    let context = Context::full(&Runtime::new_with_alloc(Limited { limit, used: 0, lowest: 0 })?)?;
    RUNTIME.store(context.get_runtime_ptr(), Relaxed);
    Ok(context)
}

struct Limited {
    limit: usize,
    used: usize,
    /// The lowest value of `used` since a garbage collection was last requested.
    lowest: usize,
}

impl Limited {
    fn charge(&mut self, bytes: usize) {
        self.lowest = self.lowest.min(self.used);
        // The allocator rounds up like this, and `usable_size` gives the rounded size back.
        self.used = self.used.saturating_add(bytes.checked_next_multiple_of(8).unwrap_or(usize::MAX));
        if self.used > self.limit {
            limits::breach(Breach::Heap);
        }
        // Request a collection halfway to the limit. QuickJS itself collects cycles only when its heap has grown by
        // half, which can be past the limit.
        if self.used > self.lowest.midpoint(self.limit) && !RUNTIME.load(Relaxed).is_null() {
            self.lowest = self.used;
            // SAFETY: this allocator belongs to that runtime, so it is alive. The call only sets a number.
            unsafe { qjs::JS_SetGCThreshold(RUNTIME.load(Relaxed), 0) };
        }
        PEAK.store(peak().max(self.used), Relaxed);
    }
}

// SAFETY: every method forwards to `RustAllocator` under the same contract.
unsafe impl Allocator for Limited {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.charge(size);
        RustAllocator.alloc(size)
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.charge(count.saturating_mul(size));
        RustAllocator.calloc(count, size)
    }

    unsafe fn dealloc(&mut self, pointer: *mut u8) {
        // SAFETY: as above.
        unsafe {
            self.used -= Self::usable_size(pointer);
            RustAllocator.dealloc(pointer);
        }
    }

    unsafe fn realloc(&mut self, pointer: *mut u8, new_size: usize) -> *mut u8 {
        if pointer.is_null() {
            return self.alloc(new_size);
        }
        // SAFETY: as above.
        unsafe {
            self.used -= Self::usable_size(pointer);
            self.charge(new_size);
            RustAllocator.realloc(pointer, new_size)
        }
    }

    unsafe fn usable_size(pointer: *mut u8) -> usize {
        // SAFETY: as above.
        unsafe { RustAllocator::usable_size(pointer) }
    }
}
