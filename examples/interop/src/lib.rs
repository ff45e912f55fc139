//! What the examples share.

/// The compiled kernel crate.
pub static KERNELS: slabheap::Image = include!(concat!(env!("OUT_DIR"), "/interop_kernels.rs"));

/// Blocks in each launch.
pub const BLOCKS: u32 = 256;
/// Threads in a block.
pub const BLOCK_SIZE: u32 = 256;
/// Threads in each launch.
pub const THREADS: u32 = BLOCKS * BLOCK_SIZE;
/// Bytes in the heap.
pub const HEAP_SIZE: usize = 64 << 20;
