//! Untimed kernels over a table of blocks: they check what an allocator gave, or rearrange it.
//!
//! A table holds an address or null for each index, and the block's size is `sizes.of(index)`.
//! Any grid covers a whole table.

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Heap, kernel, thread};

use crate::random::{Sizes, below, mix};

/// Every block starts at a multiple of this many bytes, so no two share such a granule.
pub const GRANULE: u64 = 16;

pub(crate) fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(GRANULE)
}

/// Adds each word of `counts` to the same word of `total`, atomically.
///
/// # Safety
/// `total` is valid, and `T` consists of `u64`s.
#[inline(always)]
pub(crate) unsafe fn accumulate<T: Pod>(total: *mut T, counts: &T) {
    let words = core::ptr::from_ref(counts).cast::<u64>();
    for index in 0..size_of::<T>() / size_of::<u64>() {
        // SAFETY: the word lies inside both.
        unsafe {
            let count = *words.add(index);
            if count != 0 {
                Word::at(total.cast::<u64>().add(index)).add(count, Order::Relaxed);
            }
        }
    }
}

/// What kernels have counted.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    /// Blocks stamped or freed.
    pub blocks: u64,
    /// The bytes that were asked for those blocks.
    pub bytes: u64,
    /// Requests that gave null.
    pub nulls: u64,
    /// Blocks that start inside a granule.
    pub misaligned: u64,
    /// Blocks that lost their stamp or share a granule with another.
    pub overlaps: u64,
}

impl Tally {
    /// # Safety
    /// `total` is valid.
    #[inline(always)]
    pub(crate) unsafe fn add_to(self, total: *mut Self) {
        // SAFETY: the caller's contract, and every field is a `u64`.
        unsafe { accumulate(total, &self) }
    }
}

impl core::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
        self.nulls += other.nulls;
        self.misaligned += other.misaligned;
        self.overlaps += other.overlaps;
    }
}

/// Calls `visit` with the index and address of this thread's share of a table, and adds up what it
/// counts.
///
/// # Safety
/// `table` holds `len` words and `total` is valid.
#[inline(always)]
pub(crate) unsafe fn survey(
    table: *const u64,
    len: u32,
    total: *mut Tally,
    mut visit: impl FnMut(u32, u64, &mut Tally),
) {
    let mut tally = Tally::default();
    for index in thread::share(len as usize) {
        // SAFETY: the index is below `len`.
        visit(index as u32, unsafe { *table.add(index) }, &mut tally);
    }
    // SAFETY: the caller's contract.
    unsafe { tally.add_to(total) };
}

/// Calls `visit` with the address and stamp of every `stride`th word of a block, and its last.
#[inline(always)]
fn for_each_stamp(
    (index, address): (u32, u64),
    sizes: Sizes,
    stride: u32,
    mut visit: impl FnMut(*mut u32, u32),
) {
    let last = (sizes.of(index) - 1) / 4;
    let mut word = 0u32;
    loop {
        let place = (address as *mut u32).wrapping_add(word as usize);
        visit(place, sizes.draw(index).wrapping_add(word));
        if word == last {
            return;
        }
        word = word.saturating_add(stride).min(last);
    }
}

/// Stamps every `stride`th word of each block and its last. Counts blocks, bytes, nulls and
/// misaligned blocks.
#[kernel]
pub unsafe fn audit_stamp(table: *const u64, len: u32, sizes: Sizes, stride: u32, out: *mut Tally) {
    let visit = |index, address, tally: &mut Tally| match address {
        0 => tally.nulls += 1,
        _ if !is_aligned(address) => tally.misaligned += 1,
        _ => {
            tally.blocks += 1;
            tally.bytes += u64::from(sizes.of(index));
            // SAFETY: the word starts inside a live block, which ends on a granule.
            for_each_stamp((index, address), sizes, stride, |word, stamp| unsafe {
                word.write(stamp)
            });
        }
    };
    // SAFETY: the launch passes a table of `len` words and a tally.
    unsafe { survey(table, len, out, visit) }
}

/// Counts the blocks that no longer hold what [`audit_stamp`] wrote.
#[kernel]
pub unsafe fn audit_verify(
    table: *const u64,
    len: u32,
    sizes: Sizes,
    stride: u32,
    out: *mut Tally,
) {
    let visit = |index, address, tally: &mut Tally| {
        if address != 0 && is_aligned(address) {
            let mut intact = true;
            // SAFETY: the word starts inside a live block, which ends on a granule.
            for_each_stamp((index, address), sizes, stride, |word, stamp| unsafe {
                intact &= word.read() == stamp
            });
            tally.overlaps += u64::from(!intact);
        }
    };
    // SAFETY: the launch passes a table of `len` words and a tally.
    unsafe { survey(table, len, out, visit) }
}

/// Sets a bit of `map` for each granule of each block, and counts the blocks that find one set.
///
/// Unlike sparse stamps, this cannot miss a small block that lies inside a large one. The map is a
/// ring of `words`, a power of two, with more granules than the heap. The blocks need not be live.
#[kernel]
pub unsafe fn audit_claim(
    table: *const u64,
    len: u32,
    sizes: Sizes,
    map: *mut u64,
    words: u64,
    out: *mut Tally,
) {
    let visit = |index, address: u64, tally: &mut Tally| {
        if address == 0 {
            return;
        }
        let end = (address + u64::from(sizes.of(index))).div_ceil(GRANULE);
        let mut granule = address / GRANULE;
        let mut taken = 0;
        while granule < end {
            let count = (64 - granule % 64).min(end - granule);
            let bits = u64::MAX >> (64 - count) << (granule % 64);
            // SAFETY: the launch passes a map of `words` words.
            let word = unsafe { Word::at(map.add(((granule / 64) & (words - 1)) as usize)) };
            taken |= word.fetch_or(bits, Order::Relaxed) & bits;
            granule += count;
        }
        tally.overlaps += u64::from(taken != 0);
    };
    // SAFETY: the launch passes a table of `len` words and a tally.
    unsafe { survey(table, len, out, visit) }
}

/// Frees a random `per_mille` of the blocks, as `seed` decides, and nulls their entries. Counts
/// their number and bytes.
#[kernel]
pub unsafe fn audit_thin(
    heap: Heap,
    table: *mut u64,
    len: u32,
    sizes: Sizes,
    per_mille: u32,
    seed: u32,
    out: *mut Tally,
) {
    let visit = |index, address: u64, tally: &mut Tally| {
        let random = mix(sizes.draw(index) ^ mix(seed));
        if address != 0 && below(random, 1000) < per_mille {
            tally.blocks += 1;
            tally.bytes += u64::from(sizes.of(index));
            // SAFETY: the block is live, and its entry is this thread's alone.
            unsafe {
                heap.free(address as *mut u8);
                *table.add(index as usize) = 0;
            }
        }
    };
    // SAFETY: the launch passes a table of `len` words and a tally.
    unsafe { survey(table, len, out, visit) }
}

/// Sets `to[i]` to `from[order[i]]` for each `i` below `len`.
#[kernel]
pub unsafe fn audit_permute(to: *mut u64, from: *const u64, order: *const u32, len: u32) {
    for index in thread::share(len as usize) {
        // SAFETY: the launch passes three arrays of `len`, and `order` is a permutation.
        unsafe { *to.add(index) = *from.add(*order.add(index) as usize) };
    }
}
