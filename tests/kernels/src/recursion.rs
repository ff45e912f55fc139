//! Kernels that go as deep as they are told to.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hint::black_box;

use slabheap_device::{kernel, thread};

struct Node(#[allow(dead_code, reason = "it is only dropped")] Option<Box<Node>>);

/// Thread 5 builds a list of `len` and drops it, which recurses. Then all meet.
#[kernel]
pub fn drop_a_list(len: u32) {
    let len = if thread::index() == 5 { len } else { 2 };
    drop(black_box(
        (0..len).fold(None, |rest, _| Some(Box::new(Node(rest)))),
    ));
    thread::sync_threads();
}

/// Recurses through a pointer, with large frames, and writes how deep it went.
///
/// # Safety
/// `out` is a word.
#[kernel]
pub unsafe fn descend(depth: u32, out: *mut u32) {
    fn level(left: u32) -> u32 {
        let mut locals = [left; 64];
        black_box(&mut locals);
        match left {
            0 => 0,
            _ => black_box(level as fn(u32) -> u32)(left - 1) + u32::from(locals[63] == left),
        }
    }
    // SAFETY: the caller's contract.
    unsafe { *out = level(depth) };
}

/// Every 16th thread recurses for `depth` levels, and keeps a block of `size` bytes at each.
#[kernel]
pub fn allocate_on_the_way(depth: u32, size: usize) {
    fn level(left: u32, size: usize) {
        let (mut locals, mut block) = ([left; 128], Vec::<u8>::new());
        // A full heap takes the allocator's deepest paths.
        let _ = block.try_reserve_exact(size);
        if left != 0 {
            level(left - 1, size);
        }
        black_box((&mut locals, &mut block));
    }
    level(
        if thread::index().is_multiple_of(16) {
            depth
        } else {
            2
        },
        size,
    );
    thread::sync_threads();
}
