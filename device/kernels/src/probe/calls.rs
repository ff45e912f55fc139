//! Single calls of the heap's and the arena's functions, chosen by the host.

use bytemuck::{Pod, Zeroable};
use slabheap_device::{Arena, Heap, kernel, thread};

use super::{free, malloc};

/// One thread's call, and its results.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// One of the constants below.
    pub function: u64,
    /// The size to ask for.
    pub size: u64,
    /// The alignment to ask for.
    pub align: u64,
    /// The block to pass, and afterwards the block returned.
    pub block: u64,
    /// A byte to write to both ends of the returned block, or 0.
    pub stamp: u64,
    /// Afterwards, the returned block's usable size.
    pub usable: u64,
}

#[allow(
    missing_docs,
    reason = "each names a function of the heap or the arena"
)]
impl Call {
    pub const MALLOC: u64 = 0;
    pub const MALLOC_ZEROED: u64 = 1;
    pub const REALLOC: u64 = 2;
    pub const FREE: u64 = 3;
    pub const ALLOC: u64 = 4;
    /// This and the following are collective, so all threads of a launch make the same call.
    pub const MALLOC_BLOCK: u64 = 5;
    pub const MALLOC_WARP: u64 = 6;
    pub const ALLOC_BLOCK: u64 = 7;
    pub const ALLOC_WARP: u64 = 8;
    /// `MALLOC` on the second heap.
    pub const MALLOC_OTHER: u64 = 9;

    /// The bytes that a stamp covers at each end of a block.
    pub const STAMP_BYTES: u64 = 48;
}

/// Each of the first `len` threads makes its call.
#[kernel]
pub unsafe fn make_calls(heap: Heap, other: Heap, arena: Arena, calls: *mut Call, len: u64) {
    if thread::index() >= len {
        return;
    }
    // SAFETY: the launch passes `len` calls, whose blocks are theirs to free.
    unsafe {
        let call = &mut *calls.add(thread::index() as usize);
        let (size, align) = (call.size as usize, call.align as usize);
        let heap = if call.function == Call::MALLOC_OTHER {
            other
        } else {
            heap
        };
        call.block = match call.function {
            Call::MALLOC | Call::MALLOC_OTHER => malloc(&heap, call.size, call.align),
            Call::MALLOC_ZEROED => heap.malloc_zeroed(size) as u64,
            Call::REALLOC => heap.realloc(call.block as *mut u8, size) as u64,
            Call::ALLOC => arena.alloc(size, align) as u64,
            Call::MALLOC_BLOCK => heap.malloc_block(size) as u64,
            Call::MALLOC_WARP => heap.malloc_warp(size) as u64,
            Call::ALLOC_BLOCK => arena.alloc_block(size, align) as u64,
            Call::ALLOC_WARP => arena.alloc_warp(size, align) as u64,
            _ => {
                free(&heap, call.block);
                0
            }
        };
        let block = call.block as *mut u8;
        call.usable = heap.usable_size(block) as u64;
        if call.stamp != 0 && !block.is_null() {
            let end = size.min(Call::STAMP_BYTES as usize);
            block.write_bytes(call.stamp as u8, end);
            block.add(size - end).write_bytes(call.stamp as u8, end);
        }
    }
}
