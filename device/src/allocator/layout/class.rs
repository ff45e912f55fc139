//! Size classes.

use crate::arch::{divide_small, opaque};

/// Every block starts and ends on a multiple of this many bytes.
pub const GRANULE: usize = 16;

/// The size of the slots of a slab.
///
/// Classes go in steps of 16 bytes up to 256, then eight to a doubling up to 512 KiB, but 32
/// between 1 and 2 KiB. A size that is a multiple of a power of two has a class that is one too,
/// which is all that alignment needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    granules: u32,
}

/// The doubling, counted from that of 128 bytes, that has four times as many classes.
const FINE_OCTAVE: u32 = 3;
const EXTRA_FINE_CLASSES: u32 = 24;

impl Class {
    /// How many classes there are.
    pub const COUNT: u32 = 128;

    /// The class of one granule.
    pub const SMALLEST: Self = Self { granules: 1 };

    /// The smallest class that holds `size` bytes, from 1 to 512 KiB.
    #[inline(always)]
    pub fn of(size: u32) -> Self {
        Self::with_number((size - 1) / GRANULE as u32).0
    }

    /// The smallest class that has the granule numbered `last`, and the class's number.
    #[inline(always)]
    pub(crate) fn with_number(last: u32) -> (Self, u32) {
        let octave = (last | 8).ilog2() - 3;
        let shift = if octave == FINE_OCTAVE { 1 } else { octave };
        let skipped = if octave > FINE_OCTAVE {
            EXTRA_FINE_CLASSES
        } else {
            0
        };
        let first = if octave == FINE_OCTAVE {
            0
        } else {
            octave * 8 + skipped
        };
        let step = last >> shift;
        (
            Self {
                granules: (step + 1).wrapping_shl(shift),
            },
            first + step,
        )
    }

    /// The class with this [`number`](Self::number).
    #[inline(always)]
    pub fn numbered(number: u32) -> Self {
        let granules = match number {
            32..64 => (number + 1) * 2,
            _ => {
                let coarse = if number < 32 {
                    number
                } else {
                    number - EXTRA_FINE_CLASSES
                };
                let shift = (coarse / 8).saturating_sub(1);
                (coarse - shift * 8 + 1) << shift
            }
        };
        Self { granules }
    }

    #[inline(always)]
    pub(super) const fn from_granules(granules: u32) -> Self {
        Self { granules }
    }

    /// The class's place in order of size, below [`COUNT`](Self::COUNT).
    #[inline(always)]
    pub fn number(self) -> u32 {
        Self::with_number(self.granules() - 1).1
    }

    /// The slot size in granules.
    #[inline(always)]
    pub fn granules(self) -> u32 {
        opaque(self.granules)
    }

    /// The slot size in bytes.
    #[inline(always)]
    pub fn size(self) -> u32 {
        self.granules().wrapping_mul(GRANULE as u32)
    }

    /// How many whole slots fit in `bytes`, which is at most 16 MiB.
    #[inline(always)]
    pub fn slots_in(self, bytes: u32) -> u32 {
        divide_small(bytes / GRANULE as u32, self.granules())
    }
}

#[cfg(test)]
mod tests {
    use super::Class;

    #[test]
    fn every_size_has_the_smallest_class_that_holds_it() {
        let mut number = 0;
        for size in 1..=512 << 10 {
            number += u32::from(size > Class::numbered(number).size());
            let class = Class::of(size);
            assert_eq!(
                (class, class.number()),
                (Class::numbered(number), number),
                "{size}"
            );
            assert!(
                class.size().trailing_zeros() >= size.trailing_zeros(),
                "{size}"
            );
        }
        assert_eq!(number + 1, Class::COUNT);
    }
}
