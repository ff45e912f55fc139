//! The allocator's fast division, against integer division.

use slabheap_device::atomic::{Order, Word};
use slabheap_device::{divide_small, kernel, thread};

/// `divide_small` is exact for dividends below this.
pub const DIVIDENDS: u32 = 1 << 21;

/// Divides every `stride`th dividend, from the largest down, by each of `len` divisors. Adds the
/// number of divisions to `checked`, and raises `wrong` to `divisor << 32 | dividend` for each
/// wrong quotient.
#[kernel]
pub unsafe fn check_division(
    divisors: *const u32,
    len: u32,
    stride: u32,
    checked: *mut u64,
    wrong: *mut u64,
) {
    // SAFETY: the launch passes two words.
    let (checked, wrong) = unsafe { (Word::at(checked), Word::at(wrong)) };
    for index in thread::share(len as usize) {
        // SAFETY: the launch passes `len` divisors.
        let divisor = unsafe { *divisors.add(index) };
        let mut count = 0u32;
        for dividend in (0..DIVIDENDS).rev().step_by(stride as usize) {
            if divide_small(dividend, divisor) != dividend / divisor {
                wrong.max(
                    u64::from(divisor) << 32 | u64::from(dividend),
                    Order::Relaxed,
                );
            }
            count += 1;
        }
        checked.add(count.into(), Order::Relaxed);
    }
}
