//! CUDA's own in-kernel allocator, as a baseline. Elsewhere `malloc` gives null.

use core::alloc::{GlobalAlloc, Layout};

pub use crate::arch::{vendor_free as free, vendor_malloc as malloc};
use crate::bulk;
use crate::layout::GRANULE;

/// [`malloc`] and [`free`] as an allocator, which the `vendor-alloc` feature makes the global one.
/// It has no blocks that are aligned to more than 16 bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vendor;

#[cfg(all(slabheap_image, feature = "vendor-alloc"))]
#[global_allocator]
static ALLOCATOR: Vendor = Vendor;

// SAFETY: CUDA gives disjoint blocks that are aligned to 16 bytes, or null.
unsafe impl GlobalAlloc for Vendor {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > GRANULE {
            return core::ptr::null_mut();
        }
        // SAFETY: any size may be asked for.
        unsafe { malloc(layout.size()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller's contract.
        unsafe { free(block) }
    }

    /// Copies as fast as the slab heap does, so that a comparison is fair.
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract, and these blocks are aligned to a granule.
        unsafe { bulk::relocate(self, block, layout, size) }
    }
}
