//! The slab heap. `docs/design.md` explains the protocols and why each is right.
//!
//! Everything is inlined, so that a handle passed as a kernel parameter stays in constant memory
//! and costs no registers.

mod bottom;
mod cursor;
mod free;
mod holes;
mod index;
mod order;
mod pages;
mod policy;
mod pool;
mod refill;
mod request;
mod slab;
mod sweep;
mod top;

use core::hint::cold_path;
use core::ptr::null_mut;

use request::{Need, Progress, Step};

use crate::arch::{self, opaque_pointer};
use crate::atomic::Order::Relaxed;
use crate::atomic::Word;
use crate::layout::{Class, GRANULE, Layout, MAX_ALIGN, Offset, Placement, Role, control};
use crate::{Warp, bulk, thread};

/// A kernel's handle to a slab heap.
///
/// Any thread may allocate, under any divergence, and any thread of any later kernel may free
/// the block. Blocks are 16-byte aligned and not initialised. A request gets null if its size is
/// 0 or the heap has no room for it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Heap {
    metadata: *mut u64,
    data: *mut u8,
    layout: Layout,
}

impl Heap {
    /// The heap in the memory at `base`.
    ///
    /// # Safety
    /// `placement` was made for this address. While kernels use the handle, the memory is global,
    /// holds an initialised heap, and is touched only through its handles and live blocks.
    pub const unsafe fn from_raw_parts(base: *mut u8, placement: Placement) -> Self {
        Self {
            metadata: base.wrapping_add(placement.metadata as usize).cast(),
            data: base.wrapping_add(placement.data as usize),
            layout: placement.layout,
        }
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
        if !align.is_power_of_two() || align > MAX_ALIGN {
            return null_mut();
        }
        let last_byte = size.wrapping_sub(1) | (align - 1);
        let is_small = last_byte < self.layout.largest_class() as usize
            && (align <= GRANULE || align as u32 <= self.layout.page_size());
        // SAFETY: the lanes make the same calls, and part only where `split` says so.
        let (warp, draw, is_served) = unsafe {
            Warp::with_active(
                #[inline(always)]
                |warp| {
                    let draw = self.draw(warp, (last_byte / GRANULE) as u32, is_small, 0);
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
            let may_fit = size.wrapping_sub(1) < self.layout.data_size() as usize;
            (
                Role::large(self.layout.pages_for(size as u64)),
                Progress::large().then(if may_fit { Step::Pages } else { Step::Finish }),
            )
        };
        let align_pages = if align <= GRANULE {
            0
        } else {
            align as u32 >> self.layout.page_shift()
        };
        let block = self.slow_path(warp, Need { role, align_pages }, (progress, draw.block));
        if block.is_null() && size != 0 {
            cold_path();
            self.record_failure(size as u64);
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

    /// Makes `block` hold `size` bytes, in place if they fit and otherwise in a new block that is
    /// aligned as well as the old one could have asked to be. On null, the old block is kept.
    /// A null `block` is allocated afresh.
    ///
    /// # Safety
    /// As for [`free`](Self::free).
    #[inline(always)]
    pub unsafe fn realloc(&self, block: *mut u8, size: usize) -> *mut u8 {
        // A slot's size is a multiple of the alignment that it was asked with; a large block's
        // need not be.
        let old_size = self.usable_size(block);
        let is_slot = old_size <= self.layout.largest_class() as usize
            && !old_size.is_multiple_of(self.layout.bytes_in(1) as usize);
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
        let old_size = self.usable_size(block);
        if old_size == 0 && !block.is_null() {
            self.record_bad_free(block, 1);
            return null_mut();
        }
        if (1..=old_size).contains(&size) && block.addr() & align.wrapping_sub(1) == 0 {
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

    #[inline(always)]
    fn word(&self, offset: Offset) -> Word {
        // SAFETY: offsets come from the layout, and metadata is only ever accessed as words.
        unsafe { Word::at(opaque_pointer(self.metadata).wrapping_add(offset as usize)) }
    }

    /// A word that one lane updates on behalf of others. Seeing one address in all lanes, `ptxas`
    /// would add its own code to combine their updates.
    #[inline(always)]
    #[allow(clippy::unnecessary_cast, reason = "the mask's width varies")]
    fn lone_word(&self, offset: Offset) -> Word {
        self.word(offset + (arch::lanes_below() >> (arch::Mask::BITS - 1)) as u32)
    }

    /// The address `bytes` into `page`.
    #[inline(always)]
    fn address(&self, page: u32, bytes: u32) -> *mut u8 {
        self.data
            .wrapping_add(self.layout.bytes_in(page) as usize)
            .wrapping_add(bytes as usize)
    }

    /// Those of `warp` that are working on this heap.
    #[inline(always)]
    fn own(&self, warp: Warp) -> Warp {
        warp.split_by(self.metadata as u64)
    }

    #[inline(always)]
    fn record_failure(&self, size: u64) {
        // SAFETY: the lanes stay together up to the last warp operation.
        let warp = self.own(unsafe { Warp::active() });
        if warp.leads() {
            self.word(control::FAILED_REQUESTS)
                .add(warp.lanes().count().into(), Relaxed);
        }
        let largest = self.word(control::LARGEST_FAILED_REQUEST);
        if warp.split_by(size).leads() && size > largest.load(Relaxed) {
            largest.max(size, Relaxed);
        }
    }
}
