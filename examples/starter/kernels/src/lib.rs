//! The code that runs on the GPU.
#![no_std]

extern crate alloc;

use alloc::vec;
use alloc::vec::Vec;

use slabheap_device::{kernel, kernel_test, println, thread};

/// The Collatz sequence from `start` down to 1. Nobody knows its length beforehand.
pub fn collatz(start: u64) -> Vec<u64> {
    assert!(start > 0, "a sequence cannot start at 0");
    let mut sequence = vec![start];
    while let Some(&last @ 2..) = sequence.last() {
        sequence.push(if last % 2 == 0 {
            last / 2
        } else {
            3 * last + 1
        });
    }
    sequence
}

/// Writes the length of the sequence from each of `starts`.
///
/// # Safety
/// `lengths` has as many elements as `starts`.
#[kernel]
pub unsafe fn measure(starts: &[u64], lengths: *mut u32) {
    let i = thread::index() as usize;
    if let Some(&start) = starts.get(i) {
        let sequence = collatz(start);
        if start == 6 {
            println!("thread {i} found {sequence:?}");
        }
        // SAFETY: the element exists, and is this thread's alone.
        unsafe { *lengths.add(i) = sequence.len() as u32 };
    }
}

// `cargo test` runs this on the GPU if there is one, and otherwise on the CPU back end.
#[kernel_test(threads = 64)]
fn a_power_of_two_halves_all_the_way() {
    let power = thread::index() as usize;
    assert_eq!(collatz(1 << power).len(), power + 1);
}
