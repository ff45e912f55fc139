//! Kernels with planted faults. They are unsound on purpose, so they use volatile accesses, which
//! the compiler keeps.

use alloc::alloc::{Layout, alloc, dealloc};
use core::hint::black_box;

use slabheap_device::atomic::{Order, Word};
use slabheap_device::cuda_std::warp;
use slabheap_device::{Global, Heap, Warp, kernel, thread};

/// Where the threads meet that [`abandon`] leaves alive.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Meeting {
    /// At a barrier.
    Barrier,
    /// At a barrier in a loop, after turns in which nothing failed.
    LaterTurn,
    /// At a barrier after a `match`, in which other threads have returned.
    AfterMatch,
    /// For the result of their block's first thread.
    BlockLeader,
    /// For the result of their warp's first lane.
    WarpLeader,
    /// In a shuffle.
    Shuffle,
    /// In a loop that waits for the first thread.
    Wait,
}

/// The first thread of each block panics before the `meeting`. Threads that get past it count
/// themselves in `survivors`.
#[kernel]
pub unsafe fn abandon(meeting: Meeting, survivors: *mut u64) {
    let doomed = || {
        assert!(thread::index_in_block() != 0, "left {}", "early");
        0
    };
    // SAFETY: the launch passes a word, and all threads that are alive make the same calls.
    unsafe {
        let survivors = Word::at(survivors);
        match meeting {
            Meeting::Barrier => _ = (doomed(), thread::sync_threads()),
            Meeting::LaterTurn => {
                for turn in 0..black_box(5) {
                    if turn == 3 {
                        doomed();
                    }
                    thread::sync_threads();
                    survivors.add((turn >= 3).into(), Order::Relaxed);
                }
            }
            Meeting::AfterMatch => {
                match black_box(thread::index_in_block()) {
                    0 => panic!("left early"),
                    1 | 5 => return,
                    2 => _ = black_box(2),
                    _ => {}
                }
                thread::sync_threads();
            }
            Meeting::BlockLeader => _ = thread::once_per_block(doomed),
            Meeting::WarpLeader => _ = Warp::all().once(doomed),
            Meeting::Shuffle => _ = warp::warp_shuffle_idx(u32::MAX, doomed(), 0, 32),
            Meeting::Wait => {
                doomed();
                // Lanes in lockstep cannot wait for one of their own warp.
                if thread::index_in_block() < Warp::width() {
                    return;
                }
                while survivors.load(Order::Relaxed) == 0 {
                    thread::pause();
                }
            }
        }
        survivors.add(1, Order::Relaxed);
    }
}

/// Each thread takes `blocks` blocks, in sizes that differ within a warp, and panics if it cannot.
#[kernel]
pub fn hoard(blocks: u32) {
    let (heap, size) = (Global::heap(), 500 + 700 * (thread::index() as usize % 7));
    for _ in 0..blocks {
        assert!(!heap.malloc(size).is_null(), "no more");
    }
}

/// The line on which [`panic_in`] panics.
pub const PANIC_LINE: u32 = line!() + 5;

/// Thread `culprit` panics, with a message that is padded to `width`.
#[kernel]
pub fn panic_in(culprit: u64, width: usize) {
    assert!(thread::index() != culprit, "{culprit:.<width$}");
}

/// The size of the block that [`take`] allocates.
pub const SIZE: usize = 21;
const LAYOUT: Layout = Layout::new::<[u8; SIZE]>();

/// Thread `owner` allocates a block and stores its address.
#[kernel]
pub unsafe fn take(owner: u64, address: *mut u64) {
    if thread::index() == owner {
        // SAFETY: the launch passes a word.
        unsafe { *address = alloc(LAYOUT) as u64 };
    }
}

/// Writes a byte at `address`.
#[kernel]
pub unsafe fn scribble(address: u64) {
    // SAFETY: none, but the tests keep to the checked heap's own bytes, or expect a fault.
    unsafe { (address as *mut u8).write_volatile(1) };
}

/// Each thread frees `address` as a block of `size` bytes. Then it allocates and frees `others`.
#[kernel]
pub unsafe fn release(address: u64, size: usize, others: u32) {
    // SAFETY: none, but a checked heap catches each misuse.
    unsafe {
        dealloc(
            address as *mut u8,
            Layout::from_size_align_unchecked(size, 1),
        );
        (0..others).for_each(|_| dealloc(black_box(alloc(LAYOUT)), LAYOUT));
    }
}

/// Thread `culprit` frees `address` on `heap`. Then every thread counts itself in `survivors`.
#[kernel]
pub unsafe fn free_on(heap: Heap, culprit: u64, address: u64, survivors: *mut u64) {
    // SAFETY: the tests pass no live block, and a word.
    unsafe {
        if thread::index() == culprit {
            heap.free(address as *mut u8);
        }
        thread::sync_threads();
        thread::end_if_failed();
        Word::at(survivors).add(1, Order::Relaxed);
    }
}

/// Leaks a block.
#[kernel]
pub fn leak() {
    // SAFETY: the size is not 0.
    black_box(unsafe { alloc(LAYOUT) });
}
