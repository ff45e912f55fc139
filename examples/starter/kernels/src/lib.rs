//! The code that runs on the GPU.
#![no_std]

use slabheap_device::prelude::*;
use slabheap_device::println;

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
#[kernel]
pub fn measure(starts: &[u64], lengths: Out<u32>) {
    // Each thread gets its own elements of an output.
    for (i, length) in lengths {
        let sequence = collatz(starts[i]);
        if starts[i] == 6 {
            println!("thread {i} found {sequence:?}");
        }
        *length = sequence.len() as u32;
    }
}

// `cargo test` runs this on the GPU if there is one, and otherwise on the CPU back end.
#[kernel_test(threads = 64)]
fn a_power_of_two_halves_all_the_way() {
    let power = thread::index() as usize;
    assert_eq!(collatz(1 << power).len(), power + 1);
}
