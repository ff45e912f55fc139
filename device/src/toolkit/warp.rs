//! Lanes of one warp acting together. A warp has 32 or 64 lanes.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::arch::{self, Mask};
use crate::thread;

/// A set of lanes of the calling thread's warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lanes(Mask);

impl Lanes {
    /// Bit `n` is set if lane `n` is in the set.
    #[inline(always)]
    #[allow(clippy::unnecessary_cast, reason = "a mask has 32 bits on NVIDIA")]
    pub fn bits(self) -> u64 {
        self.0 as u64
    }

    /// How many lanes there are.
    #[inline(always)]
    pub fn count(self) -> u32 {
        arch::opaque_mask(self.0).count_ones()
    }

    /// Whether there are none.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The lowest lane.
    #[inline(always)]
    pub fn leader(self) -> u32 {
        arch::opaque_mask(self.0.wrapping_sub(1) & !self.0).count_ones()
    }

    /// How many of the lanes are below the calling one.
    #[inline(always)]
    pub fn rank(self) -> u32 {
        (self.0 & arch::lanes_below()).count_ones()
    }

    /// Whether `lane` is in the set.
    #[inline(always)]
    pub fn contains(self, lane: u32) -> bool {
        self.0.checked_shr(lane).is_some_and(|bits| bits & 1 == 1)
    }

    /// The lanes that are in both sets.
    #[inline(always)]
    pub fn and(self, other: Lanes) -> Lanes {
        Lanes(self.0 & other.0)
    }

    /// The set seen from the calling lane, which is bit 0, up to 31 lanes above it.
    #[inline(always)]
    pub(crate) fn seen_from_here(self) -> u32 {
        Lanes(self.0 >> Warp::lane()).bits() as u32
    }

    /// The lanes just above those of the set.
    #[inline(always)]
    pub(crate) fn successors(self) -> Lanes {
        Lanes(self.0 << 1)
    }

    #[inline(always)]
    pub(crate) fn without_leader(self) -> Lanes {
        Lanes(self.0 & self.0.wrapping_sub(1))
    }
}

/// Lanes that have agreed to call the same warp operations in the same order.
#[derive(Clone, Copy, Debug)]
pub struct Warp {
    lanes: Lanes,
    /// Known when compiling: there is one lane, so the operations need no instructions.
    alone: bool,
    // The agreement is between these threads, so the value must not reach another.
    not_send: PhantomData<*const ()>,
}

impl Warp {
    /// Lanes in a warp.
    #[inline(always)]
    pub fn width() -> u32 {
        arch::warp_width()
    }

    /// The calling thread's lane.
    #[inline(always)]
    pub fn lane() -> u32 {
        arch::lane()
    }

    /// The lanes that happen to execute this call together, which may be the caller alone.
    ///
    /// # Safety
    /// All of them must call the same operations on the result, in the same order.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn active() -> Self {
        Self::checked(arch::active())
    }

    /// Runs `body` with the [`active`](Self::active) lanes. Where masks are checked at run time, two
    /// cases get copies of `body` that need no checks: a whole warp, and a lone lane.
    ///
    /// # Safety
    /// As for `active`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn with_active<T>(body: impl Fn(Self) -> T) -> T {
        let active = arch::active();
        if arch::CHECKS_MASKS && active == Mask::MAX {
            body(Self::of(Lanes(Mask::MAX)))
        } else if arch::CHECKS_MASKS && active & active.wrapping_sub(1) == 0 {
            body(Self {
                alone: true,
                ..Self::checked(active)
            })
        } else {
            body(Self::checked(active))
        }
    }

    /// `ptxas` takes a mask from `activemask` to be the same in all lanes that run together, and
    /// checks only one lane's for convergence. But two such groups can mingle at the end of any
    /// branch, and then part of one skips its operations. Adding the lane's own bit changes
    /// nothing, except that the mask seems to depend on the lane and is checked in full.
    #[inline(always)]
    fn checked(active: Mask) -> Self {
        Self::of(Lanes(active | (arch::lanes_below() + 1)))
    }

    /// The calling lane by itself.
    #[inline(always)]
    pub(crate) fn alone() -> Self {
        Self {
            alone: true,
            ..Self::of(Lanes(arch::lanes_below() + 1))
        }
    }

    /// Whether it is known when compiling to have one lane.
    #[inline(always)]
    pub(crate) fn is_alone(self) -> bool {
        self.alone
    }

    /// The same lanes, for code that all copies of a [`with_active`](Self::with_active) share.
    #[inline(always)]
    pub(crate) fn general(self) -> Self {
        Self::of(self.lanes)
    }

    /// Every lane of the warp that exists and has not ended.
    ///
    /// # Safety
    /// All of them must make this call, and the same operations on the result in the same order.
    #[inline(always)]
    pub unsafe fn all() -> Self {
        let first = thread::index_in_block() - Self::lane();
        let present = (thread::block_size() - first).min(Self::width());
        Self::of(Lanes(Mask::MAX >> (Mask::BITS - present))).split(true)
    }

    #[inline(always)]
    fn of(lanes: Lanes) -> Self {
        Self {
            lanes,
            alone: false,
            not_send: PhantomData,
        }
    }

    /// The same, if every lane of the warp takes part. The mask is then a constant, and needs no check.
    #[inline(always)]
    pub(crate) fn as_whole(self) -> Option<Self> {
        let all = Lanes(Mask::MAX >> (Mask::BITS - Self::width()));
        (self.lanes == all).then_some(Self::of(all))
    }

    /// The lanes that take part.
    #[inline(always)]
    pub fn lanes(self) -> Lanes {
        self.lanes
    }

    /// Whether the caller is the lowest lane.
    #[inline(always)]
    pub fn leads(self) -> bool {
        self.lanes.0 & arch::lanes_below() == 0
    }

    /// Waits for all the lanes, and orders their memory accesses.
    #[inline(always)]
    pub fn sync(self) {
        if !self.alone {
            arch::sync_warp(self.lanes.0);
        }
    }

    /// The lanes whose `vote` is true.
    #[inline(always)]
    pub fn ballot(self, vote: bool) -> Lanes {
        if self.alone {
            return Lanes(if vote { self.lanes.0 } else { 0 });
        }
        Lanes(arch::ballot(self.lanes.0, vote)).and(self.lanes)
    }

    /// Parts the lanes by `side`. Each gets those that chose as it did, and the two parts may go
    /// their own ways.
    #[inline(always)]
    pub fn split(self, side: bool) -> Warp {
        let yes = self.ballot(side);
        Self::of(if side {
            yes
        } else {
            Lanes(self.lanes.0 & !yes.0)
        })
    }

    /// Parts the lanes by `key`, as [`split`](Self::split) does by a flag.
    #[inline(always)]
    pub fn split_by(self, key: u64) -> Warp {
        Self::of(self.peers64(key))
    }

    /// The lanes whose `key` equals the caller's.
    #[inline(always)]
    pub fn peers(self, key: u32) -> Lanes {
        if self.alone {
            return self.lanes;
        }
        Lanes(arch::peers(self.lanes.0, key)).and(self.lanes)
    }

    /// [`peers`](Self::peers) for 64 bits.
    #[inline(always)]
    pub fn peers64(self, key: u64) -> Lanes {
        if self.alone {
            return self.lanes;
        }
        Lanes(arch::peers64(self.lanes.0, key)).and(self.lanes)
    }

    /// The `value` of `lane`; an arbitrary number if that lane takes no part.
    #[inline(always)]
    pub fn shuffle(self, value: u32, lane: u32) -> u32 {
        if self.alone {
            return value;
        }
        arch::shuffle(self.lanes.0, value, lane)
    }

    /// [`shuffle`](Self::shuffle) for 64 bits.
    #[inline(always)]
    pub fn shuffle64(self, value: u64, lane: u32) -> u64 {
        let low = self.shuffle(value as u32, lane);
        u64::from(self.shuffle((value >> 32) as u32, lane)) << 32 | u64::from(low)
    }

    /// [`shuffle`](Self::shuffle) for any plain data, four bytes at a time.
    #[inline(always)]
    pub fn shuffle_value<T: Pod>(self, value: T, lane: u32) -> T {
        shuffle_by_words(value, |word| self.shuffle(word, lane))
    }

    /// Runs `make` on the leader of each `group` and gives the group its result. What the leader
    /// acquired, the group has acquired. `group` holds the caller, and its lanes agree on it.
    #[inline(always)]
    pub fn once_per(self, group: Lanes, make: impl FnOnce() -> u64) -> u64 {
        let value = if Self::of(group).leads() { make() } else { 0 };
        self.sync();
        self.shuffle64(value, group.leader())
    }

    /// [`once_per`](Self::once_per) with all the lanes as one group. If `make` panics, they all end.
    #[inline(always)]
    pub fn once(self, make: impl FnOnce() -> u64) -> u64 {
        let value = self.once_per(self.lanes, make);
        crate::runtime::end_if_lanes_failed(self.lanes.0);
        value
    }
}

/// Passes each four bytes of `value` through `shuffle`.
#[inline(always)]
pub(crate) fn shuffle_by_words<T: Pod>(mut value: T, shuffle: impl Fn(u32) -> u32) -> T {
    for bytes in bytemuck::bytes_of_mut(&mut value).chunks_mut(size_of::<u32>()) {
        let mut word = [0; size_of::<u32>()];
        word[..bytes.len()].copy_from_slice(bytes);
        bytes.copy_from_slice(&shuffle(u32::from_ne_bytes(word)).to_ne_bytes()[..bytes.len()]);
    }
    value
}
