//! Collections in kernels, and what fails a kernel test.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::hint::black_box;

use slabheap_device::checked::FRESH;
use slabheap_device::{Global, kernel_test, thread};

#[kernel_test(blocks = 3, threads = 70)]
fn a_vec_keeps_its_elements_as_it_grows() {
    let (mut bytes, len) = (Vec::new(), thread::index() as usize);
    for byte in 0..len {
        bytes.reserve_exact(black_box(3));
        bytes.push(byte as u8);
    }
    assert!(bytes.iter().copied().eq(0..len as u8));
    assert!(
        Global::heap().usable_size(bytes.as_ptr()) == 0,
        "a checked block has a header"
    );
}

/// Lanes share the long copies, and keep the short ones.
#[kernel_test(threads = 40)]
fn vecs_of_any_length_move_whole() {
    let me = thread::index() as u32;
    let elements = || (0..me * me / 4 + me).map(move |n| n * 40 + me);
    let mut vec: Vec<u32> = elements().collect();
    vec.reserve_exact(black_box(100));
    assert!(black_box(vec).into_iter().eq(elements()));
}

#[kernel_test(threads = 20)]
fn byte_slices_compare_by_their_first_difference() {
    let at = thread::index() as usize;
    let (mut low, mut high) = ([255u8; 20], [0; 20]);
    low[..=at].fill(100);
    high[..at].fill(100);
    high[at] = 200;
    for len in 0..=20 {
        let (low, high) = black_box((&low[..len], &high[..len]));
        assert!((low < high) == (len > at) && (low == high) == (len <= at) && high >= low);
    }
}

#[kernel_test(threads = 40)]
fn blocks_are_aligned_and_zeroed_as_asked() {
    #[repr(align(4096))]
    struct Page(u8);
    let page = black_box(Box::new(Page(7)));
    assert!((&raw const *page).addr().is_multiple_of(4096) && page.0 == 7);
    let zeros = black_box(vec![0u8; thread::index() as usize]);
    assert!(zeros.iter().all(|&byte| byte == 0));
}

#[kernel_test(threads = 33)]
fn maps_strings_and_formatting_work() {
    let me = thread::index();
    let map: BTreeMap<_, _> = (0..30).rev().map(|n| (n, format!("{}", n + me))).collect();
    assert!(
        map.values()
            .map(|text| text.parse())
            .eq((me..me + 30).map(Ok))
    );
    let text = format!(
        "{:?} {:.2}",
        black_box([Some(1), None]),
        black_box(0.125f64 + 1.0)
    );
    assert_eq!(text, "[Some(1), None] 1.12");
}

/// No other formatting needs as much stack.
#[kernel_test(blocks = 2, threads = 40)]
#[should_panic(expected = "[Some(0.1)]")]
fn a_panic_can_show_a_nested_float() {
    assert_eq!(black_box([Some(0.1f64)]), [None]);
}

#[kernel_test(threads = 33)]
fn hashbrown_works_on_both_allocators() {
    let mut squares = hashbrown::HashMap::new_in(Global);
    let mut seen = hashbrown::HashSet::new_in(Global::heap());
    for n in 0..50 + thread::index() {
        squares.insert(n, n * n);
        seen.insert(n % 7);
    }
    assert_eq!((squares[&49], seen.len()), (2401, 7));
}

#[kernel_test(threads = 33)]
fn vec_and_box_work_on_a_heap_that_they_are_given() {
    let mut numbers = Vec::new_in(Global::heap());
    numbers.extend(0..100 + thread::index());
    let last = Box::new_in(numbers[99], Global);
    assert_ne!(Global::heap().usable_size(numbers.as_ptr().cast()), 0);
    assert_eq!(*last, 99);
}

#[kernel_test]
fn a_fresh_block_is_poisoned() {
    let block = black_box(Vec::<u8>::with_capacity(13));
    // SAFETY: the checker has written the bytes.
    assert!((0..13).all(|at| unsafe { block.as_ptr().add(at).read_volatile() } == FRESH));
}

#[kernel_test(heap = 1 << 20)]
fn freed_blocks_are_reused_late_but_before_memory_runs_out() {
    let address = |size| {
        let block = black_box(Vec::<u8>::with_capacity(size));
        block.as_ptr().addr()
    };
    let first = address(8);
    assert!((0..1000).all(|_| address(8) != first));
    (0..20).for_each(|_| _ = address(200 << 10));
}

#[kernel_test]
fn a_fallible_allocation_does_not_panic() {
    assert!(Vec::<u8>::new().try_reserve(black_box(1 << 40)).is_err());
}

#[kernel_test(blocks = 2, threads = 8)]
#[should_panic(expected = "thread 3 of block 1")]
fn a_failed_assertion_fails_a_test() {
    assert_ne!(thread::index(), 11);
}

#[kernel_test]
#[should_panic(expected = "a leak of the 24 bytes")]
fn a_leak_fails_a_test() {
    black_box(Box::leak(Box::new([1u64; 3])));
}
