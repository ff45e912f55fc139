//! Kernels that take the heap as a parameter, so that any library can load and launch them, and
//! one that was [`ported`] from cuda_std.
#![no_std]

pub mod ported;

use slabheap_device::{Heap, kernel, thread};

/// Gives each thread a block with its entry of `numbers`, or null.
///
/// # Safety
/// `numbers` and `blocks` have an entry for each thread.
#[kernel]
pub unsafe fn store(heap: Heap, numbers: *const u32, blocks: *mut u64) {
    let i = thread::index() as usize;
    let block = heap.malloc(size_of::<u32>()).cast::<u32>();
    // SAFETY: the caller's contract, and the block has room for the number.
    unsafe {
        if !block.is_null() {
            *block = *numbers.add(i);
        }
        *blocks.add(i) = block as u64;
    }
}

/// Frees the blocks in reverse order, and writes what they held to `numbers`.
///
/// # Safety
/// `blocks` is what [`store`] wrote, on as many threads, and `numbers` has an entry for each.
#[kernel]
pub unsafe fn reverse(heap: Heap, blocks: *const u64, numbers: *mut u32) {
    let i = thread::index() as usize;
    // SAFETY: the caller's contract, and each block goes to one thread.
    unsafe {
        let block = *blocks.add(thread::count() as usize - 1 - i) as *mut u32;
        if !block.is_null() {
            *numbers.add(i) = *block;
            heap.free(block.cast());
        }
    }
}
