//! Reducing and scanning over a warp.
//!
//! Every lane of the warp that has not ended must make the call, or the warp may hang. `combine`
//! must be associative. It need not be commutative: it gets the lower lanes' value first. If a lane
//! has panicked, the others end.

use bytemuck::Pod;

use super::Scan;
use crate::{Warp, runtime};

/// The lanes' values, combined. Every lane gets the result.
#[inline(always)]
pub fn reduce<T: Pod>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let Some(warp) = whole_warp() else {
        return scan_with_gaps(value, &combine).1;
    };
    let lane = Warp::lane();
    for distance in distances() {
        let other = warp.shuffle_value(value, lane ^ distance);
        value = match lane & distance {
            0 => combine(value, other),
            _ => combine(other, value),
        };
    }
    value
}

/// The prefixes of the lanes' values. `identity` is the value that `combine` changes nothing with.
#[inline(always)]
pub fn scan<T: Pod>(value: T, identity: T, combine: impl Fn(T, T) -> T) -> Scan<T> {
    let (exclusive, total) = match whole_warp() {
        Some(warp) => scan_whole(warp, value, &combine),
        None => scan_with_gaps(value, &combine),
    };
    let exclusive = exclusive.unwrap_or(identity);
    Scan {
        exclusive,
        inclusive: combine(exclusive, value),
        total,
    }
}

#[inline(always)]
fn whole_warp() -> Option<Warp> {
    // SAFETY: only plain data is exchanged, so a lane that stays away can do no more than hang them.
    unsafe { Warp::all() }.as_whole()
}

#[inline(always)]
fn distances() -> impl Iterator<Item = u32> {
    (0..Warp::width().ilog2()).map(|step| 1 << step)
}

/// The exclusive prefix, unless the lane is the first, and the total.
#[inline(always)]
fn scan_whole<T: Pod>(warp: Warp, mut value: T, combine: impl Fn(T, T) -> T) -> (Option<T>, T) {
    let lane = Warp::lane();
    for distance in distances() {
        let earlier = warp.shuffle_value(value, lane.wrapping_sub(distance));
        if lane >= distance {
            value = combine(earlier, value);
        }
    }
    let before = warp.shuffle_value(value, lane.wrapping_sub(1));
    let total = warp.shuffle_value(value, Warp::width() - 1);
    ((lane != 0).then_some(before), total)
}

/// As [`scan_whole`], where lanes have ended or do not exist. It takes them one by one.
#[inline(always)]
fn scan_with_gaps<T: Pod>(value: T, combine: impl Fn(T, T) -> T) -> (Option<T>, T) {
    core::hint::cold_path();
    runtime::end_if_failed();
    // SAFETY: as in `whole_warp`.
    let warp = unsafe { Warp::all() };
    let mut total = warp.shuffle_value(value, warp.lanes().leader());
    let (mut before, mut rest) = (None, warp.lanes().without_leader());
    while !rest.is_empty() {
        if rest.leader() == Warp::lane() {
            before = Some(total);
        }
        total = combine(total, warp.shuffle_value(value, rest.leader()));
        rest = rest.without_leader();
    }
    (before, total)
}
