//! A thread that keeps asking for a block that cannot be had.

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Heap, kernel, thread};

use crate::audit::GRANULE;
use crate::outlined::{free, malloc};

/// What became of the thread's requests.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Requests {
    /// Those that gave null.
    pub refused: u64,
    /// Those that gave a block.
    pub served: u64,
    /// 1 if the thread was told to stop, and 0 if its time ran out.
    pub was_stopped: u64,
}

/// One thread asks for `size` bytes until `stop` is set, or for `cycles` at most.
#[kernel]
pub unsafe fn keep_asking(heap: Heap, size: u64, stop: *mut u64, cycles: u64, out: *mut Requests) {
    let mut requests = Requests::default();
    let start = thread::clock();
    while requests.was_stopped == 0 && thread::clock().wrapping_sub(start) < cycles {
        match malloc(&heap, size, GRANULE) {
            0 => requests.refused += 1,
            block => {
                requests.served += 1;
                // SAFETY: just allocated.
                unsafe { free(&heap, block) };
            }
        }
        // SAFETY: the launch passes a word.
        requests.was_stopped = u64::from(unsafe { Word::at(stop) }.load(Order::Relaxed) != 0);
    }
    // SAFETY: the launch passes `out` to a single thread.
    unsafe { out.write(requests) };
}
