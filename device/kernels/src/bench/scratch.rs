//! Short-lived blocks in a kernel with work of its own, which is fast only while L1 holds its table.

use slabheap_device::{Heap, kernel};

use super::allocator::{Allocator, Collection, Floor, Slabheap, Vendor};
use super::{count, entry};
use crate::audit::{Tally, is_aligned};
use crate::random::{Sizes, mix};

/// The blocks that each thread allocates.
pub const BLOCKS: u32 = 16;

/// The links that a thread follows after each block.
pub const HOPS: u32 = 32;

/// The entries in the table of links: 16 KiB.
pub const LINKS: u32 = 4096;

/// The entry at which `thread` starts.
#[inline(always)]
pub fn start(thread: u32) -> u32 {
    mix(thread) % LINKS
}

/// # Safety
/// `links` holds [`LINKS`] indices into itself, `ends` holds `len` words, and `tally` is valid. For
/// the floor, `spare` has `stride` bytes for each thread, which hold any of `sizes`.
#[inline(always)]
unsafe fn scratch<A: Allocator>(
    heap: Heap,
    links: *const u32,
    (ends, len): (*mut u32, u32),
    sizes: Sizes,
    (spare, stride): (*mut u8, usize),
    tally: *mut Tally,
) {
    let Some(thread) = entry(len, 0) else {
        return;
    };
    let mut place = start(thread);
    // One register holds both the thread and the step.
    let mut id = thread.wrapping_mul(BLOCKS);
    loop {
        let size = sizes.of(id);
        let own = spare.wrapping_add(thread as usize * stride);
        let first = A::usable(heap, size, own).cast::<u32>();
        // SAFETY: the caller's contract. Both words start inside the block, which ends on a granule.
        unsafe {
            if first.is_null() {
                count(&raw mut (*tally).nulls);
            } else if !is_aligned(first as u64) {
                count(&raw mut (*tally).misaligned);
            } else {
                let words = (size - 1) / 4;
                let last = first.add(words as usize);
                first.write_volatile(id);
                last.write_volatile(id ^ words);
                if (first.read_volatile(), last.read_volatile()) != (id, id ^ words) {
                    count(&raw mut (*tally).overlaps);
                }
                A::free(heap, first.cast());
            }
            for _ in 0..HOPS {
                place = *links.add(place as usize);
            }
        }
        id = id.wrapping_add(1);
        if id.is_multiple_of(BLOCKS) {
            break;
        }
    }
    // SAFETY: the index is below `len`, and this thread's alone.
    unsafe { *ends.add(thread as usize) = place };
}

macro_rules! scratch_kernel {
    ($allocator:ty: $name:ident $(; $($option:tt)*)?) => {
        /// [`BLOCKS`] times, each thread allocates a block, writes and reads its ends, frees it, and
        /// follows [`HOPS`] links. Stores where it arrives, and counts the faults.
        #[kernel($($($option)*)?)]
        pub unsafe fn $name(
            heap: Heap,
            links: *const u32,
            ends: *mut u32,
            len: u32,
            sizes: Sizes,
            spare: *mut u8,
            stride: u64,
            tally: *mut Tally,
        ) {
            let spare = (spare, stride as usize);
            // SAFETY: the launch passes the links, `len` ends, a tally, and the floor's memory.
            unsafe { scratch::<$allocator>(heap, links, (ends, len), sizes, spare, tally) }
        }
    };
}

scratch_kernel!(Slabheap: bench_scratch; max_registers = 40);
scratch_kernel!(Collection: vec_scratch; max_registers = 40);
scratch_kernel!(Vendor: vendor_scratch);
scratch_kernel!(Floor: floor_scratch);
