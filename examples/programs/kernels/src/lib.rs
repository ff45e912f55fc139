//! The kernels of the example programs. Any grid covers their work.
#![no_std]

extern crate alloc;

pub mod graph;
pub mod nbody;
pub mod sparse;
pub mod words;

use core::hash::{BuildHasher, Hash};

use slabheap_device::atomic::{Order, Word};

/// The home of `key` in a table of `len` places, which is a power of two.
fn home(key: impl Hash, len: usize) -> usize {
    foldhash::quality::FixedState::default().hash_one(key) as usize & (len - 1)
}

/// Adds to a counter that threads share, and returns what it held.
///
/// # Safety
/// As for [`Word::at`].
unsafe fn count_up(counter: *mut u64, amount: usize) -> usize {
    // SAFETY: the caller's contract.
    unsafe { Word::at(counter) }.fetch_add(amount as u64, Order::Relaxed) as usize
}
