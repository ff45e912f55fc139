//! Thread ids, warp operations, barriers, and ways to get stuck.

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Dim3, Warp, kernel, thread};

/// What one thread saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Sighting {
    /// Its place in its block.
    pub thread: Dim3,
    /// Its block's place in the grid.
    pub block: Dim3,
    /// The lanes that were active with it.
    pub active: u64,
    /// The odd lanes of its warp.
    pub odd: u64,
    /// The lanes with the same remainder by three.
    pub peers: u64,
    /// The flat index of its warp's first thread, by a shuffle.
    pub leader: u64,
    /// How many threads of its block had arrived, read after a barrier.
    pub arrived: u64,
    /// How many threads of the grid had started before it.
    pub order: u64,
}

/// Each thread reports what it sees. `counters` has a zero for each block, and one more.
#[kernel]
pub unsafe fn look_around(sightings: *mut Sighting, counters: *mut u64) {
    // SAFETY: the launch passes the memory. All threads make the same calls.
    unsafe {
        let order = Word::at(counters).fetch_add(1, Order::Relaxed);
        let active = Warp::active().lanes().bits();
        let warp = Warp::all();
        let arrivals = Word::at(counters.add(1 + thread::block_index() as usize));
        arrivals.add(1, Order::Relaxed);
        thread::sync_threads();
        *sightings.add(thread::index() as usize) = Sighting {
            thread: thread::thread_idx(),
            block: thread::block_idx(),
            active,
            odd: warp.ballot(Warp::lane() % 2 == 1).bits(),
            peers: warp.peers(Warp::lane() % 3).bits(),
            leader: warp.shuffle64(thread::index(), 0),
            arrived: arrivals.load(Order::Relaxed),
            order,
        };
    }
}

/// Thread 0 waits for thread `setter` to set `flag`.
#[kernel]
pub unsafe fn wait_for(flag: *mut u64, setter: u64) {
    // SAFETY: the launch passes a word.
    let flag = unsafe { Word::at(flag) };
    if thread::index() == 0 {
        while flag.load(Order::Acquire) == 0 {
            thread::pause();
        }
    } else if thread::index() == setter {
        flag.store(1, Order::Release);
    }
}

/// Thread 0 waits at a barrier for lanes that wait for it in a warp operation.
#[kernel]
pub unsafe fn wait_crosswise() {
    // SAFETY: it is not, and only the CPU back end may run it.
    let warp = unsafe { Warp::all() };
    if thread::index() == 0 {
        thread::sync_threads()
    } else {
        warp.sync()
    }
}

/// Thread `culprit` panics.
#[kernel]
pub fn panic_in(culprit: u64) {
    assert!(thread::index() != culprit, "as planned");
}

/// Counts its calls in a static, and writes the count.
#[kernel]
pub unsafe fn count_calls(count: *mut u32) {
    static mut CALLS: u32 = 0;
    // SAFETY: the launch passes a word, and only one thread runs at a time.
    unsafe {
        CALLS += 1;
        *count = CALLS;
    }
}
