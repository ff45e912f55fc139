//! Copying or zeroing a block. LLVM's `memcpy` and `memset` go byte by byte on a GPU.

use core::alloc::{GlobalAlloc, Layout};
use core::array;
use core::mem::MaybeUninit;
use core::ops::Range;

use crate::layout::GRANULE;
use crate::{Warp, arch};

/// What moves in one instruction. Stores are volatile, or LLVM would make `memcpy` of them again.
type Granule = MaybeUninit<u128>;

/// Granules in a cache line.
const LINE: usize = 8;
/// A copy of this many lines is worth sharing among the lanes.
const LONG: usize = 4;
/// A lane asks the cache for its lines this many turns ahead.
const READ_AHEAD: usize = 4;

/// Zeroes `granules` granules.
///
/// # Safety
/// They are aligned and writable.
#[inline(always)]
pub unsafe fn zero(block: *mut u8, granules: usize) {
    for granule in 0..granules {
        // SAFETY: the caller's contract.
        unsafe { block.cast::<u128>().add(granule).write_volatile(0) };
    }
}

/// Copies `granules` granules. One lane waits for every load, so the lanes that happen to copy
/// together all help with each long copy.
///
/// # Safety
/// Both ranges are aligned, valid, in global memory and apart.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, granules: usize) {
    let (from, to, lines) = (
        from.cast::<Granule>(),
        to.cast::<Granule>(),
        granules / LINE,
    );
    // SAFETY: the lanes make the same calls.
    let warp = unsafe { Warp::active() };
    let mut long = warp.ballot(lines >= LONG);
    if !long.is_empty() {
        warp.sync();
        while !long.is_empty() {
            let owners = |value| warp.shuffle64(value, long.leader()) as usize;
            // SAFETY: the owner's contract. The barriers put this between its own accesses.
            unsafe {
                copy_lines(
                    owners(from as u64) as *const Granule,
                    owners(to as u64) as *mut Granule,
                    warp.lanes().rank() as usize..owners(lines as u64),
                    warp.lanes().count() as usize,
                );
            }
            long = long.without_leader();
        }
        warp.sync();
    }
    // SAFETY: the caller's contract.
    unsafe {
        if lines < LONG {
            copy_lines(from, to, 0..lines, 1);
        }
        (lines * LINE..granules).for_each(|at| to.add(at).write_volatile(*from.add(at)));
    }
}

/// Copies every `step`th of `lines`.
///
/// # Safety
/// As for [`copy`].
#[inline(always)]
unsafe fn copy_lines(from: *const Granule, to: *mut Granule, mut lines: Range<usize>, step: usize) {
    while lines.start < lines.end {
        // SAFETY: the caller's contract.
        unsafe {
            let (from, to) = (from.add(lines.start * LINE), to.add(lines.start * LINE));
            if lines.start + READ_AHEAD * step < lines.end {
                arch::prefetch(from.add(READ_AHEAD * step * LINE).cast());
            }
            // A load fetches two granules, so the even ones bring the whole line in one round
            // trip, and in half the registers.
            for odd in 0..2 {
                let half: [Granule; LINE / 2] = array::from_fn(|pair| *from.add(2 * pair + odd));
                (0..LINE / 2).for_each(|pair| to.add(2 * pair + odd).write_volatile(half[pair]));
            }
        }
        lines.start += step;
    }
}

/// [`GlobalAlloc::realloc`] by way of a new block.
///
/// # Safety
/// As for that, and the allocator's blocks are aligned to a granule.
#[inline(always)]
pub unsafe fn relocate(
    allocator: &impl GlobalAlloc,
    block: *mut u8,
    layout: Layout,
    size: usize,
) -> *mut u8 {
    // SAFETY: the caller's contract. Both blocks hold `kept` bytes.
    unsafe {
        let moved = allocator.alloc(Layout::from_size_align_unchecked(size, layout.align()));
        if !moved.is_null() {
            let kept = layout.size().min(size);
            let whole = kept - kept % GRANULE;
            copy(block, moved, whole / GRANULE);
            (moved.add(whole)).copy_from_nonoverlapping(block.add(whole), kept - whole);
            allocator.dealloc(block, layout);
        }
        moved
    }
}
