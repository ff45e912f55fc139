//! Reducing and scanning, and shared arrays in generic functions.

use slabheap_device::prelude::*;
use slabheap_device::{Scan, Warp, shared_array};

/// The map `x -> a x + b`. Composing these is associative, and shows any change of order.
type Affine = [u32; 2];

const IDENTITY: Affine = [1, 0];

fn then([a, b]: Affine, [c, d]: Affine) -> Affine {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn of(thread: u32) -> Affine {
    [2 * thread + 3, thread ^ 0x55]
}

/// Checks each operation against a loop, among the threads that `take_part`. The others end.
#[inline(always)]
fn check(takes_part: impl Fn(u32) -> bool) {
    let own = thread::index_in_block();
    if !takes_part(own) {
        return;
    }
    let expected = |first: u32, end: u32| {
        let up_to = |end| {
            (first..end)
                .filter(|&it| takes_part(it))
                .map(of)
                .fold(IDENTITY, then)
        };
        Scan {
            exclusive: up_to(own),
            inclusive: up_to(own + 1),
            total: up_to(end.min(thread::block_size())),
        }
    };
    let first = own - Warp::lane();
    let (in_warp, in_block) = (
        expected(first, first + Warp::width()),
        expected(0, u32::MAX),
    );
    // Twice, since a call reuses the last one's shared memory.
    for _ in 0..2 {
        assert!(warp::scan(of(own), IDENTITY, then) == in_warp);
        assert!(warp::reduce(of(own), then) == in_warp.total);
        assert!(block::scan(of(own), IDENTITY, then) == in_block);
        assert!(block::reduce(of(own), then) == in_block.total);
    }
}

#[kernel_test(blocks = 2, threads = 128)]
fn whole_warps_combine_in_order() {
    check(|_| true);
}

#[kernel_test(threads = (7, 5, 3))]
fn a_last_warp_may_be_short() {
    check(|_| true);
}

#[kernel_test]
fn a_lone_thread_gets_its_own_value() {
    check(|_| true);
}

#[kernel_test(threads = 256)]
fn threads_and_warps_that_have_ended_are_left_out() {
    check(|thread| thread >= 64 && thread / 64 != 2 && thread % 7 != 1);
}

#[kernel_test(threads = 1024)]
fn values_of_any_size_combine_in_the_largest_block() {
    let own = thread::index_in_block();
    assert!(block::reduce(own as u8, u8::max) == 255);
    assert!(block::scan(0.5_f64, 0.0, |a, b| a + b).exclusive == f64::from(own) / 2.0);
    let sums = block::reduce([1_u16, 2, 3], |a, b| [0, 1, 2].map(|i| a[i] + b[i]));
    assert!(sums == [1024, 2048, 3072]);
}

#[kernel_test(threads = 128)]
#[should_panic(expected = "as planned")]
fn a_panic_does_not_hang_a_reduction() {
    assert!(thread::index() != 70, "as planned");
    block::reduce(1_u32, u32::wrapping_add);
}

#[kernel_test]
fn a_generic_function_has_an_array_for_each_type() {
    fn array<T: 'static, const N: usize>() -> usize {
        shared_array![T; N].addr()
    }
    let arrays = [
        array::<u32, 4>(),
        array::<f32, 4>(),
        array::<u32, 5>(),
        shared_array![u32; 4].addr(),
    ];
    assert!(array::<u32, 4>() == arrays[0]);
    assert!((0..4).all(|a| (0..a).all(|b| arrays[a].abs_diff(arrays[b]) >= 16)));
}
