//! Stateless random numbers: the same key gives the same draw in every kernel and on the host.

use bytemuck::{Pod, Zeroable};
pub use slabheap_device::below;

/// 2^32 over the golden ratio: its multiples are spread evenly.
pub const GOLDEN: u32 = 0x9e37_79b9;

/// Scrambles `key`, one to one.
#[inline(always)]
pub fn mix(mut key: u32) -> u32 {
    key = (key ^ key >> 16).wrapping_mul(0x7feb_352d);
    key = (key ^ key >> 15).wrapping_mul(0x846c_a68b);
    key ^ key >> 16
}

/// A size for each index, log-uniform in a range: an octave is drawn, then a size inside it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    min: u32,
    max: u32,
    octaves: u32,
    offset: u32,
}

impl Sizes {
    /// Sizes in `min..=max`, where `1 <= min <= max`.
    pub const fn new(min: u32, max: u32) -> Self {
        let octaves = if min < max {
            ((max - 1) / min).ilog2() + 1
        } else {
            0
        };
        Self {
            min,
            max,
            octaves,
            offset: 0,
        }
    }

    /// The same range with other draws.
    #[must_use]
    pub const fn seeded(mut self, seed: u32) -> Self {
        self.offset = seed.wrapping_mul(GOLDEN);
        self
    }

    /// The random word that decides the size for `index`.
    #[inline(always)]
    pub(crate) fn draw(self, index: u32) -> u32 {
        mix(index.wrapping_add(self.offset))
    }

    /// The size for `index`.
    #[inline(always)]
    pub fn of(self, index: u32) -> u32 {
        if self.octaves == 0 {
            return self.min;
        }
        let random = self.draw(index);
        let low = self.min << below(random, self.octaves);
        low + below(random << 16, low.min(self.max - low) + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::Sizes;

    #[test]
    fn sizes_stay_in_their_range() {
        for (min, max) in [(1, 1), (1, 2), (3, 7), (1024, 1050), (1, u32::MAX)] {
            let sizes = Sizes::new(min, max).seeded(max);
            assert!((0..10_000).all(|index| (min..=max).contains(&sizes.of(index))));
        }
    }

    #[test]
    fn each_octave_is_equally_likely() {
        let sizes = Sizes::new(16, 4096);
        let mut octaves = [0; 9];
        for index in 0..80_000 {
            octaves[(sizes.of(index) / 16).ilog2() as usize] += 1;
        }
        let even = |count| (9_300..10_700).contains(count);
        assert!(octaves[..8].iter().all(even), "{octaves:?}");
    }
}
