//! Holds V8's heap and its array buffers, which live outside it, to one limit.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wire::cell::Breach;

use crate::limits;

const CLUTTER_BYTES: usize = 16 << 20;
const CODE_RANGE_BYTES: usize = 16 << 20;
/// V8 collects garbage after each refused buffer and asks again. After this many refusals in a row, nothing is left to
/// collect.
const LAST_REFUSAL: usize = 3;

struct Usage {
    limit: AtomicUsize,
    /// What the last full collection left alive in the heap.
    live_heap: AtomicUsize,
    buffers: AtomicUsize,
    refusals: AtomicUsize,
}

static USAGE: Usage = Usage {
    limit: AtomicUsize::new(0),
    live_heap: AtomicUsize::new(0),
    buffers: AtomicUsize::new(0),
    refusals: AtomicUsize::new(0),
};

static BUFFER_ALLOCATOR: v8::RustAllocatorVtable<Usage> = v8::RustAllocatorVtable {
    allocate,
    allocate_uninitialized: allocate,
    free,
    drop: keep_forever,
    max_allocation_size: None,
};

pub fn limited_isolate(heap_bytes: usize) -> v8::OwnedIsolate {
    USAGE.limit.store(heap_bytes, Relaxed);
    // SAFETY: both pointers are to statics, and the table's functions keep the allocator's contract.
    let allocator = unsafe { v8::new_rust_allocator(&raw const USAGE, &BUFFER_ALLOCATOR) };
    // The young generation starts at full size, which spares a script that parses a large reply a series of
    // collections. Untouched pages cost no memory.
    let young_bytes = (heap_bytes * 3 / 8).min(96 << 20);
    let mut isolate = v8::Isolate::new(
        v8::CreateParams::default()
            .set_max_old_generation_size_in_bytes(heap_bytes)
            .set_max_young_generation_size_in_bytes(young_bytes)
            .set_initial_young_generation_size_in_bytes(young_bytes)
            .set_code_range_size_in_bytes(CODE_RANGE_BYTES)
            .array_buffer_allocator(allocator),
    );
    isolate.add_near_heap_limit_callback(at_heap_limit, std::ptr::null_mut());
    isolate.set_oom_error_handler(out_of_memory);
    isolate.add_gc_epilogue_callback(after_full_collection, std::ptr::null_mut(), v8::GCType::kGCTypeMarkSweepCompact);
    isolate
}

/// The memory that the isolate holds, garbage included. Ends the worker if a huge new object is over the limit, which
/// V8 itself allows until the next collection.
pub fn checked_footprint(isolate: &mut v8::Isolate) -> usize {
    let mut footprint = USAGE.buffers.load(Relaxed);
    // Add up the spaces, because `get_heap_statistics` walks every context that has not been collected.
    for space in (0..isolate.number_of_heap_spaces()).filter_map(|index| isolate.get_heap_space_statistics(index)) {
        if space.space_used_size() > USAGE.limit.load(Relaxed) && space.space_name() == c"new_large_object_space" {
            limits::breach(Breach::Heap);
        }
        footprint += space.physical_space_size();
    }
    footprint
}

/// Collects garbage if much has piled up. Call it between cells, when nothing is alive and a collection is cheap.
pub fn collect_if_cluttered(isolate: &mut v8::Isolate) {
    let spaces = (0..isolate.number_of_heap_spaces()).filter_map(|index| isolate.get_heap_space_statistics(index));
    if spaces.map(|space| space.space_used_size()).sum::<usize>() + USAGE.buffers.load(Relaxed) > CLUTTER_BYTES {
        isolate.request_garbage_collection_for_testing(v8::GarbageCollectionType::Full);
    }
}

extern "C" fn at_heap_limit(_data: *mut c_void, _current: usize, _initial: usize) -> usize {
    limits::breach(Breach::Heap)
}

extern "C" fn out_of_memory(_location: *const c_char, _details: &v8::OomDetails) {
    limits::breach(Breach::Heap)
}

unsafe extern "C" fn after_full_collection(
    isolate: v8::UnsafeRawIsolatePtr,
    _kind: v8::GCType,
    _flags: v8::GCCallbackFlags,
    _data: *mut c_void,
) {
    // SAFETY: V8 passes its own live isolate, on its own thread.
    let statistics = unsafe { v8::Isolate::from_raw_isolate_ptr(isolate) }.get_heap_statistics();
    let live_heap = statistics.used_heap_size();
    USAGE.live_heap.store(live_heap, Relaxed);
    if live_heap + USAGE.buffers.load(Relaxed) > USAGE.limit.load(Relaxed) {
        limits::breach(Breach::Heap);
    }
}

extern "C" fn allocate(usage: &Usage, bytes: usize) -> *mut c_void {
    let needed = (usage.live_heap.load(Relaxed) + usage.buffers.load(Relaxed)).saturating_add(bytes);
    if needed > usage.limit.load(Relaxed) {
        if usage.refusals.fetch_add(1, Relaxed) + 1 == LAST_REFUSAL {
            limits::breach(Breach::Heap);
        }
        return std::ptr::null_mut();
    }
    usage.refusals.store(0, Relaxed);
    usage.buffers.fetch_add(bytes, Relaxed);
    // SAFETY: `calloc` takes any size.
    limits::or_heap_breach(unsafe { libc::calloc(bytes.max(1), 1) })
}

unsafe extern "C" fn free(usage: &Usage, data: *mut c_void, bytes: usize) {
    usage.buffers.fetch_sub(bytes, Relaxed);
    // SAFETY: V8 only hands back what `allocate` returned.
    unsafe { libc::free(data) }
}

extern "C" fn keep_forever(_usage: *const Usage) {}
