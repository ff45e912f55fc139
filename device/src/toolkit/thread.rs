//! Where the calling thread is in its launch, and what it shares with its block.

pub use crate::arch::{Dim3, block_dim, block_idx, clock, grid_dim, multiprocessor, thread_idx};
use crate::{arch, runtime};

/// The thread's flat index in its block.
#[inline(always)]
pub fn index_in_block() -> u32 {
    thread_idx().flat_in(block_dim()) as u32
}

/// Threads in a block.
#[inline(always)]
pub fn block_size() -> u32 {
    block_dim().volume() as u32
}

/// The block's flat index in the grid.
#[inline(always)]
pub fn block_index() -> u64 {
    block_idx().flat_in(grid_dim())
}

/// The thread's flat index in the grid, for a launch of any shape.
#[inline(always)]
pub fn index() -> u64 {
    block_index() * u64::from(block_size()) + u64::from(index_in_block())
}

/// The thread's index along x alone, in 32 bits: cheaper than [`index`].
#[inline(always)]
pub fn index_1d() -> u32 {
    block_idx()
        .x
        .wrapping_mul(block_dim().x)
        .wrapping_add(thread_idx().x)
}

/// Threads in the grid.
#[inline(always)]
pub fn count() -> u64 {
    grid_dim().volume() * u64::from(block_size())
}

/// The thread's share of the indices `0..len`: its own, then one in each further grid's worth. So a
/// grid of any size and shape covers them all.
#[inline(always)]
pub fn share(len: usize) -> Share {
    Share {
        next: index() as usize,
        len,
    }
}

/// The indices that [`share`] gives.
#[derive(Clone, Debug)]
pub struct Share {
    next: usize,
    len: usize,
}

impl Iterator for Share {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = self.next;
        (index < self.len).then(|| {
            self.next = index.saturating_add(count() as usize);
            index
        })
    }
}

/// Waits for every thread of the block that has not ended, and orders their memory accesses. If
/// one of them has panicked, the others end here.
#[inline(always)]
pub fn sync_threads() {
    if !arch::sync_threads_intact() {
        runtime::end_if_failed();
    }
}

/// Lets other threads run. Call it in each turn of a loop that waits for another thread. If a
/// thread of the module has panicked, the caller ends here, since its wait might never.
#[inline(always)]
pub fn pause() {
    runtime::end_if_failed();
    arch::sleep();
}

/// Ends the caller if a thread of the module has panicked, and the host has not yet been told.
/// Queued kernels still run after a panic, so start with this where one relies on an earlier one.
#[inline(always)]
pub fn end_if_failed() {
    runtime::end_if_failed();
}

/// Runs `make` on the block's first thread and gives every thread its result. All threads of the
/// block must call, as for [`sync_threads`].
#[inline(always)]
pub fn once_per_block(make: impl FnOnce() -> u64) -> u64 {
    let first = index_in_block() == 0;
    let value = if first { make() } else { 0 };
    // If `make` panicked, there is nothing to receive.
    sync_threads();
    arch::block_broadcast(first, value)
}
