//! Bit tricks that the bitmaps share.

use crate::arch::{self, opaque};

/// `count` bits from bit `first` on, cut off at the end of the word.
#[inline(always)]
pub const fn span32(first: u32, count: u32) -> u32 {
    (!u32::MAX.unbounded_shl(count)).wrapping_shl(first)
}

/// An optional number. `Option`'s payload is undefined for `None`, and in PTX an undefined value
/// keeps a register busy all the way from the kernel's entry.
#[derive(Clone, Copy)]
pub struct Maybe(u32);

impl Maybe {
    pub const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub const fn some(value: u32) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get(self) -> Option<u32> {
        let value = opaque(self.0);
        (value != u32::MAX).then_some(value)
    }
}

/// The position of set bit number `n`, counted from 0. `bits` has more than `n` set.
#[inline(always)]
pub fn nth_set(bits: u64, mut n: u32) -> u32 {
    let (mut half, mut position) = (bits as u32, 0);
    if n >= half.count_ones() {
        n -= half.count_ones();
        (half, position) = ((bits >> 32) as u32, 32);
    }
    for step in 0..5 {
        let width = 16 >> step;
        let below = (half & span32(0, width)).count_ones();
        if n >= below {
            n -= below;
            half >>= width;
            position += width;
        }
        position = opaque(position);
    }
    position
}

/// The next value of a cheap pseudo-random sequence, whose high bits are the good ones.
#[inline(always)]
pub const fn scramble(seed: u32) -> u32 {
    (seed ^ (seed >> 15))
        .wrapping_mul(0x2c1b_3c6d)
        .wrapping_add(0x9e37_79b9)
}

/// Scales the high bits of `random` to a number below `bound`.
#[inline(always)]
pub const fn below(random: u32, bound: u32) -> u32 {
    ((random as u64 * bound as u64) >> 32) as u32
}

/// `value` rounded down to a multiple of `unit`. 0 counts as 1.
#[inline(always)]
pub fn round_down(value: u32, unit: u32) -> u32 {
    if unit <= 1 {
        return value;
    }
    core::hint::cold_path();
    value - value % unit
}

/// A number that differs from warp to warp and from moment to moment.
#[inline(always)]
pub fn seed() -> u32 {
    scramble(arch::clock() as u32 ^ arch::multiprocessor() << 22 ^ arch::warp_slot() << 16)
}

/// 1, which `ptxas` cannot tell. It would unroll a loop with a constant step, and spill.
#[inline(always)]
pub fn unknown_one() -> u32 {
    (arch::lanes_below() + 1).count_ones()
}

#[cfg(test)]
mod tests {
    #[test]
    fn nth_set_finds_every_bit() {
        for bits in [1, 1 << 63, u64::MAX, 0xf0f0_0001_8000_0a10] {
            let positions = (0..64).filter(|position| bits >> position & 1 == 1);
            for (n, position) in (0..).zip(positions) {
                assert_eq!(super::nth_set(bits, n), position);
            }
        }
    }
}
