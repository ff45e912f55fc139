//! The timed kernels, written once and compiled for the slab heap and its baselines.

mod allocator;
pub mod list;
pub mod scratch;
pub mod starved;

use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Heap, kernel, thread};

use self::allocator::{Allocator, Collection, Floor, Slabheap, Vendor};
use crate::audit::{Tally, is_aligned};
use crate::random::Sizes;

/// The blocks that each thread of a churn kernel allocates.
pub const CHURN_BLOCKS: u32 = 64;

/// The steps for which a churn kernel keeps each block.
const CHURN_LIFETIME: u32 = 4;

/// Adds one to a field of a tally. Faults are rare, so each is counted at once and no register
/// holds a count.
///
/// # Safety
/// `fault` is valid.
#[inline(always)]
unsafe fn count(fault: *mut u64) {
    // SAFETY: the caller's contract.
    unsafe { Word::at(fault) }.add(1, Order::Relaxed);
}

/// This thread's entry in a table of `len`, when every `1 << shift`th thread takes part.
#[inline(always)]
fn entry(len: u32, shift: u32) -> Option<u32> {
    let thread = thread::index_1d();
    let index = thread.wrapping_shr(shift);
    (index < len && index.wrapping_shl(shift) == thread).then_some(index)
}

/// # Safety
/// `table` holds `len` words.
#[inline(always)]
unsafe fn alloc<A: Allocator>(heap: Heap, table: *mut u64, len: u32, sizes: Sizes, shift: u32) {
    if let Some(index) = entry(len, shift) {
        let block = A::malloc(heap, sizes.of(index));
        // SAFETY: the index is below `len`, and this thread's alone.
        unsafe { *table.add(index as usize) = block as u64 };
    }
}

/// # Safety
/// `table` holds `len` words, each null or a live block of `A`.
#[inline(always)]
unsafe fn free<A: Allocator>(heap: Heap, table: *const u64, len: u32, shift: u32) {
    if let Some(index) = entry(len, shift) {
        // SAFETY: the index is below `len`.
        let block = unsafe { *table.add(index as usize) } as *mut u8;
        if !block.is_null() {
            // SAFETY: the block is live, and no other thread has this entry.
            unsafe { A::free(heap, block) };
        }
    }
}

/// # Safety
/// `tally` is valid, and `A` gives memory.
#[inline(always)]
unsafe fn churn<A: Allocator, const CHECKED: bool>(
    heap: Heap,
    threads: u32,
    sizes: Sizes,
    tally: *mut Tally,
) {
    let Some(thread) = entry(threads, 0) else {
        return;
    };
    // SAFETY: the caller's contract.
    let count = |fault| unsafe { count(fault) };
    // SAFETY: as above.
    let [nulls, misaligned, overlaps] = unsafe {
        [
            &raw mut (*tally).nulls,
            &raw mut (*tally).misaligned,
            &raw mut (*tally).overlaps,
        ]
    };
    let mut held = [core::ptr::null_mut::<u32>(); CHURN_LIFETIME as usize];
    // One register holds both the thread and the step.
    const IDS: u32 = (CHURN_BLOCKS + CHURN_LIFETIME).next_power_of_two();
    let mut id = thread.wrapping_mul(IDS);
    while id % IDS < CHURN_BLOCKS + CHURN_LIFETIME {
        let mut block = core::ptr::null_mut::<u32>();
        if id % IDS < CHURN_BLOCKS {
            block = A::malloc(heap, sizes.of(id)).cast();
            if block.is_null() {
                count(nulls);
            } else if CHECKED && !is_aligned(block as u64) {
                count(misaligned);
            } else {
                // SAFETY: even the smallest block has room for a word.
                unsafe { block.write(id) };
            }
        }
        let [oldest, a, b, c] = held;
        held = [a, b, c, block];
        if !oldest.is_null() {
            // SAFETY: this thread allocated the block, and drops its pointer here.
            unsafe {
                if CHECKED && oldest.read_volatile() != id.wrapping_sub(CHURN_LIFETIME) {
                    count(overlaps);
                }
                A::free(heap, oldest.cast());
            }
        }
        id += 1;
    }
}

macro_rules! table_kernels {
    ($allocator:ty: $alloc:ident, $free:ident $(; $($option:tt)*)?) => {
        /// Every `1 << shift`th thread allocates one block and stores its address in `table`.
        #[kernel($($($option)*)?)]
        pub unsafe fn $alloc(heap: Heap, table: *mut u64, len: u32, sizes: Sizes, shift: u32) {
            // SAFETY: the launch passes a table of `len` words.
            unsafe { alloc::<$allocator>(heap, table, len, sizes, shift) }
        }

        /// Every `1 << shift`th thread frees one block of `table`.
        #[kernel($($($option)*)?)]
        pub unsafe fn $free(heap: Heap, table: *const u64, len: u32, shift: u32) {
            // SAFETY: the launch passes a table of `len` nulls and live blocks.
            unsafe { free::<$allocator>(heap, table, len, shift) }
        }
    };
}

macro_rules! churn_kernels {
    ($allocator:ty: $timed:ident, $checked:ident $(; $($option:tt)*)?) => {
        /// Each thread allocates [`CHURN_BLOCKS`] blocks, writes to each, and frees it four steps
        /// later. Counts the nulls.
        #[kernel($($($option)*)?)]
        pub unsafe fn $timed(heap: Heap, threads: u32, sizes: Sizes, tally: *mut Tally) {
            // SAFETY: the launch passes a tally.
            unsafe { churn::<$allocator, false>(heap, threads, sizes, tally) }
        }

        /// The same, and counts the blocks that are misaligned or lose what was written.
        #[kernel($($($option)*)?)]
        pub unsafe fn $checked(heap: Heap, threads: u32, sizes: Sizes, tally: *mut Tally) {
            // SAFETY: the launch passes a tally.
            unsafe { churn::<$allocator, true>(heap, threads, sizes, tally) }
        }
    };
}

table_kernels!(Slabheap: bench_alloc, bench_free; max_registers = 32);
table_kernels!(Collection: vec_alloc, vec_free; max_registers = 32);
table_kernels!(Vendor: vendor_alloc, vendor_free);
table_kernels!(Floor: floor_alloc, floor_free);
churn_kernels!(Slabheap: bench_churn, bench_churn_checked; max_registers = 40);
churn_kernels!(Collection: vec_churn, vec_churn_checked; max_registers = 40);
churn_kernels!(Vendor: vendor_churn, vendor_churn_checked);

/// Keeps the device busy for `cycles`.
#[kernel]
pub fn spin(cycles: u64) {
    let start = thread::clock();
    while thread::clock().wrapping_sub(start) < cycles {}
}
