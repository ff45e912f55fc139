//! Address arithmetic, which the GPU back ends rewrite more boldly than a CPU's does.
//!
//! They derive one address from another, move constants out of indices, and narrow pointers to the
//! stack and to shared memory to 32 bits. Each is wrong if an index wraps.

use core::hint::black_box;

use crate::{Case, block};

/// The distances in bytes from a pointer to the elements at `indices`, which may lie anywhere.
#[inline(always)]
fn offsets<const N: usize>(base: *const u32, indices: [isize; N]) -> [usize; N] {
    let pointers = black_box(indices.map(|index| base.wrapping_offset(index)));
    pointers.map(|pointer| pointer.addr().wrapping_sub(base.addr()))
}

/// A pointer of which the compiler knows nothing.
#[inline(always)]
fn unknown() -> *const u32 {
    black_box(core::ptr::without_provenance(1 << 40))
}

/// Reads a table at an index of either sign.
#[inline(always)]
fn look_up(index: i8) -> u16 {
    static TABLE: [u16; 256] = {
        let (mut table, mut index) = ([0; 256], 0);
        while index < table.len() {
            table[index] = 3 * index as u16;
            index += 1;
        }
        table
    };
    TABLE[(128 + isize::from(index)) as usize]
}

macro_rules! cases {
    ($($t:ty)*) => {&[
        $(operations! { (a: $t) =>
            offsets(unknown(), [a, a.wrapping_add(1)].map(|index| index as isize)),
            offsets(unknown(), [a, a.wrapping_sub(100)].map(|index| index as isize)),
            offsets(unknown(), [a, a ^ 1, a | 1, !a].map(|index| index as isize)),
            offsets(unknown(), [a, a ^ (1 << (<$t>::BITS - 1))].map(|index| index as isize)),
            offsets(unknown(), [2, 3, 4].map(|stride| a.wrapping_mul(stride) as isize)),
            offsets(black_box([0; 4]).as_ptr(), [a as isize, (a as isize).wrapping_neg()]),
            block::with_shared(|words| offsets(words.cast(), [a as isize, -1])),
        },
        operations! { (a: $t, b: $t) =>
            offsets(unknown(), [a < b, a >= b].map(|is_back| -isize::from(is_back))),
            offsets(unknown(), [0, 1].map(|more| a.wrapping_add(b).wrapping_add(more) as isize)),
            [0, 1].map(|more| (a.wrapping_add(more) as i64).wrapping_mul(b as i64)),
        },)*
        operations! { (a: i8) =>
            (look_up(a), look_up(a.wrapping_add(1))),
            (0..a as u8 % 9).fold(0, |sum, more| sum ^ look_up(a.wrapping_add(more as i8))),
        },
    ]};
}

pub const CASES: &[&[Case]] = cases!(i8 u16 i32 u32 i64);
