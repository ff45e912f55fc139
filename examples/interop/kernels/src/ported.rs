//! A kernel written for cuda_std. Its imports were the same but for `slabheap_device::`.

use slabheap_device::cuda_std::prelude::*;
use slabheap_device::cuda_std::{shared_array, warp};

/// The threads in a block of [`count_digits`].
pub const BLOCK_SIZE: usize = 256;

/// Writes, for each block, how many decimal digits its threads' `numbers` have together.
///
/// # Safety
/// Blocks have [`BLOCK_SIZE`] threads, and `totals` has an entry for each block.
#[kernel]
pub unsafe fn count_digits(numbers: &[u32], totals: *mut u32) {
    let sums = shared_array![u32; BLOCK_SIZE];
    let me = thread::thread_idx_x() as usize;
    let number = numbers.get(thread::index_1d() as usize);
    let digits = number.map_or(0, |number| number.to_string().len() as u32);

    // SAFETY: each thread writes its own sum, and a barrier parts each write from others' reads.
    unsafe {
        *sums.add(me) = digits;
        for distance in [16, 8, 4, 2, 1] {
            warp::sync_warp(u32::MAX);
            if warp::lane_id() < distance {
                *sums.add(me) += *sums.add(me + distance as usize);
            }
        }
        thread::sync_threads();
        if me == 0 {
            let warps = (0..BLOCK_SIZE).step_by(thread::warp_size() as usize);
            let total: u32 = warps.map(|first| *sums.add(first)).sum();
            *totals.add(thread::block_idx_x() as usize) = total;
            if thread::first() {
                println!("the first block has {} digits", total);
            }
        }
    }
}
