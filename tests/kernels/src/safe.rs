//! Kernels with no `unsafe`, one for each kind of parameter.
#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicU32, Ordering};

use slabheap_device::prelude::*;

/// Adds its index and one to each element, so that a part which is visited twice or never shows.
#[kernel]
pub fn visit(mut numbers: Out<u32>, chunks: OutChunks<u32>) {
    for (i, number) in &mut numbers {
        *number += i as u32 + 1;
    }
    let own = thread::share(numbers.len());
    assert!(
        (0..numbers.len() + 3)
            .filter(|&i| numbers.get_mut(i).is_some())
            .eq(own)
    );
    for (i, chunk) in chunks {
        chunk.iter_mut().for_each(|number| *number += i as u32 + 1);
    }
}

/// Each thread writes the element `ahead` of its own.
#[kernel]
pub fn trespass(mut numbers: Out<u32>, ahead: usize) {
    numbers[thread::index() as usize + ahead] = 1;
}

/// Counts the `numbers` by their remainders, first in each block. Also counts and sums them all.
#[kernel]
pub fn histogram(
    numbers: &[u32],
    spacer: Shared<Atomic<u64>>,
    in_block: Shared<Atomic<u32>>,
    counts: &[Atomic<u32>],
    count: &AtomicU32,
    sums: &[[Atomic<f32>; 2]],
) {
    spacer
        .iter()
        .for_each(|it| it.store(u64::MAX, Order::Relaxed));
    for number in thread::share(numbers.len()).map(|i| numbers[i]) {
        in_block[number as usize % in_block.len()].fetch_add(1, Order::Relaxed);
        count.fetch_add(1, Ordering::Relaxed);
        sums[0][number as usize % 2].fetch_add(number as f32, Order::Relaxed);
    }
    thread::sync_threads();
    let own =
        (thread::index_in_block() as usize..counts.len()).step_by(thread::block_size() as usize);
    own.for_each(|i| _ = counts[i].fetch_add(in_block[i].load(Order::Relaxed), Order::Relaxed));
}

/// Converts each element.
#[kernel(types((u8, u32), (f32, f64)))]
pub fn widen<A: Copy, B: From<A> + 'static>(narrow: &[A], wide: Out<B>) {
    wide.into_iter()
        .for_each(|(i, wide)| *wide = narrow[i].into());
}

/// Pushes `i % 5` copies of `value` onto vector `i`. The thread that has vector `fails_at` then panics.
#[kernel(types(u8, u32, [u16; 3], [u64; 2]))]
pub fn push<T: Copy + 'static>(vecs: OutVecs<T>, value: T, fails_at: usize) {
    for (i, mut vec) in vecs {
        vec.extend(core::iter::repeat_n(value, i % 5));
        assert!(i != fails_at, "as planned");
    }
}

/// Sums the vector after each element's own.
#[kernel]
pub fn sum_next(vecs: &[StoredVec<u32>], sums: Out<u32>) {
    for (i, sum) in sums {
        *sum = vecs[(i + 1) % vecs.len()].iter().sum();
    }
}

/// A node of a binary search tree.
pub struct Node {
    key: u32,
    count: Atomic<u32>,
    children: [OnceBox<Node>; 2],
}

/// The node of `key` in the tree that its remainder picks, from `make` if there is none.
fn find<'a>(
    roots: &'a [OnceBox<Node>],
    key: u32,
    make: impl Fn(&'a OnceBox<Node>) -> Option<&'a Node>,
) -> Option<&'a Node> {
    let mut node = make(&roots[key as usize % roots.len()])?;
    while node.key != key {
        node = make(&node.children[usize::from(key > node.key)])?;
    }
    Some(node)
}

/// Counts each key in its tree.
#[kernel]
pub fn plant(keys: &[u32], roots: &[OnceBox<Node>]) {
    for key in thread::share(keys.len()).map(|i| keys[i]) {
        let new = || Node {
            key,
            count: Atomic::new(0),
            children: Default::default(),
        };
        let node = find(roots, key, |link| Some(link.get_or_init(new)));
        node.inspect(|node| _ = node.count.fetch_add(1, Order::Relaxed));
    }
}

/// Writes how often each index is in the trees.
#[kernel]
pub fn look_up(roots: &[OnceBox<Node>], counts: Out<u32>) {
    for (key, count) in counts {
        let node = find(roots, key as u32, OnceBox::get);
        *count = node.map_or(0, |node| node.count.load(Order::Relaxed));
    }
}

/// Frees the trees.
#[kernel]
pub fn fell(trees: OutBoxes<Node>) {
    trees.into_iter().for_each(|(_, mut tree)| *tree = None);
}

/// Reads a block that a static keeps from the first launch on.
#[kernel]
pub fn remember(value: u32, first: Out<u32>) {
    static FIRST: OnceBox<u32> = OnceBox::new();
    first
        .into_iter()
        .for_each(|(_, first)| *first = *FIRST.get_or_init(|| value));
}

/// Has the name of another module's kernel.
pub mod impostor {
    /// That of [`super::remember`], for a function that the image lacks.
    #[cfg(not(slabheap_image))]
    #[slabheap_device::kernel]
    pub fn remember(_: u32, _: slabheap_device::Out<u32>) {}
}
