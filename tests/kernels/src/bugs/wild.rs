//! Accesses to memory that is not the thread's to touch.

use core::hint::black_box;

use slabheap_device::prelude::*;
use slabheap_device::shared_array;

/// Zeroes a buffer, with a bound that is one too high.
///
/// # Safety
/// There are `len` numbers.
#[kernel]
pub unsafe fn past_a_buffer(mended: bool, numbers: *mut u32, len: usize) {
    for i in thread::share(len + usize::from(!mended)) {
        // SAFETY: the caller's contract, once mended.
        unsafe { *numbers.add(i) = 0 }; // write
    }
}

/// Uses a shared array that is too short for a block of 64 threads.
#[kernel]
pub fn past_a_shared_array(mended: bool) {
    let (tile, own) = (shared_array![u32; 63], thread::index_in_block());
    if own < 63 + u32::from(!mended) {
        // SAFETY: it is in the array, once mended.
        unsafe { *tile.add(own as usize) = own }; // write
    }
}

/// Reads the element after a vector's last.
#[kernel]
pub fn past_a_block(mended: bool) {
    let numbers = black_box(alloc::vec![1_u32; 5]); // allocation
    // SAFETY: it is the last element, once mended.
    let last = unsafe { *numbers.as_ptr().add(5 - usize::from(mended)) }; // read
    black_box(last);
}

/// Keeps a pointer into a vector that then grows.
#[kernel]
pub fn after_free(mended: bool) {
    let mut numbers = black_box(alloc::vec![1_u32]); // allocation
    let stale = numbers.as_ptr();
    numbers.extend([2; 99]); // free
    // SAFETY: it is the first element, once mended.
    let first = unsafe { *if mended { numbers.as_ptr() } else { stale } }; // read
    black_box(first);
}

/// Fills a local array, and far more.
#[kernel]
pub fn off_the_stack(mended: bool) {
    let mut digits = [0_u64; 4];
    let digits = black_box(digits.as_mut_ptr());
    for i in 0..black_box(if mended { 4 } else { 400 }) {
        // SAFETY: it is in the array, once mended.
        unsafe { digits.add(i).write_volatile(9) }; // write
    }
}

/// Reads through a null pointer.
#[kernel]
pub fn through_null(mended: bool) {
    let local = 1_u32;
    let null = core::ptr::null::<u32>().wrapping_add(4);
    // SAFETY: it is a local, once mended.
    black_box(unsafe { *black_box(if mended { &raw const local } else { null }) }); // read
}
