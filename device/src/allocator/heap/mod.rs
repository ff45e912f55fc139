//! The slab heap. `docs/design.md` explains the protocols and why each is right.
//!
//! Each part owns some words of the [`Memory`] and their protocol, and calls only those below it:
//!
//! | Layer | Parts |
//! |---|---|
//! | Calls | [`Heap`], [`free`], [`resize`], [`slow_path`] |
//! | Steps of the slow path | [`refill`], [`sweep`], [`growth`], [`holes`] |
//! | Who has which pages | [`cursor`], [`placement`], [`slab`] |
//! | Words | [`pool`], [`gate`], [`index`], [`counts`] |
//! | Tuning | [`policy`] |
//!
//! Everything is inlined, so that a handle passed as a kernel parameter stays in constant memory
//! and costs no registers. For the same end, values pass through [`opaque`](crate::arch::opaque)
//! where LLVM would otherwise keep what it derives from them across a loop, and spill.

mod counts;
mod cursor;
mod free;
mod gate;
mod growth;
mod holes;
mod index;
mod memory;
mod order;
mod placement;
mod policy;
mod pool;
mod progress;
mod refill;
mod resize;
mod slab;
mod slow_path;
mod sweep;

use core::hint::cold_path;
use core::ptr::null_mut;

use self::counts::Counts;
use self::cursor::Cursors;
use self::free::Slot;
use self::memory::Memory;
use self::progress::{Need, Progress, Step};
use self::slow_path::SlowPath;
use crate::layout::{Class, GRANULE, Link, MAX_ALIGN, Placement, Role};
use crate::sanitizer::{self, Note, Unwatched};
use crate::{Warp, bulk, thread};

/// A kernel's handle to a slab heap.
///
/// Any thread may allocate, under any divergence, and any thread of any later kernel may free
/// the block. Blocks are 16-byte aligned and not initialised. A request gets null if its size is
/// 0 or the heap has no room for it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Heap(Memory);

impl Heap {
    /// The heap in the memory at `base`.
    ///
    /// # Safety
    /// `placement` was made for this address. While kernels use the handle, the memory is global,
    /// holds an initialised heap, and is touched only through its handles and live blocks.
    pub const unsafe fn from_raw_parts(base: *mut u8, placement: Placement) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { Memory::new(base, placement) })
    }

    /// The same heap, which asks for more pages through `link`.
    ///
    /// # Safety
    /// While kernels use the handle, they can reach the link, and a host grants only what it has mapped.
    #[doc(hidden)]
    pub const unsafe fn growing(self, link: *mut Link) -> Self {
        let mut memory = self.0;
        memory.link = link;
        Self(memory)
    }

    /// Null unless the heap can grow.
    #[doc(hidden)]
    pub const fn link(&self) -> *mut Link {
        self.0.link
    }

    /// A block of at least `size` bytes, or null.
    #[inline(always)]
    pub fn malloc(&self, size: usize) -> *mut u8 {
        self.malloc_aligned(size, GRANULE)
    }

    /// As [`malloc`](Self::malloc), at a multiple of `align`. Null if that is not a power of two
    /// up to 64 KiB.
    #[inline(always)]
    pub fn malloc_aligned(&self, size: usize, align: usize) -> *mut u8 {
        let block = self.allocate(size, align);
        sanitizer::note(|| Note::Allocated {
            start: block.addr(),
            size: self.usable_size(block),
            guard: 0,
        });
        block
    }

    #[inline(always)]
    fn allocate(&self, size: usize, align: usize) -> *mut u8 {
        let _unwatched = Unwatched::begin();
        if !align.is_power_of_two() || align > MAX_ALIGN {
            return null_mut();
        }
        let last_byte = size.wrapping_sub(1) | (align - 1);
        let is_small = last_byte < self.0.layout.largest_class() as usize
            && (align <= GRANULE || align as u32 <= self.0.layout.page_size());
        // SAFETY: the lanes make the same calls, and part only where `split` says so.
        let (warp, draw, is_served) = unsafe {
            Warp::with_active(
                #[inline(always)]
                |warp| {
                    let draw =
                        Cursors(&self.0).draw(warp, (last_byte / GRANULE) as u32, is_small, None);
                    (
                        warp.general(),
                        draw,
                        warp.ballot(!draw.owns_slot).is_empty(),
                    )
                },
            )
        };
        if is_served {
            return draw.block;
        }

        let (role, progress) = if is_small {
            (
                Role::slab(Class::of(last_byte as u32 + 1), 0),
                draw.next_step(),
            )
        } else {
            cold_path();
            let may_fit = size.wrapping_sub(1) < self.0.layout.data_size() as usize;
            (
                Role::large(self.0.layout.pages_for(size as u64)),
                Progress::large().then(if may_fit { Step::Pages } else { Step::Finish }),
            )
        };
        let align_pages = if align <= GRANULE {
            0
        } else {
            align as u32 >> self.0.layout.page_shift()
        };
        let (memory, need) = (&self.0, Need { role, align_pages });
        let block = SlowPath { memory, need }.run(warp, (progress, draw.block));
        if block.is_null() && size != 0 {
            cold_path();
            Counts(memory).record_failure(size as u64);
        }
        block
    }

    /// As [`malloc`](Self::malloc), with the first `size` bytes zeroed.
    #[inline(always)]
    pub fn malloc_zeroed(&self, size: usize) -> *mut u8 {
        let block = self.malloc(size);
        if !block.is_null() {
            // SAFETY: a block is whole, aligned granules.
            unsafe { bulk::zero(block, size.div_ceil(GRANULE)) };
        }
        block
    }

    /// One block for the whole thread block, of the first thread's size. All threads call, and all
    /// get the same pointer or all get null. One thread frees it.
    #[inline(always)]
    pub fn malloc_block(&self, size: usize) -> *mut u8 {
        thread::once_per_block(|| self.malloc(size) as u64) as *mut u8
    }

    /// As [`malloc_block`](Self::malloc_block), for a warp.
    ///
    /// # Safety
    /// Every lane of the warp that has not ended makes this call.
    #[inline(always)]
    pub unsafe fn malloc_warp(&self, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe { Warp::all() }.once(|| self.malloc(size) as u64) as *mut u8
    }

    /// Makes `block` hold `size` bytes, in place if they fit or a large block can grow there, and
    /// otherwise in a new block that is aligned as well as the old one could have asked to be. On
    /// null, the old block is kept. A null `block` is allocated afresh.
    ///
    /// # Safety
    /// As for [`free`](Self::free).
    #[inline(always)]
    pub unsafe fn realloc(&self, block: *mut u8, size: usize) -> *mut u8 {
        // A slot's size is a multiple of the alignment that it was asked with; a large block's
        // need not be.
        let old_size = self.usable_size(block);
        let is_slot = old_size <= self.0.layout.largest_class() as usize
            && !old_size.is_multiple_of(self.0.layout.bytes_in(1) as usize);
        let evidence = block.addr() | if is_slot { old_size } else { 0 } | MAX_ALIGN;
        let align = if block.is_null() {
            GRANULE
        } else {
            1 << evidence.trailing_zeros()
        };
        // SAFETY: the caller's contract.
        unsafe { self.realloc_aligned(block, size, align) }
    }

    /// As [`realloc`](Self::realloc), for a caller that knows the alignment it needs, which can
    /// save memory.
    ///
    /// # Safety
    /// As for [`free`](Self::free).
    #[inline(always)]
    pub unsafe fn realloc_aligned(&self, block: *mut u8, size: usize, align: usize) -> *mut u8 {
        let is_aligned = block.addr() & align.wrapping_sub(1) == 0;
        // SAFETY: the caller's contract. No block is fitted to a size of 0.
        let old_size = unsafe { self.fit(block, if is_aligned { size } else { 0 }) };
        if old_size == 0 && !block.is_null() {
            let _unwatched = Unwatched::begin();
            Counts(&self.0).record_bad_free(block, 1);
            return null_mut();
        }
        if is_aligned && (1..=old_size).contains(&size) {
            return block;
        }
        let moved = self.malloc_aligned(size, align);
        if !moved.is_null() {
            // SAFETY: both blocks are whole, aligned granules, and the caller gives up the old one.
            unsafe {
                bulk::copy(block, moved, old_size.min(size).div_ceil(GRANULE));
                self.free(block);
            }
        }
        moved
    }

    /// Frees `block`, which any thread may have allocated. Null is ignored. Any other pointer that
    /// is not a live block leaves the heap as it was, and the host gets an error with its address.
    ///
    /// # Safety
    /// If `block` is a live block, the caller owns it and nothing uses it afterwards.
    #[inline(always)]
    pub unsafe fn free(&self, block: *mut u8) {
        if block.is_null() {
            return;
        }
        sanitizer::note(|| Note::Freeing {
            start: block.addr(),
        });
        let _unwatched = Unwatched::begin();
        let role = free::role_at(&self.0, block);
        // SAFETY: the lanes make the same calls throughout.
        unsafe {
            Warp::with_active(
                #[inline(always)]
                |warp| free::free(&self.0, warp, block, role),
            )
        }
    }

    /// How many bytes `block` can hold; 0 if it is not a live block.
    #[inline(always)]
    pub fn usable_size(&self, block: *const u8) -> usize {
        let _unwatched = Unwatched::begin();
        Slot::of_live(&self.0, block).map_or(0, |slot| self.0.layout.slot_size(slot.role) as usize)
    }

    /// How many bytes `block` can hold, once it has been brought as near to `size` as it can be
    /// without a move: a large block takes the pages after it, or gives back its last ones.
    ///
    /// # Safety
    /// If `block` is a live block, the caller owns it, and needs only its first `size` bytes.
    #[inline(always)]
    pub(crate) unsafe fn fit(&self, block: *mut u8, size: usize) -> usize {
        let size = self.resize(block, size);
        sanitizer::note(|| Note::Resized {
            start: block.addr(),
            size,
        });
        size
    }

    #[inline(always)]
    fn resize(&self, block: *mut u8, size: usize) -> usize {
        let _unwatched = Unwatched::begin();
        let (layout, Some(slot)) = (&self.0.layout, Slot::of_live(&self.0, block)) else {
            return 0;
        };
        if slot.role.is_large() && size.wrapping_sub(1) < layout.data_size() as usize {
            let pages = layout.pages_for(size as u64);
            if resize::resize(slot.slab, slot.role.pages(), pages) {
                return layout.bytes_in(pages) as usize;
            }
        }
        layout.slot_size(slot.role) as usize
    }
}
