//! The collections and smart pointers of `alloc`, under seeded operations.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, BinaryHeap, LinkedList, VecDeque};
use alloc::rc::{Rc, Weak};
use alloc::vec::Vec;
use core::cell::RefCell;
use core::cmp::Reverse;

use fastrand::Rng;

use crate::memory::bytes;
use crate::value::digest;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[
    programs! { 16 => vec, vec_deque, binary_heap, linked_list, b_tree_map, b_tree_set, rc, cow },
    programs! { 1 => deep_b_tree },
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

fn random_map(rng: &mut Rng, len: u32) -> BTreeMap<u32, Box<u16>> {
    let mut map = BTreeMap::new();
    for _ in 0..len {
        **map.entry(rng.u32(..2 * len)).or_insert_with(Box::default) ^= rng.u16(..);
    }
    map
}

fn b_tree_map(rng: &mut Rng, trace: &mut Trace) {
    let mut map = random_map(rng, 150);
    let before = map.clone();
    for _ in 0..100 {
        let key = rng.u32(..300);
        see!(
            trace,
            map.remove(&key).as_deref(),
            map.range(key..).next().map(|(key, _)| key)
        );
    }
    let mut upper = map.split_off(&rng.u32(..300));
    upper.retain(|key, _| key % 3 != 0);
    see!(
        trace,
        digest(&map),
        digest(&upper),
        upper.pop_last().map(|(key, _)| key)
    );
    map.append(&mut upper);
    see!(trace, digest(&map), digest(&before), map.cmp(&before));
}

/// Cloning a tree recurses through its levels.
fn deep_b_tree(rng: &mut Rng, trace: &mut Trace) {
    let map = random_map(rng, 2000).clone();
    see!(trace, map.len(), digest(&map));
}

fn b_tree_set(rng: &mut Rng, trace: &mut Trace) {
    let [a, b] = [(); 2].map(|()| {
        let mut set = BTreeSet::new();
        set.extend(bytes(rng, 60));
        set
    });
    see! { trace,
        a.intersection(&b).copied().collect::<Vec<_>>(), a.union(&b).count(),
        a.symmetric_difference(&b).copied().collect::<Vec<_>>(), a.is_subset(&b), a.last(),
    }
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
