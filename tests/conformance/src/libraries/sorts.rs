//! Sorting and selection, whose recursion and buffers need the most stack in `core` and `alloc`.
//!
//! Which of two equal elements an unstable sort puts first may change with the release of Rust, so
//! their elements are equal only if they are the same.

use alloc::vec::Vec;
use core::cell::Cell;
use core::hash::Hash;

use fastrand::Rng;

use crate::value::digest;
use crate::{Case, Trace};

const LEN: usize = 10_000;

/// Large enough for the sorts to treat it differently.
type Large = [u64; 13];

pub const CASES: &[&[Case]] = &[
    programs! { 1 =>
        long(random), long(ascending), long(descending), long(few_values), long(organ_pipe),
        long(adversarial), long_and_large,
    },
    programs! { 64 => short, floats_and_keys },
];

fn random(rng: &mut Rng, len: usize) -> Vec<u32> {
    (0..len).map(|_| rng.u32(..)).collect()
}

fn ascending(rng: &mut Rng, len: usize) -> Vec<u32> {
    (0..len as u32).map(|n| 4 * n + rng.u32(..4)).collect()
}

fn descending(rng: &mut Rng, len: usize) -> Vec<u32> {
    ascending(rng, len).into_iter().map(|n| !n).collect()
}

fn few_values(rng: &mut Rng, len: usize) -> Vec<u32> {
    (0..len).map(|_| rng.u32(..5)).collect()
}

fn organ_pipe(_: &mut Rng, len: usize) -> Vec<u32> {
    (0..len).map(|n| n.min(len - n) as u32).collect()
}

/// McIlroy's adversary decides each value as late as it can, so that every pivot is a bad one and
/// the recursion goes as deep as it may. The values depend on the release's algorithm, but they
/// are always a permutation.
fn adversarial(_: &mut Rng, len: usize) -> Vec<u32> {
    const UNDECIDED: u32 = u32::MAX;
    let mut values = alloc::vec![UNDECIDED; len];
    let (decided, mut candidate) = (Cell::new(2), 0);
    let next = || decided.replace(decided.get() + 1);
    // Else the adversary would present one sorted run.
    (values[0], values[1]) = (1, 0);
    // Cells spare the image another copy of the sorting networks, and get the same pivots.
    Vec::from_iter((0..len).map(Cell::new)).sort_unstable_by(|a, b| {
        let (a, b) = (a.get(), b.get());
        if values[a] == UNDECIDED && values[b] == UNDECIDED {
            values[if a == candidate { a } else { b }] = next();
        }
        candidate = [a, b]
            .into_iter()
            .find(|&n| values[n] == UNDECIDED)
            .unwrap_or(candidate);
        values[a].cmp(&values[b])
    });
    let rest = values.into_iter();
    rest.map(|n| if n == UNDECIDED { next() } else { n })
        .collect()
}

fn sort_each_way<T: Clone + Ord + Hash>(all: &[T], rng: &mut Rng, trace: &mut Trace) {
    let [mut stable, mut unstable, mut selected] = [(); 3].map(|()| all.to_vec());
    stable.sort();
    unstable.sort_unstable();
    let (below, nth, above) = selected.select_nth_unstable(rng.usize(..all.len()));
    see! { trace,
        stable.is_sorted(), digest(&stable), digest(&unstable), digest(nth),
        below.iter().all(|n| n <= nth), above.iter().all(|n| n >= nth),
    }
}

fn long(order: fn(&mut Rng, usize) -> Vec<u32>) -> impl Fn(&mut Rng, &mut Trace) {
    move |rng, trace| sort_each_way(&order(rng, LEN), rng, trace)
}

fn long_and_large(rng: &mut Rng, trace: &mut Trace) {
    let large = |n: u32| -> Large { core::array::from_fn(|at| u64::from(n) << at) };
    let all: Vec<_> = random(rng, LEN).into_iter().map(large).collect();
    sort_each_way(&all, rng, trace);
}

/// The threads of a warp sort different lengths.
fn short(rng: &mut Rng, trace: &mut Trace) {
    let len = rng.usize(1..70);
    let order = *crate::draw::pick(rng, &[random, few_values, descending]);
    sort_each_way(&order(rng, len), rng, trace);
}

/// A stable sort must keep the order of equal keys.
fn floats_and_keys(rng: &mut Rng, trace: &mut Trace) {
    let len = rng.usize(..70);
    let mut all = random(rng, len);
    all.sort_by(|&a, &b| {
        f32::from_bits(a & 0xFF00_0000).total_cmp(&f32::from_bits(b & 0xFF00_0000))
    });
    see!(trace, all);
}
