//! Slices, and the loops over them that the compiler unrolls and vectorises.

use alloc::vec::Vec;
use core::hint::black_box;

use fastrand::Rng;

use crate::draw::{bytes, random};
use crate::kind::Plain;
use crate::value::digest;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[programs! { 64 =>
    rearranging::<u8>, rearranging::<[u16; 3]>, rearranging::<u64>, searching, reductions,
    float_reductions, element_wise, adapters, ranges, matrices, substrings,
    optional_fields,
}];

fn numbers<T: Plain>(rng: &mut Rng) -> Vec<T> {
    (0..rng.usize(1..100)).map(|_| random(rng)).collect()
}

fn rearranging<T: Plain>(rng: &mut Rng, trace: &mut Trace) {
    let mut all = numbers::<T>(rng);
    let [a, b] = [(); 2].map(|()| rng.usize(..all.len()));
    all[a..].reverse();
    see!(trace, all);
    all.rotate_left(b);
    see!(trace, all);
    all.swap(a, b);
    all[..a / 2].fill(random(rng));
    all.rchunks_exact_mut(3).for_each(|chunk| chunk.swap(0, 2));
    see!(
        trace,
        all,
        all[..b / 8].repeat(3),
        [&all[a..], &all[..b]].concat()
    );
}

fn searching(rng: &mut Rng, trace: &mut Trace) {
    let (all, wanted) = (numbers::<u8>(rng), rng.u8(..));
    let rising: Vec<_> = (all.iter().zip(0..))
        .map(|(&n, at)| 256 * at + i32::from(n))
        .collect();
    let key = rising[rng.usize(..rising.len())] + rng.i32(-1..2);
    see! { trace,
        all.contains(&wanted), all.iter().position(|&n| n > wanted), all.iter().rposition(|&n| n < 9),
        all.is_ascii(), all[..all.len() / 16].is_sorted(), all.split(|n| n % 8 == 0).count(),
        all.chunk_by(|a, b| a < b).map(<[u8]>::len).max(), all.windows(2).filter(|w| w[0] < w[1]).count(),
        rising.binary_search(&key), rising.partition_point(|&n| n < key), rising[1..].cmp(&rising),
    }
}

/// Several paths meet at each result, and only some of them bring a pointer.
fn substrings(rng: &mut Rng, trace: &mut Trace) {
    type Part = fn(&str, usize) -> Option<&str>;
    let parts: [Part; 4] = [
        |text, at| text.get(at..),
        |text, at| text.get(at + 2..),
        |text, at| text.get(at / 2..at),
        |text, at| Some(text.split_at_checked(at)?.1),
    ];
    for part in black_box(parts) {
        let at = rng.usize(..12);
        see!(trace, at, part("aΣ b語c", at));
    }
}

/// The result's address costs nothing to compute, which invites AMD's back end to compute it early.
fn optional_fields(rng: &mut Rng, trace: &mut Trace) {
    fn tail<'a>(all: &'a [u8; 8], at: usize, len: usize, is_set: &bool) -> Option<&'a [u8]> {
        let is_valid = at == 0
            || if at >= len {
                at == len
            } else {
                *black_box(is_set)
            };
        is_valid.then(|| &all[2..][..black_box(len) % 4])
    }
    let (all, is_set) = (random(rng), rng.bool());
    let tail = black_box(tail as for<'a> fn(&'a _, _, _, &_) -> Option<&'a _>);
    see!(trace, tail(&all, rng.usize(..4), rng.usize(..4), &is_set));
}

fn reductions(rng: &mut Rng, trace: &mut Trace) {
    let (a, b, c) = (numbers::<i8>(rng), numbers::<u16>(rng), numbers::<u64>(rng));
    see! { trace,
        a.iter().map(|&n| i32::from(n)).sum::<i32>(), a.iter().fold(0, |sum: i8, &n| sum.wrapping_add(n)),
        a.iter().min(), b.iter().max(), b.iter().fold(0, |all, n| all ^ n),
        a.iter().zip(&b).map(|(&a, &b)| i64::from(a) * i64::from(b)).sum::<i64>(),
        a.iter().filter(|&&n| n < 0).count(), b.iter().try_fold(0_u16, |sum, &n| sum.checked_add(n >> 6)),
        c.iter().map(|&n| u128::from(n)).sum::<u128>(), c.iter().map(|n| n.count_ones()).sum::<u32>(),
        c.iter().enumerate().min_by_key(|&(_, n)| n % 10),
    }
}

/// The order of the additions shows in the rounding.
fn float_reductions(rng: &mut Rng, trace: &mut Trace) {
    let all: Vec<f32> = numbers::<i32>(rng)
        .into_iter()
        .map(|n| n as f32 / 1e9)
        .collect();
    let kahan = all.iter().fold((0.0_f32, 0.0), |(sum, error), n| {
        let next = sum + (n - error);
        (next, (next - sum) - (n - error))
    });
    see! { trace,
        all.iter().sum::<f32>(), all.iter().product::<f32>(), kahan,
        all.iter().zip(&all[1..]).map(|(a, b)| a * b).sum::<f32>(),
        all.iter().fold(0.0, |sum, &n| sum * 0.7 + f64::from(n)), all.iter().copied().reduce(f32::max),
    }
}

fn element_wise(rng: &mut Rng, trace: &mut Trace) {
    let (mut a, b, mut c) = (numbers::<u8>(rng), numbers::<u8>(rng), numbers::<i16>(rng));
    a.iter_mut()
        .zip(&b)
        .for_each(|(a, &b)| *a = a.saturating_add(b));
    c.iter_mut()
        .zip(&a)
        .for_each(|(c, &a)| *c = (c.wrapping_mul(a.into()) >> 3).max(-99));
    let mut histogram = [0_u8; 16];
    b.iter().for_each(|&n| histogram[usize::from(n >> 4)] += 1);
    see!(trace, a, c, histogram, b.to_ascii_uppercase());
    // Each turn depends on the one before.
    (1..a.len()).for_each(|at| a[at] = a[at].wrapping_add(a[at - 1]));
    see!(
        trace,
        a,
        c.iter().map(|&n| n.clamp(0, 255) as u8).collect::<Vec<_>>()
    );
}

fn adapters(rng: &mut Rng, trace: &mut Trace) {
    let (all, step) = (bytes(rng, 40), rng.usize(1..5));
    let each = || all.iter().copied();
    let running = each().scan(0_u8, |sum, n| {
        *sum = sum.checked_add(n / 16)?;
        Some(*sum)
    });
    see! { trace,
        each().rev().step_by(step).chain(each().skip_while(|&n| n > 40)).collect::<Vec<_>>(),
        each().flat_map(|n| 0..n % 4).rev().collect::<Vec<_>>(), running.collect::<Vec<_>>(),
        each().cycle().skip(step).take(50).partition::<Vec<_>, _>(|n| n % 3 == 0),
        each().map(|n| n.checked_sub(2)).collect::<Option<Vec<_>>>(),
        each().skip(step).cmp(each()),
    }
}

/// Loops that the compiler replaces with a formula, or that end at a type's limit.
fn ranges(rng: &mut Rng, trace: &mut Trace) {
    let (n, start) = (rng.u64(..200), rng.u8(..));
    see! { trace,
        (0..n).sum::<u64>(), (0..=n).map(|n| n * n * n).sum::<u64>(),
        (start..=u8::MAX).fold(0_u8, u8::wrapping_add), (i8::MIN..=start as i8).rev().step_by(7).count(),
        (u128::from(u64::MAX - n)..u128::from(u64::MAX) + 9).sum::<u128>(),
        ('\u{D7F0}'..).nth(n as usize),
    }
}

fn matrices(rng: &mut Rng, trace: &mut Trace) {
    use core::array::from_fn;
    let (a, mut b) = (random::<[[i16; 4]; 4]>(rng), random::<[[i16; 4]; 4]>(rng));
    b[rng.usize(..4)][rng.usize(..4)] = a[rng.usize(..4)][rng.usize(..4)];
    let product: [[i16; 4]; 4] = from_fn(|row| {
        from_fn(|column| {
            (0..4).fold(0_i16, |sum, k| {
                sum.wrapping_add(a[row][k].wrapping_mul(b[k][column]))
            })
        })
    });
    see!(trace, product, digest(&b));
}
