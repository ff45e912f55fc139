//! The heap behind Rust's allocator interfaces.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;

use crate::layout::GRANULE;
use crate::{Heap, arch, bulk, checked};

/// The heap that the calling kernel's module was loaded on.
///
/// The crate's `alloc` feature makes it the global allocator of each image, so that `Vec`, `Box`,
/// `String` and `BTreeMap` use it. It is also an [`Allocator`](core::alloc::Allocator), as is a
/// [`Heap`] that a kernel takes as a parameter. Blocks can be aligned to at most 64 KiB.
///
/// ```
/// use core::alloc::Allocator;
///
/// use slabheap_device::{Global, kernel};
///
/// #[kernel]
/// pub fn borrow_a_word() {
///     let layout = core::alloc::Layout::new::<u64>();
///     let block = Global.allocate(layout).expect("the heap has room");
///     unsafe { Global.deallocate(block.cast(), layout) };
/// }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Global;

#[cfg(all(slabheap_image, feature = "alloc", not(feature = "vendor-alloc")))]
#[global_allocator]
static ALLOCATOR: Global = Global;

impl Global {
    /// The heap itself. A checked heap does not check the blocks that are taken through this.
    ///
    /// # Panics
    /// If the module was loaded without a heap.
    #[inline(always)]
    pub fn heap() -> Heap {
        require_heap();
        // SAFETY: just checked.
        unsafe { Global::heap_unchecked() }
    }

    /// # Safety
    /// The module has a heap.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn heap_unchecked() -> Heap {
        // SAFETY: then the host has set it.
        unsafe { arch::binding().heap.assume_init() }
    }
}

#[inline(always)]
fn require_heap() {
    assert!(
        arch::binding().has_heap != 0,
        "the module has no heap: load it with `Heap::load`"
    );
}

/// Never inlined, since each copy takes the driver about a second to compile. It calls nothing,
/// which keeps it off the stack.
///
/// # Safety
/// The module has a heap.
#[inline(never)]
pub(crate) unsafe fn malloc(size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's contract.
    unsafe { Global::heap_unchecked() }.malloc_aligned(size, align)
}

/// # Safety
/// As for [`Heap::free`].
#[inline(never)]
pub(crate) unsafe fn free(block: *mut u8) {
    // SAFETY: the caller's contract, and the module has a heap, since a block came from it.
    unsafe { Global::heap_unchecked().free(block) }
}

/// # Safety
/// As for [`Heap::fit`], and `block` is live.
#[inline(never)]
unsafe fn fit(block: *mut u8, size: usize) -> usize {
    // SAFETY: the caller's contract, and the module has a heap, since a block came from it.
    unsafe { Global::heap_unchecked().fit(block, size) }
}

// SAFETY: the heap gives disjoint blocks of the size and alignment asked for, or null. Nothing in
// an image unwinds.
unsafe impl GlobalAlloc for Global {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        require_heap();
        match checked::Checker::of_module() {
            Some(checker) => checker.alloc(layout),
            // SAFETY: the module has a heap. Where no type needs more than a granule, the
            // alignment is a constant for `malloc` to fold.
            None => unsafe { malloc(layout.size(), layout.align().max(GRANULE)) },
        }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe {
            match checked::Checker::of_module() {
                Some(checker) => checker.dealloc(block, layout),
                None => free(block),
            }
        }
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        let block = unsafe { self.alloc(layout) };
        if !block.is_null() {
            let (granules, bytes) = (layout.size() / GRANULE, layout.size() % GRANULE);
            // SAFETY: the block is aligned to a granule, and this is its size.
            unsafe {
                bulk::zero(block, granules);
                block.add(granules * GRANULE).write_bytes(0, bytes);
            }
        }
        block
    }

    /// The block stays if it fits or can grow, unless a move would free half of it. On a checked
    /// heap it always moves, which exposes stale pointers.
    // `Heap::realloc_aligned` would bring a second copy of `malloc` and `free`.
    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let room = match checked::Checker::of_module() {
            Some(_) => 0,
            // SAFETY: the caller's contract.
            None => unsafe { fit(block, size) },
        };
        let needed = size.next_multiple_of(layout.align().max(GRANULE));
        if size <= room && needed > room / 2 {
            return block;
        }
        // SAFETY: the caller's contract, and blocks are aligned to a granule.
        let moved = unsafe { bulk::relocate(self, block, layout, size) };
        // Shrinking does not fail on a full heap.
        if moved.is_null() && size <= room {
            block
        } else {
            moved
        }
    }
}

/// Implements `Allocator` by two calls that need not serve empty blocks: `core`'s trait, and the
/// copy of it that `hashbrown` asks for.
macro_rules! allocator {
    (in $api:ident, $type:ty: |$this:ident, $block:ident, $layout:ident| $alloc:expr, $free:expr) => {
        // SAFETY: every copy of the value stands for the same heap, whose blocks stay valid until
        // they are freed.
        unsafe impl $api::alloc::Allocator for $type {
            #[inline]
            fn allocate(&self, $layout: Layout) -> Result<NonNull<[u8]>, $api::alloc::AllocError> {
                let $this = self;
                let block = match $layout.size() {
                    0 => $layout.dangling_ptr(),
                    _ => NonNull::new($alloc).ok_or($api::alloc::AllocError)?,
                };
                Ok(NonNull::slice_from_raw_parts(block, $layout.size()))
            }

            #[inline]
            unsafe fn deallocate(&self, block: NonNull<u8>, $layout: Layout) {
                let ($this, $block) = (self, block.as_ptr());
                if $layout.size() != 0 {
                    // SAFETY: the caller's contract.
                    unsafe { $free }
                }
            }
        }
    };
    ($type:ty: $($calls:tt)*) => {
        allocator!(in core, $type: $($calls)*);
        allocator!(in allocator_api2, $type: $($calls)*);
    };
}

allocator!(Global: |global, block, layout|
    // SAFETY: the size is not 0.
    unsafe { global.alloc(layout) },
    global.dealloc(block, layout)
);
allocator!(Heap: |heap, block, layout|
    heap.malloc_aligned(layout.size(), layout.align()),
    heap.free(block)
);
