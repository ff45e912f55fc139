//! What a block offers its threads. On the host, each thread is alone in a block, and one thread
//! at a time runs a group.

/// Threads in a block.
pub const BLOCK_SIZE: u32 = 64;

/// The thread's index in its block.
pub fn index_in_block() -> usize {
    if cfg!(slabheap_image) {
        slabheap_device::thread::index_in_block() as usize
    } else {
        0
    }
}

/// The thread's index in the grid.
pub fn index() -> usize {
    if cfg!(slabheap_image) {
        slabheap_device::thread::index() as usize
    } else {
        0
    }
}

#[inline(always)]
pub fn sync_threads() {
    if cfg!(slabheap_image) {
        slabheap_device::thread::sync_threads();
    }
}

/// Calls `work` with `BLOCK_SIZE` uninitialised words that the block shares.
#[inline(always)]
pub fn with_shared<R>(work: impl FnOnce(*mut u128) -> R) -> R {
    if cfg!(slabheap_image) {
        work(slabheap_device::shared_array![u128; BLOCK_SIZE as usize])
    } else {
        work([0; BLOCK_SIZE as usize].as_mut_ptr())
    }
}
