//! Warp operations that name their lanes by a mask of 32 bits. A wave of 64 lanes counts as two
//! warps.
//!
//! If a lane of the mask has panicked, the others end.

use bytemuck::Pod;

use crate::Warp;
use crate::arch::{self, Mask};
use crate::runtime::end_if_lanes_failed;
use crate::toolkit::warp::shuffle_by_words;

/// The lane of the hardware's warp that is lane 0 here.
#[inline(always)]
fn first_lane() -> u32 {
    arch::lane() & (Mask::BITS - u32::BITS)
}

#[inline(always)]
#[allow(clippy::unnecessary_cast, reason = "a mask has 32 bits on NVIDIA")]
fn narrow(lanes: Mask) -> u32 {
    (lanes >> first_lane()) as u32
}

#[inline(always)]
fn among<T>(mask: u32, operation: impl FnOnce(Mask) -> T) -> T {
    let lanes = (mask as Mask) << first_lane();
    let result = operation(lanes);
    end_if_lanes_failed(lanes);
    result
}

/// The calling thread's lane.
#[inline(always)]
pub fn lane_id() -> u32 {
    arch::lane() - first_lane()
}

/// The lanes that happen to execute this call together.
#[inline(always)]
#[track_caller]
pub fn activemask() -> u32 {
    // SAFETY: no operation is called on the result.
    (unsafe { Warp::active() }.lanes().bits() >> first_lane()) as u32
}

/// Defines functions that all have the contract of a warp operation.
macro_rules! operations {
    ($($(#[$doc:meta])* fn $name:ident $(<$T:ident>)? ($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// The caller is in `mask`, and each lane of it that has not ended makes the same call.
        #[inline(always)]
        pub unsafe fn $name $(<$T: Pod>)? ($($parameters)*) -> $result $body
    )*};
}

operations! {
    /// Waits for the lanes, and orders their memory accesses.
    fn sync_warp(mask: u32) -> () {
        among(mask, |lanes| { arch::sync_warp(lanes); })
    }

    /// The lanes whose `predicate` is true.
    fn warp_vote_ballot(mask: u32, predicate: bool) -> u32 {
        ballot(mask, predicate)
    }

    /// Whether `predicate` is true in any lane.
    fn warp_vote_any(mask: u32, predicate: bool) -> bool {
        ballot(mask, predicate) != 0
    }

    /// Whether `predicate` is true in every lane.
    fn warp_vote_all(mask: u32, predicate: bool) -> bool {
        ballot(mask, !predicate) == 0
    }

    /// The lanes whose `value`, of at most 8 bytes, has the same bits as the caller's.
    fn warp_match_any<T>(mask: u32, value: T) -> u32 {
        peers(mask, value)
    }

    /// `mask`, if `value` has the same bits in every lane.
    fn warp_match_all<T>(mask: u32, value: T) -> Option<u32> {
        (peers(mask, value) == ballot(mask, true)).then_some(mask)
    }

    /// The `value` of lane `index` in the caller's section of `width` lanes.
    /// The flag is always true. Panics unless `width` is a power of two up to 32.
    fn warp_shuffle_idx<T>(mask: u32, value: T, index: u32, width: u32) -> (T, bool) {
        shuffle(mask, value, width, |section| Some(section.start + index % width))
    }

    /// The `value` of the lane `delta` below and true, or the caller's own and false if that lane
    /// is not in its section. Otherwise as [`warp_shuffle_idx`].
    fn warp_shuffle_up<T>(mask: u32, value: T, delta: u32, width: u32) -> (T, bool) {
        shuffle(mask, value, width, |section| lane_id().checked_sub(delta).filter(|lane| section.contains(lane)))
    }

    /// As [`warp_shuffle_up`], from the lane `delta` above.
    fn warp_shuffle_down<T>(mask: u32, value: T, delta: u32, width: u32) -> (T, bool) {
        shuffle(mask, value, width, |section| lane_id().checked_add(delta).filter(|lane| section.contains(lane)))
    }

    /// As [`warp_shuffle_up`], from the lane whose id differs in the bits of `lane_mask`. That lane
    /// may also be in an earlier section.
    fn warp_shuffle_xor<T>(mask: u32, value: T, lane_mask: u32, width: u32) -> (T, bool) {
        shuffle(mask, value, width, |section| Some(lane_id() ^ lane_mask).filter(|&lane| lane < section.end))
    }
}

#[inline(always)]
fn ballot(mask: u32, predicate: bool) -> u32 {
    narrow(among(mask, |lanes| arch::ballot(lanes, predicate)))
}

#[inline(always)]
fn peers<T: Pod>(mask: u32, value: T) -> u32 {
    const { assert!(size_of::<T>() <= 8, "lanes compare at most 8 bytes") };
    let mut key = 0;
    bytemuck::bytes_of_mut(&mut key)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    narrow(among(mask, |lanes| arch::peers64(lanes, key)))
}

/// `source` chooses a lane, given the lanes of the caller's section.
#[inline(always)]
fn shuffle<T: Pod>(
    mask: u32,
    value: T,
    width: u32,
    source: impl FnOnce(core::ops::Range<u32>) -> Option<u32>,
) -> (T, bool) {
    assert!(
        width.is_power_of_two() && width <= u32::BITS,
        "a shuffle's width must be a power of two up to 32"
    );
    let start = lane_id() & !(width - 1);
    let source = source(start..start + width);
    let lane = first_lane() + source.unwrap_or(lane_id());
    let value = among(mask, |lanes| {
        shuffle_by_words(value, |word| arch::shuffle(lanes, word, lane))
    });
    (value, source.is_some())
}
