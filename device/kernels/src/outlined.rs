//! One copy of the allocator for all the kernels whose own speed does not matter, which keeps the
//! module quick to load.

use slabheap_device::Heap;

#[inline(never)]
pub fn malloc(heap: &Heap, size: u64, align: u64) -> u64 {
    heap.malloc_aligned(size as usize, align as usize) as u64
}

/// # Safety
/// As for [`Heap::free`].
#[inline(never)]
pub unsafe fn free(heap: &Heap, block: u64) {
    // SAFETY: the caller's contract.
    unsafe { heap.free(block as *mut u8) }
}
