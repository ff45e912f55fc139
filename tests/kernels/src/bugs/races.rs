//! Threads that do not agree on whose turn it is.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use slabheap_device::prelude::*;
use slabheap_device::shared_array;

/// Every thread adds one to a word.
///
/// # Safety
/// `count` is a word.
#[kernel]
pub unsafe fn count_threads(mended: bool, count: *mut u32) {
    // SAFETY: the caller's contract.
    unsafe {
        if mended {
            AtomicU32::from_ptr(count).fetch_add(1, Relaxed);
        } else if thread::index() == 0 {
            *count = 1; // write
        } else {
            *count = 2; // write
        }
    }
}

/// Each of 64 threads reads what its mirror image has put in shared memory.
#[kernel]
pub fn mirror(mended: bool) {
    let (tile, own) = (shared_array![u32; 64], thread::index_in_block() % 64);
    // SAFETY: both elements are in the array.
    let other = unsafe {
        *tile.add(own as usize) = own; // write
        if mended {
            thread::sync_threads();
        }
        *tile.add(63 - own as usize) // read
    };
    assert!(core::hint::black_box(other) == 63 - own || !mended);
}

/// The first thread hands a box to the last.
#[kernel]
pub fn hand_over(mended: bool) {
    static SLOT: AtomicPtr<u64> = AtomicPtr::new(null_mut());
    if thread::index() == 0 {
        SLOT.store(Box::into_raw(Box::new(7)), Release); // write
    } else if thread::index() == thread::count() - 1 {
        let order = if mended { Acquire } else { Relaxed };
        let boxed = loop {
            match SLOT.swap(null_mut(), order) {
                none if none.is_null() => core::hint::spin_loop(),
                some => break some,
            }
        };
        // SAFETY: the swap has made it this thread's alone.
        let boxed = unsafe { Box::from_raw(boxed) };
        assert!(*boxed == 7); // read
    }
}

/// Adds one to each number, with no atomics.
///
/// # Safety
/// There is a number for each thread.
#[kernel]
pub unsafe fn increment(numbers: *mut u32) {
    // SAFETY: the caller's contract.
    unsafe { *numbers.add(thread::index() as usize) += 1 }; // write, read
}

struct Node {
    key: u32,
    children: [AtomicPtr<Node>; 2],
}

/// Counts the nodes of a tree, and frees them.
///
/// # Safety
/// The tree is the caller's alone.
unsafe fn fell(root: *mut Node) -> u32 {
    let (mut count, mut pending) = (0, Vec::from([root]));
    while let Some(node) = pending.pop() {
        if !node.is_null() {
            // SAFETY: the caller's contract.
            pending.extend(
                unsafe { Box::from_raw(node) }
                    .children
                    .map(AtomicPtr::into_inner),
            );
            count += 1;
        }
    }
    count
}

/// Each thread of one block puts a node in a search tree. Two may find the same link empty, and as
/// both accesses are atomic, only the right interleaving shows it.
#[kernel]
pub fn insert(mended: bool) {
    static ROOT: AtomicPtr<Node> = AtomicPtr::new(null_mut());
    let key = thread::index_in_block().reverse_bits();
    let children = Default::default();
    let (node, mut link) = (Box::into_raw(Box::new(Node { key, children })), &ROOT);
    loop {
        let next = link.load(Acquire);
        // SAFETY: nodes live until the barrier.
        if let Some(next) = unsafe { next.as_ref() } {
            link = &next.children[usize::from(key > next.key)];
        } else if !mended {
            break link.store(node, Release);
        } else if link.compare_exchange(next, node, AcqRel, Acquire).is_ok() {
            break;
        }
    }
    thread::sync_threads();
    if thread::index_in_block() == 0 {
        // SAFETY: the other threads are done with it.
        let count = unsafe { fell(ROOT.swap(null_mut(), Relaxed)) };
        assert!(count == thread::block_dim().x, "a node is lost");
    }
}

/// Takes for granted that the grid's last thread is not the first to run.
#[kernel]
pub fn come_second() {
    static ARRIVED: AtomicU32 = AtomicU32::new(0);
    assert!(ARRIVED.fetch_add(1, Relaxed) > 0 || thread::index() < thread::count() - 1);
}
