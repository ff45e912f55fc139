//! Kernels by which the tests drive the device crate.

pub mod calls;
pub mod machine;
pub mod traffic;

use slabheap_device::Heap;

// One copy of the allocator serves all these kernels, which keeps the module quick to load.

#[inline(never)]
fn malloc(heap: &Heap, size: u64, align: u64) -> u64 {
    heap.malloc_aligned(size as usize, align as usize) as u64
}

/// # Safety
/// As for [`Heap::free`].
#[inline(never)]
unsafe fn free(heap: &Heap, block: u64) {
    // SAFETY: the caller's contract.
    unsafe { heap.free(block as *mut u8) }
}
