//! Reducing and scanning over a block.
//!
//! Every thread of the block that has not ended must make the call, as for
//! [`sync_threads`](thread::sync_threads). `combine` must be associative. It need not be
//! commutative: it gets the earlier threads' value first. Each type of value takes 32 elements of
//! shared memory. If a thread of the block has panicked, others end.
//!
//! ```
//! use slabheap_device::prelude::*;
//!
//! #[kernel]
//! pub fn sum(numbers: &[f32], total: &Atomic<f32>) {
//!     let own = thread::share(numbers.len()).map(|i| numbers[i]).sum();
//!     let of_block = block::reduce(own, |a: f32, b| a + b);
//!     if thread::index_in_block() == 0 {
//!         total.fetch_add(of_block, Order::Relaxed);
//!     }
//! }
//! ```

use bytemuck::Pod;

use super::{Scan, warp};
use crate::atomic::{Atomic, Order};
use crate::bits::span32;
use crate::sanitizer::Unwatched;
use crate::{Warp, arch, runtime, shared_array, thread};

/// The warps of the largest block.
const MOST_WARPS: usize = 32;

/// The threads' values, combined. Every thread gets the result.
#[inline(always)]
pub fn reduce<T: Pod>(value: T, combine: impl Fn(T, T) -> T) -> T {
    across_warps(warp::reduce(value, &combine), &combine).1
}

/// The prefixes of the threads' values, in the order of [`index_in_block`](thread::index_in_block).
/// `identity` is the value that `combine` changes nothing with.
#[inline(always)]
pub fn scan<T: Pod>(value: T, identity: T, combine: impl Fn(T, T) -> T) -> Scan<T> {
    let in_warp = warp::scan(value, identity, &combine);
    let (before, total) = across_warps(in_warp.total, &combine);
    let exclusive = combine(before.unwrap_or(identity), in_warp.exclusive);
    Scan {
        exclusive,
        inclusive: combine(exclusive, value),
        total,
    }
}

#[inline(always)]
fn own_warp() -> u32 {
    thread::index_in_block() / Warp::width()
}

/// Given each warp's `total`: that of the warps before this one, if there are any, and that of all.
#[inline(always)]
fn across_warps<T: Pod>(total: T, combine: impl Fn(T, T) -> T) -> (Option<T>, T) {
    let totals = shared_array![T; MOST_WARPS];
    // Volatile, so that threads which disagree on their calls get wrong values and no worse.
    // SAFETY: there is a place for each warp, and all its lanes write the same bits.
    unsafe {
        let _unwatched = Unwatched::begin();
        totals.add(own_warp() as usize).write_volatile(total);
    }
    let mut warps = meet();
    // SAFETY: each of these warps has written its place, and any bits are a `T`.
    let first_of = |warps: u32| unsafe {
        totals
            .add(warps.trailing_zeros() as usize % MOST_WARPS)
            .read_volatile()
    };
    let (mut before, mut total) = (None, first_of(warps));
    warps &= warps.wrapping_sub(1);
    while warps != 0 {
        if warps.trailing_zeros() == own_warp() {
            before = Some(total);
        }
        total = combine(total, first_of(warps));
        warps &= warps - 1;
    }
    // The next call writes the places again.
    arch::sync_threads();
    (before, total)
}

/// A barrier, which gives a bit for each warp that has reached it. A whole block goes on whatever
/// has failed elsewhere, which the host's own kernels rely on.
#[inline(always)]
fn meet() -> u32 {
    let all = span32(0, thread::block_size().div_ceil(Warp::width()));
    if arch::sync_threads_intact() {
        return all;
    }
    // SAFETY: the word is the block's, only this function uses it, and it is written first.
    let present = unsafe { Atomic::from_ptr(shared_array![u32; 1]) };
    present.store(0, Order::Relaxed);
    arch::sync_threads();
    present.fetch_or(1 << own_warp(), Order::Relaxed);
    arch::sync_threads();
    let present = present.load(Order::Relaxed);
    if present != all {
        runtime::end_if_failed();
    }
    present
}
