//! rocSHMEM's `all_threads_once`: a block allocates a word for each of its threads, together, and
//! each thread writes its own.
//!
//! The thread whose flat index in the grid is `skipped` leaves its write out, to show that the
//! host notices.

use slabheap_device::{Arena, Heap, atomic, kernel, thread};

/// What each thread writes.
pub const MARK: u32 = 0xAA;

fn bytes_per_block() -> usize {
    thread::block_size() as usize * size_of::<u32>()
}

/// # Safety
/// `words` is null or has [`bytes_per_block`] bytes.
unsafe fn write_own_word(words: *mut u32, skipped: u64) {
    if !words.is_null() && thread::index() != skipped {
        // SAFETY: there is a word for each thread of the block.
        unsafe { words.add(thread::index_in_block() as usize).write(MARK) };
    }
    atomic::fence();
}

/// On an arena, whose blocks the host finds from its base.
#[kernel]
pub fn once_on_arena(arena: Arena, skipped: u64) {
    let words = arena.alloc_block(bytes_per_block(), align_of::<u32>());
    // SAFETY: just allocated.
    unsafe { write_own_word(words.cast(), skipped) };
}

/// On a heap. Each block leaves the address of its memory in `table`.
// A block of 1024 threads has 64 registers for each.
#[kernel(max_registers = 64)]
pub unsafe fn once_on_heap(heap: Heap, table: *mut u64, skipped: u64) {
    let words = heap.malloc_block(bytes_per_block());
    // SAFETY: just allocated, and the launch passes a table with a word for each block.
    unsafe {
        write_own_word(words.cast(), skipped);
        if thread::index_in_block() == 0 {
            *table.add(thread::block_index() as usize) = words as u64;
        }
    }
}
