//! Kernels that take slices, keep collections between launches, and print.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Arena, RawVec, kernel, println, thread};

/// Thread `i` leaves in `out[i]` the `numbers` that are above `least + i`.
#[kernel]
pub unsafe fn select(numbers: &[u32], least: &u32, out: *mut RawVec<u32>) {
    let mut kept = Vec::new();
    kept.extend(numbers.iter().filter(|&&n| n > least + thread::index_1d()));
    // SAFETY: the launch passes an element for each thread.
    unsafe { *out.add(thread::index() as usize) = kept.into() };
}

/// Thread `i` takes over `vecs[i]`, appends `last`, and drops it or puts it back.
#[kernel]
pub unsafe fn append(vecs: *mut RawVec<u32>, last: u32, drops: bool) {
    // SAFETY: the launch passes a live vector for each thread.
    let (place, mut vec) = unsafe {
        let place = &mut *vecs.add(thread::index() as usize);
        let vec = place.into_vec();
        (place, vec)
    };
    vec.push(last);
    *place = if drops { Vec::new() } else { vec }.into();
}

/// With a null `*map`, leaves a map there. Otherwise checks that map and drops it.
#[kernel]
pub unsafe fn keep_map(map: *mut u64) {
    // SAFETY: the launch passes a word that only this kernel writes, to one thread.
    unsafe {
        match *map as *mut BTreeMap<u32, u32> {
            none if none.is_null() => {
                let mut doubles = Box::new(BTreeMap::new());
                doubles.extend((0..100u32).map(|n| (n, 2 * n)));
                *map = Box::into_raw(doubles) as u64;
            }
            kept => assert!(Box::from_raw(kept).get(&77) == Some(&154)),
        }
    }
}

/// Each thread prints `lines` lines.
#[kernel]
pub fn greet(lines: u32) {
    for line in 0..lines {
        println!("thread {:03}, größe {line:05}", thread::index());
    }
}

/// Takes every block that the heap has, prints, and asks for `size` bytes more.
#[kernel]
pub fn exhaust(size: usize) {
    for size in [4096, 16] {
        while !slabheap_device::Global::heap().malloc(size).is_null() {}
    }
    println!("full, at {}", thread::index());
    core::hint::black_box(Vec::<u8>::with_capacity(size));
}

/// Gives the vector room for just `capacity` elements, unless an earlier kernel has failed.
#[kernel]
pub unsafe fn refit(vec: *mut RawVec<u8>, capacity: usize) {
    thread::end_if_failed();
    // SAFETY: the launch passes a vector of this module's.
    unsafe {
        (*vec).edit(|vec| {
            vec.shrink_to(capacity);
            vec.reserve_exact(capacity);
        });
    }
}

/// Each thread fills a few vectors, checks them and drops them.
#[kernel]
pub fn churn() {
    let mark = thread::index();
    let vecs = [3, 40, 300].map(|len| core::hint::black_box(alloc::vec![mark; len]));
    assert!(vecs.iter().flatten().all(|&word| word == mark));
}

/// Takes a word of the arena, and adds one to it.
#[kernel]
pub fn bump(arena: Arena) {
    let word = arena.alloc(8, 8);
    assert!(!word.is_null());
    // SAFETY: the word is this thread's.
    unsafe { Word::at(word.cast()) }.add(1, Order::Relaxed);
}

/// Sets the first of two `signals`, and runs until the host sets the second. It does not
/// [`pause`](thread::pause), so no failure ends it.
#[kernel]
pub unsafe fn persist(signals: *mut u64) {
    // SAFETY: the launch passes two words of fine-grained host memory.
    unsafe {
        signals.write_volatile(1);
        while signals.add(1).read_volatile() == 0 {}
    }
}

/// Stores the sum of what the pointers lead to, where `maybe` may be null.
#[kernel]
pub unsafe fn add(maybe: *const u32, surely: &u32, sum: *mut u32) {
    // SAFETY: the launch passes null or a word, and a word.
    unsafe { *sum = maybe.as_ref().unwrap_or(&0) + surely };
}

/// Takes only what a safe kernel could, but has a contract.
///
/// # Safety
/// `number` is not 0.
#[kernel]
pub unsafe fn trust(number: u32) {
    // SAFETY: the caller's contract.
    unsafe { core::hint::assert_unchecked(number != 0) };
}
