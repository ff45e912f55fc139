//! The collections and smart pointers of `alloc`, under seeded operations.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BinaryHeap, LinkedList, VecDeque};
use alloc::rc::{Rc, Weak};
use alloc::vec::Vec;
use core::cell::RefCell;
use core::cmp::Reverse;
use core::hint::black_box;

use fastrand::Rng;

use crate::draw::bytes;
use crate::value::digest;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[
    programs! { 16 => vec, vec_deque, binary_heap, linked_list, b_tree_map_of::<150>, rc, cow },
    programs! { 1 => b_tree_map_of::<2000> },
];

fn vec(rng: &mut Rng, trace: &mut Trace) {
    let mut all = Vec::new();
    for _ in 0..60 {
        let (at, value) = (rng.usize(..=all.len()), rng.u16(..50));
        match rng.u8(..10) {
            0 => all.insert(at, value),
            1 if at < all.len() => see!(trace, all.remove(at)),
            2 => all.extend_from_within(at / 2..at),
            3 => all.retain(|n| n % 7 != value % 7),
            4 => see!(
                trace,
                all.splice(at / 2..at, value..value + 5).collect::<Vec<_>>()
            ),
            5 => all.dedup(),
            6 => all.resize(at + 9, value),
            7 => all.shrink_to_fit(),
            8 => see!(trace, all.extract_if(at.., |n| *n < value).count()),
            _ => all.push(value),
        }
    }
    see!(
        trace,
        all,
        all.into_iter().map(|n| n as u8).collect::<Vec<_>>()
    );
}

fn vec_deque(rng: &mut Rng, trace: &mut Trace) {
    let mut all = VecDeque::new();
    for _ in 0..100 {
        let (at, value) = (rng.usize(..=all.len()), rng.u32(..));
        match rng.u8(..9) {
            0 | 1 => all.push_front(value),
            2 | 3 => all.push_back(value),
            4 => see!(trace, all.pop_front()),
            5 => all.insert(at, value),
            6 => see!(trace, all.remove(at)),
            7 => all.rotate_left(at),
            _ => see!(trace, all.drain(at - at / 8..at).next_back()),
        }
    }
    see!(trace, digest(&all), *all.make_contiguous());
}

fn binary_heap(rng: &mut Rng, trace: &mut Trace) {
    let mut heap: BinaryHeap<_> = (0..30)
        .map(|_| Reverse((rng.i8(..), rng.u64(..))))
        .collect();
    for _ in 0..60 {
        match rng.bool() {
            true => heap.push(Reverse((rng.i8(..), rng.u64(..)))),
            false => see!(trace, heap.pop().map(|least| least.0)),
        }
    }
    see!(trace, digest(&heap.into_sorted_vec()));
}

fn linked_list(rng: &mut Rng, trace: &mut Trace) {
    let mut list: LinkedList<_> = bytes(rng, 30).into_iter().collect();
    let mut tail = list.split_off(rng.usize(..30));
    tail.push_front(rng.u8(..));
    tail.append(&mut list);
    see!(
        trace,
        tail.pop_back(),
        tail.into_iter().rev().collect::<Vec<_>>()
    );
}

/// Cloning a tree recurses through its levels.
fn b_tree_map(len: u32, rng: &mut Rng, trace: &mut Trace) {
    let mut map = BTreeMap::<u32, Box<u16>>::new();
    for _ in 0..len {
        **map.entry(rng.u32(..2 * len)).or_default() ^= rng.u16(..);
    }
    let before = map.clone();
    for _ in 0..len / 2 {
        let key = rng.u32(..2 * len);
        see!(trace, map.remove(&key).as_deref());
    }
    let middle = map.range(len / 2..len).rev().map(|(&key, _)| key);
    see! { trace,
        middle.collect::<Vec<_>>(), digest(&map), digest(&before), map.cmp(&before),
        before.into_keys().nth(7),
    }
}

/// One copy of the tree's code serves both sizes.
fn b_tree_map_of<const LEN: u32>(rng: &mut Rng, trace: &mut Trace) {
    black_box(b_tree_map as fn(_, &mut Rng, &mut Trace))(LEN, rng, trace);
}

/// A tree whose nodes own their children, and refer weakly to their parents.
fn rc(rng: &mut Rng, trace: &mut Trace) {
    #[derive(Default)]
    struct Node {
        parent: Weak<Node>,
        children: RefCell<Vec<Rc<Node>>>,
    }
    let root = Rc::<Node>::default();
    let mut nodes = alloc::vec![Rc::downgrade(&root)];
    for _ in 0..20 {
        let parent = nodes[rng.usize(..nodes.len())].clone();
        if let Some(owner) = parent.upgrade() {
            let child = Rc::new(Node {
                parent,
                ..Node::default()
            });
            nodes.push(Rc::downgrade(&child));
            owner.children.borrow_mut().push(child);
        }
    }
    root.children.borrow_mut().pop();
    for node in &nodes {
        let depth = core::iter::successors(node.upgrade(), |node| node.parent.upgrade()).count();
        see!(trace, depth, node.weak_count());
    }
}

fn cow(rng: &mut Rng, trace: &mut Trace) {
    let original: Rc<[u8]> = bytes(rng, 20).into();
    let (mut shared, mut borrowed) = (original.clone(), Cow::from(&original[5..]));
    if rng.bool() {
        Rc::make_mut(&mut shared)[3] ^= 1;
        borrowed.to_mut().push(7);
    }
    see!(
        trace,
        *original,
        *shared,
        *borrowed,
        Rc::strong_count(&original)
    );
}
