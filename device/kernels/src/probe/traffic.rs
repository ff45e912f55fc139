//! Many calls in one kernel.

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Heap, Warp, kernel, thread};

use super::{free, malloc};
use crate::audit::{GRANULE, Tally};
use crate::random::{Sizes, below, mix};

/// Each thread allocates until it gets null or has `most` blocks, and chains them to its word of
/// `chains`. Counts blocks and bytes.
#[kernel]
pub unsafe fn grow_chains(
    heap: Heap,
    chains: *mut u64,
    sizes: Sizes,
    most: u32,
    tally: *mut Tally,
) {
    let mut found = Tally::default();
    // SAFETY: the launch passes a word for each thread and a tally. Any block holds a word.
    unsafe {
        let chain = &mut *chains.add(thread::index() as usize);
        while found.blocks < most.into() {
            let size = sizes
                .of((found.blocks * thread::count() + thread::index()) as u32)
                .into();
            let block = malloc(&heap, size, GRANULE);
            if block == 0 {
                found.nulls += 1;
                break;
            }
            *(block as *mut u64) = core::mem::replace(chain, block);
            found.blocks += 1;
            found.bytes += size;
        }
        found.add_to(tally);
    }
}

/// Each thread frees the blocks of its chain, but for a random one in `spare` if that is not 0.
/// Counts the blocks freed.
#[kernel]
pub unsafe fn cut_chains(heap: Heap, chains: *mut u64, spare: u32, tally: *mut Tally) {
    let mut found = Tally::default();
    // SAFETY: the launch passes the chains that `grow_chains` made, and a tally.
    unsafe {
        let mut link = chains.add(thread::index() as usize);
        while *link != 0 {
            let block = *link;
            if spare != 0 && mix((block / GRANULE) as u32).is_multiple_of(spare) {
                link = block as *mut u64;
            } else {
                *link = *(block as *mut u64);
                free(&heap, block);
                found.blocks += 1;
            }
        }
        found.add_to(tally);
    }
}

/// What [`trade`] does.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Trade {
    /// The sizes, of at least 16 bytes. Each request takes one of the four at random.
    pub sizes: [Sizes; 4],
    /// Requests per thread.
    pub steps: u32,
    /// Words in the table. With none, a thread frees its own block at once.
    pub table: u32,
    /// If not 0, a request that gets null is made again.
    pub retry: u32,
    /// Threads whose indices agree above this many bits ask for the same sizes.
    pub alike_bits: u32,
}

/// Each thread again and again allocates a block, stamps it, swaps it into a random word of
/// `table`, and verifies and frees the block that was there.
#[kernel]
pub unsafe fn trade(heap: Heap, table: *mut u64, plan: Trade, tally: *mut Tally) {
    let mut found = Tally::default();
    let mut step = 0;
    // SAFETY: all lanes come here, and meet again in each turn. Without that, a lane in lockstep
    // could retry for ever while the lanes that hold the memory wait for it.
    let mut warp = unsafe { Warp::all() };
    loop {
        warp = warp.split(step == plan.steps);
        if step == plan.steps {
            break;
        }
        let key = |thread: u32| thread.wrapping_mul(plan.steps).wrapping_add(step);
        let shared = key(thread::index_1d() >> plan.alike_bits);
        let size = u64::from(plan.sizes[mix(!shared) as usize % 4].of(shared));
        let mut block = malloc(&heap, size, GRANULE);
        if block == 0 {
            found.nulls += 1;
            step += u32::from(plan.retry == 0);
            thread::pause();
            continue;
        }
        let last = |block: u64, size: u64| (block + size / 8 * 8 - 8) as *mut u64;
        // SAFETY: the launch passes a table of nulls and stamped blocks. Swapping moves a block
        // from one thread to another.
        unsafe {
            (block as *mut u64).write_volatile(size);
            last(block, size).write_volatile(block ^ size);
            if plan.table != 0 {
                let place = below(mix(key(thread::index_1d())), plan.table);
                block = Word::at(table.add(place as usize)).swap(block, Order::AcqRel);
            }
            if block != 0 {
                let size = (block as *mut u64).read_volatile();
                let fits = (GRANULE..=heap.usable_size(block as *mut u8) as u64).contains(&size);
                found.overlaps +=
                    u64::from(!fits || last(block, size).read_volatile() != block ^ size);
                // Leaves a value that would show if it landed after the next owner's stamp.
                (block as *mut u64).write_volatile(0);
                free(&heap, block);
            }
        }
        found.blocks += 1;
        step += 1;
    }
    // SAFETY: the launch passes a tally.
    unsafe { found.add_to(tally) };
}
