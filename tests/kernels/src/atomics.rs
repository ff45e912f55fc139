//! Each operation of `Atomic`, in global and shared memory and on the stack.

use core::hint::black_box;

use slabheap_device::atomic::Scalar;
use slabheap_device::prelude::*;
use slabheap_device::shared_array;

use Order::{AcqRel, Acquire, Relaxed, Release};

const THREADS: u32 = 70;

/// Has every thread of the block `update` one value that was `first`, in shared memory and on the
/// heap, and `check`s what becomes of each. The first thread also does it all alone, on its stack.
#[inline(always)]
fn everywhere<T: Scalar + 'static>(first: T, update: impl Fn(&Atomic<T>, u32), check: impl Fn(T)) {
    let leads = thread::index_in_block() == 0;
    let boxed = thread::once_per_block(|| Box::into_raw(Box::new(first)) as u64) as *mut T;
    for place in [shared_array![T; 1], boxed] {
        // SAFETY: it is the block's, all access is atomic, and the first is a store.
        let value = unsafe { Atomic::from_ptr(place) };
        value.store(first, Relaxed);
        thread::sync_threads();
        update(value, thread::index_in_block());
        thread::sync_threads();
        check(value.load(Acquire));
        thread::sync_threads();
    }
    if leads {
        // SAFETY: no thread uses it after the barrier.
        drop(unsafe { Box::from_raw(boxed) });
        let own = Atomic::new(first);
        (0..THREADS).for_each(|n| update(black_box(&own), n));
        check(own.into_inner());
    }
}

/// A test in which each line gives the first value, each thread's update, and the last value.
macro_rules! cases {
    ($name:ident, $n:ident: $($first:expr, $method:ident($operand:expr, $order:ident) => $last:expr;)*) => {
        #[kernel_test(threads = THREADS)]
        fn $name() {$(
            everywhere($first, |it, $n| _ = it.$method($operand, $order), |last| assert!(last == $last));
        )*}
    };
}

cases! {
    integers_of_32_bits, n:
    u32::MAX, fetch_add(n, Relaxed) => 2414;
    0_i32, fetch_sub(n as i32, Release) => -2415;
    u32::MAX, fetch_and(!(1 << (n % 31)), Acquire) => 1 << 31;
    0_u32, fetch_or(1 << (n % 31), AcqRel) => u32::MAX >> 1;
    0_u32, fetch_xor(n, Relaxed) => 1;
    9_u32, fetch_min(n.wrapping_sub(5) | 4, Relaxed) => 4;
    9_u32, fetch_max(n.wrapping_sub(5), Relaxed) => u32::MAX;
    9_i32, fetch_min(n as i32 - 5, Relaxed) => -5;
    -9_i32, fetch_max(n as i32 - 5, Relaxed) => 64;
}

cases! {
    integers_of_64_bits, n:
    u64::from(u32::MAX), fetch_add(n.into(), Relaxed) => (1 << 32) + 2414;
    0_isize, fetch_sub(n as isize, Release) => -2415;
    u64::MAX, fetch_and(!(1 << (n % 63)), Acquire) => 1 << 63;
    0_usize, fetch_or(1 << (n % 63), AcqRel) => usize::MAX >> 1;
    0_u64, fetch_xor(u64::from(n) << 40, Relaxed) => 1 << 40;
    9_u64, fetch_min(u64::from(n).wrapping_sub(5) | 4, Relaxed) => 4;
    9_u64, fetch_max(u64::from(n).wrapping_sub(5), Relaxed) => u64::MAX;
    9_i64, fetch_min(i64::from(n) - 5, Relaxed) => -5;
    -9_i64, fetch_max(i64::from(n) - 5, Relaxed) => 64;
}

cases! {
    floats, n:
    0.5_f32, fetch_add(n as f32, Relaxed) => 2415.5;
    0.5_f64, fetch_sub(n.into(), AcqRel) => -2414.5;
    f32::NAN, fetch_min(n as f32 - 5.5, Relaxed) => -5.5;
    -9_f32, fetch_max(if n == 3 { f32::NAN } else { n as f32 - 5.5 }, Relaxed) => 63.5;
    9_f64, fetch_min(if n == 3 { f64::NAN } else { f64::from(n) - 5.5 }, Relaxed) => -5.5;
    f64::NAN, fetch_max(f64::from(n) - 5.5, Relaxed) => 63.5;
}

#[kernel_test(threads = THREADS)]
fn exchanges() {
    let doubled = |it: &Atomic<f32>, _| _ = it.try_update(AcqRel, |old| Some(old * 2.0));
    everywhere(1.0, doubled, |last| {
        assert!(last == (1_u128 << THREADS) as f32)
    });
    let step =
        |it: &Atomic<*mut u16>, _| _ = it.try_update(Relaxed, |old| Some(old.wrapping_add(1)));
    everywhere(core::ptr::null_mut(), step, |last| {
        assert!(last.addr() == 140)
    });
    everywhere(
        0_i64,
        |it, _| assert!(it.swap(-7, AcqRel) % 7 == 0),
        |last| assert!(last == -7),
    );
    let refused = |it: &Atomic<f64>, _| assert!(it.compare_exchange(0.0, 1.0, Relaxed).is_err());
    everywhere(-0.0, refused, |last| assert!(last.is_sign_negative()));
}

#[kernel_test(blocks = 3, threads = 64)]
fn each_thread_gets_its_own_old_value() {
    static NEXT: Atomic<u32> = Atomic::new(0);
    static SEEN: [Atomic<u64>; 3] = [const { Atomic::new(0) }; 3];
    let ticket = NEXT.fetch_add(1, Relaxed) as usize;
    assert!(SEEN[ticket / 64].fetch_or(1 << (ticket % 64), Relaxed) >> (ticket % 64) & 1 == 0);
}

#[kernel_test(threads = 96)]
fn a_once_box_keeps_the_first_value() {
    let shared =
        thread::once_per_block(|| Box::into_raw(Box::<OnceBox<Vec<u32>>>::default()) as u64);
    // SAFETY: the first thread frees it after the last barrier.
    let (once, own) = (
        unsafe { &*(shared as *const OnceBox<Vec<u32>>) },
        thread::index_in_block(),
    );
    let (winner, has_won) = match once.set(Box::new(vec![own; 9])) {
        Ok(set) => (set[8], true),
        Err((first, refused)) => (first[8], refused[0] != own),
    };
    assert!(has_won == (winner == own) && once.get_or_init(|| unreachable!())[0] == winner);
    assert!(block::reduce(u32::from(has_won), u32::wrapping_add) == 1);
    if own == 0 {
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(shared as *mut OnceBox<Vec<u32>>) });
    }
}
