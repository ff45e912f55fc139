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

    /// A value that depends on the position and on `seed`, so that a misplaced write shows.
    pub const fn positional(seed: u32) -> Self {
        Self {
            first: crate::bits::scramble(seed),
            step: 0x9e37_79b1,
        }
    }

    /// The word at `index`.
    #[inline(always)]
    pub const fn word(self, index: u64) -> u32 {
        let position = (index as u32).wrapping_add((index >> 32) as u32);
        self.first.wrapping_add(position.wrapping_mul(self.step))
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
pub(crate) struct Quad([u32; 4]);

// Volatile, since LLVM would turn a loop of these into `memset` or `memcpy`, which go byte by
// byte on a GPU.
impl Quad {
    pub const ZERO: Self = Self([0; 4]);

    #[inline(always)]
    pub unsafe fn store(self, to: *mut Self) {
        // SAFETY: the caller passes a writable quad.
        unsafe { to.cast::<u128>().write_volatile(bytemuck::cast(self.0)) };
    }

    #[inline(always)]
    pub unsafe fn copy(from: *const Self, to: *mut Self) {
        type Bytes = core::mem::MaybeUninit<u128>;
        // SAFETY: the caller passes a readable and a writable quad.
        unsafe {
            to.cast::<Bytes>()
                .write_volatile(from.cast::<Bytes>().read())
        };
    }
}

/// Visits this thread's share of `len` words by index: aligned quads, and the words round them.
#[inline(always)]
fn share(words: *const u32, len: u64, mut visit: impl FnMut(u64, bool)) {
    let head = ((words.addr().wrapping_neg() % 16 / 4) as u64).min(len);
    let quads = (len - head) / 4;
    let mut quad = thread::index();
    while quad < quads {
        visit(head + quad * 4, true);
        quad += thread::count();
    }
    if thread::index() == 0 {
        for index in (0..head).chain(head + quads * 4..len) {
            visit(index, false);
        }
    }
}

/// Writes `pattern` to `len` words.
///
/// # Safety
/// The words are aligned and writable, and nothing else uses them meanwhile.
#[inline(always)]
pub unsafe fn fill(words: *mut u32, len: u64, pattern: Pattern) {
    share(words, len, |index, is_quad| {
        // SAFETY: `share` stays in range, aligns quads, and gives each word to one thread.
        unsafe {
            let word = words.add(index as usize);
            if is_quad {
                *word.cast() = Quad([0, 1, 2, 3].map(|i| pattern.word(index + i)));
            } else {
                *word = pattern.word(index);
            }
        }
    });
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
    share(words, len, |index, is_quad| {
        // SAFETY: `share` stays in range and aligns quads.
        unsafe {
            let word = words.add(index as usize);
            if is_quad {
                let Quad(quad) = *word.cast();
                (0..4).for_each(|i| compare(index + i as u64, quad[i]));
            } else {
                compare(index, *word);
            }
        }
    });
    if found.count != 0 {
        // SAFETY: the caller's contract.
        unsafe {
            Word::at(&raw mut (*report).count).add(found.count, Order::Relaxed);
            Word::at(&raw mut (*report).first).max(found.first, Order::Relaxed);
        }
    }
}
