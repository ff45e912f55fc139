//! The spellings of `cuda_std`.

use core::hint::black_box;

use slabheap_device::cuda_std::prelude::*;
use slabheap_device::cuda_std::{shared_array, warp};
use slabheap_device::kernel_test;

#[kernel_test(blocks = 5, threads = (8, 9))]
fn each_block_has_each_shared_array_to_itself() {
    let (first, second) = (shared_array![u32; 72], shared_array![u32; 72]);
    let me = (thread::thread_idx_y() * thread::block_dim_x() + thread::thread_idx_x()) as usize;
    // SAFETY: each thread writes its own elements, and reads another's after the barrier.
    let seen = unsafe {
        (*first.add(me), *second.add(me)) = (thread::index(), !thread::index());
        thread::sync_threads();
        (*first.add(71 - me), *second.add(71 - me))
    };
    let partner = thread::block_idx_x() * 72 + 71 - me as u32;
    assert_eq!(seen, (partner, !partner));
}

#[kernel_test]
fn a_shared_array_belongs_to_its_place_in_the_source() {
    let place = || shared_array![u32; 4];
    assert!(black_box(place()) == black_box(place()));
}

#[kernel_test(blocks = 2, threads = 100)]
fn barriers_count_the_threads_that_remain() {
    let me = thread::thread_idx_x();
    if me >= 90 {
        return;
    }
    assert_eq!(thread::sync_threads_count(me % 3), 60);
    assert_eq!(
        [
            thread::sync_threads_and(me),
            thread::sync_threads_and(me + 1)
        ],
        [0, 1]
    );
    assert_eq!(
        [thread::sync_threads_or(me), thread::sync_threads_or(0)],
        [1, 0]
    );
}

#[kernel_test(threads = 64)]
fn lanes_vote_match_and_shuffle() {
    const ALL: u32 = u32::MAX;
    let (me, lane) = (thread::index_1d(), warp::lane_id());
    let wide = |thread: u32| f64::from(thread) + 0.1;
    // SAFETY: every lane makes the same calls.
    unsafe {
        assert_eq!(warp::warp_vote_ballot(ALL, lane < 4), 0xf);
        assert!(warp::warp_vote_any(ALL, lane == 9) && !warp::warp_vote_all(ALL, lane != 9));
        assert_eq!(warp::warp_match_any(ALL, lane / 8), 0xff << (lane & 24));
        assert_eq!(warp::warp_match_all(ALL, me / 32), Some(ALL));
        assert_eq!(warp::warp_shuffle_idx(ALL, me, 11, 8).0, (me & !7) + 3);
        assert!(warp::warp_shuffle_xor(ALL, wide(me), 5, 32) == (wide(me ^ 5), true));
        let below = if lane % 16 < 2 {
            (me, false)
        } else {
            (me - 2, true)
        };
        assert_eq!(warp::warp_shuffle_up(ALL, me, 2, 16), below);
        let above = if lane > 28 {
            (me, false)
        } else {
            (me + 3, true)
        };
        assert_eq!(warp::warp_shuffle_down(ALL, me, 3, 32), above);
    }
}
