//! Filling memory and verifying it on the device. Every thread of the grid calls, in any shape.

use bytemuck::{Pod, Zeroable};

use crate::atomic::{Order, Word};
use crate::thread;

/// What each 32-bit word of a range holds.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Pattern {
    first: u32,
    step: u32,
}

impl Pattern {
    /// The same value in every word.
    pub const fn value(value: u32) -> Self {
        Self {
            first: value,
            step: 0,
        }
    }

    /// A value that depends on the position and on `seed`, so that a misplaced write shows. It
    /// repeats every 2^32 words.
    pub const fn positional(seed: u32) -> Self {
        Self {
            first: crate::bits::scramble(seed),
            step: 0x9e37_79b1,
        }
    }

    /// The word at `index`.
    #[inline(always)]
    pub const fn word(self, index: u64) -> u32 {
        self.first
            .wrapping_add((index as u32).wrapping_mul(self.step))
    }

    #[inline(always)]
    fn quad(self, index: u64) -> Quad {
        Quad(core::array::from_fn(|word| self.word(index + word as u64)))
    }
}

/// What [`verify`] found. It starts as all zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Mismatches {
    count: u64,
    /// Inverted, so that zero means none and the first is the maximum.
    first: u64,
}

impl Mismatches {
    /// How many words were wrong.
    pub const fn count(self) -> u64 {
        self.count
    }

    /// The index of the first wrong word.
    pub const fn first(self) -> Option<u64> {
        if self.count == 0 {
            None
        } else {
            Some(!self.first)
        }
    }
}

/// Four words that move in one instruction.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
struct Quad([u32; 4]);

/// Quads that a thread has in flight at once.
const QUADS: usize = 4;

/// The words of a range that one thread fills or verifies.
struct Share {
    /// The words before the first aligned quad.
    head: u64,
    /// Tiles of [`QUADS`] quads for each thread of a block. Blocks take turns at them.
    tiles: u64,
    tile_words: u64,
}

impl Share {
    #[inline(always)]
    fn of(words: *const u32, len: u64) -> Self {
        let head = ((words.addr().wrapping_neg() % 16 / 4) as u64).min(len);
        // A block's size rounded up to a power of two saves a 64-bit division.
        let tile_words = u64::from(thread::block_size().next_power_of_two()) * QUADS as u64 * 4;
        Self {
            head,
            tiles: (len - head) >> tile_words.trailing_zeros(),
            tile_words,
        }
    }

    /// Visits the index of the first word of each of the thread's quads, [`QUADS`] at a time.
    #[inline(always)]
    fn for_each_quads(&self, mut visit: impl FnMut([u64; QUADS])) {
        let (places, mut tile) = (self.tile_words as u32 / QUADS as u32, thread::block_index());
        while tile < self.tiles {
            let mut place = thread::index_in_block() * 4;
            while place < places {
                let first = self.head + tile * self.tile_words + u64::from(place);
                visit(core::array::from_fn(|quad| {
                    first + u64::from(quad as u32 * places)
                }));
                place += thread::block_size() * 4;
            }
            tile += thread::grid_dim().volume();
        }
    }

    /// Visits the thread's words before and after the tiles.
    #[inline(always)]
    fn for_each_word(&self, len: u64, mut visit: impl FnMut(u64)) {
        let (tiled, mut loose) = (self.tiles * self.tile_words, thread::index());
        while loose < len - tiled {
            visit(if loose < self.head {
                loose
            } else {
                loose + tiled
            });
            loose += thread::count();
        }
    }
}

/// How many threads [`fill`] and [`verify`] are fastest with, for `len` words.
pub const fn threads_for(len: u64) -> u64 {
    len / (QUADS as u64 * 4 * 2) + 1
}

/// Writes `pattern` to `len` words.
///
/// # Safety
/// The words are aligned and writable, and nothing else uses them meanwhile.
#[inline(always)]
pub unsafe fn fill(words: *mut u32, len: u64, pattern: Pattern) {
    let share = Share::of(words, len);
    // SAFETY: a share stays in range, aligns its quads, and has no word in common with another.
    unsafe {
        share.for_each_quads(|quads| {
            quads
                .iter()
                .for_each(|&index| *words.add(index as usize).cast() = pattern.quad(index));
        });
        share.for_each_word(len, |index| {
            *words.add(index as usize) = pattern.word(index)
        });
    }
}

/// Adds the words that differ from `pattern` to `report`.
///
/// # Safety
/// The words are aligned and readable. `report` is in global memory, and only this uses it.
#[inline(always)]
pub unsafe fn verify(words: *const u32, len: u64, pattern: Pattern, report: *mut Mismatches) {
    let mut found = Mismatches::default();
    let mut compare = |index: u64, word: u32| {
        if word != pattern.word(index) {
            found = Mismatches {
                count: found.count + 1,
                first: found.first.max(!index),
            };
        }
    };
    let share = Share::of(words, len);
    // SAFETY: a share stays in range and aligns its quads.
    unsafe {
        share.for_each_quads(|quads| {
            let seen: [Quad; QUADS] =
                core::array::from_fn(|quad| *words.add(quads[quad] as usize).cast());
            let differences = |quad: usize| {
                (0..4).fold(0, |any, word| {
                    any | (seen[quad].0[word] ^ pattern.quad(quads[quad]).0[word])
                })
            };
            if (0..QUADS).fold(0, |any, quad| any | differences(quad)) != 0 {
                // Rare, so reading again is cheaper than keeping the words at hand.
                for word in 0..QUADS as u64 * 4 {
                    let index = quads[0] + word / 4 * (quads[1] - quads[0]) + word % 4;
                    compare(index, words.add(index as usize).read_volatile());
                }
            }
        });
        share.for_each_word(len, |index| compare(index, *words.add(index as usize)));
    }
    if found.count != 0 {
        // SAFETY: the caller's contract.
        unsafe {
            Word::at(&raw mut (*report).count).add(found.count, Order::Relaxed);
            Word::at(&raw mut (*report).first).max(found.first, Order::Relaxed);
        }
    }
}
