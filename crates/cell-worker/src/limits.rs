//! Puts the worker under its limits, and ends it when one is passed.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;

use sys::process::Pid;
use sys::watchdog::Watchdog;
use wire::cell::Breach;

use crate::channel;

/// Starts the watchdog, and gives up every right that a script does not need.
pub fn impose(host_pid: i32, heap_bytes: usize) -> io::Result<()> {
    Watchdog { host: Pid(host_pid), heap_bytes, flush: channel::flush }.start()?;
    sys::confine::worker::apply(heap_bytes)
}

pub fn exit(code: i32) -> ! {
    channel::flush();
    sys::own_process::exit_at_once(code)
}

pub fn breach(breach: Breach) -> ! {
    exit(breach as i32)
}

/// Reports running out of memory as the heap limit, where Rust would abort with no reason that the host can see.
struct ExitWhenFull;

#[global_allocator]
static ALLOCATOR: ExitWhenFull = ExitWhenFull;

pub fn or_heap_breach<T>(allocation: *mut T) -> *mut T {
    if allocation.is_null() { breach(Breach::Heap) } else { allocation }
}

// SAFETY: every method forwards to `System` under the same contract.
unsafe impl GlobalAlloc for ExitWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_heap_breach(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_heap_breach(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above.
        or_heap_breach(unsafe { System.realloc(pointer, layout, new_size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
