//! Waits that are right, though they look like hangs.

use core::hint::spin_loop;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use slabheap_device::prelude::*;

/// Waits for `turn` to be `own`, adds to `total`, and passes the turn on, so many `times`.
///
/// # Safety
/// `words` are the turn and the total.
#[kernel]
pub unsafe fn take_turns(words: *mut u32, own: u32, times: u32) {
    // SAFETY: the caller's contract. The turn guards the total.
    unsafe {
        let turn = AtomicU32::from_ptr(words);
        for _ in 0..times {
            while turn.load(Acquire) != own {
                spin_loop();
            }
            *words.add(1) = *words.add(1) * 2 + own;
            turn.store(1 - own, Release);
        }
    }
}

#[kernel_test(blocks = 2, seeds = 4)]
fn a_thread_may_spin_on_an_atomic_of_cores() {
    static IS_READY: AtomicU32 = AtomicU32::new(0);
    match thread::index() {
        0 => {
            while IS_READY.load(Acquire) == 0 {
                spin_loop();
            }
        }
        _ => IS_READY.store(1, Release),
    }
}
