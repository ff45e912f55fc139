//! Short arrays of narrow numbers, which the compiler packs into registers as vectors.

use core::array::from_fn;

use crate::Case;

#[inline(always)]
fn zip<T: Copy, R, const N: usize>(a: [T; N], b: [T; N], each: impl Fn(T, T) -> R) -> [R; N] {
    from_fn(|lane| each(a[lane], b[lane]))
}

macro_rules! cases {
    ($([$t:ty; $n:literal])*; $([$float:ty; $m:literal])*) => {&[
        $(operations! { (a: [$t; $n], b: [$t; $n]) =>
            zip(a, b, <$t>::wrapping_add), zip(a, b, <$t>::wrapping_sub), zip(a, b, <$t>::wrapping_mul),
            zip(a, b, <$t>::saturating_add), zip(a, b, <$t>::saturating_sub),
            zip(a, b, <$t>::min), zip(a, b, <$t>::max), zip(a, b, <$t>::abs_diff), zip(a, b, <$t>::midpoint),
            zip(a, b, |a, b| a.wrapping_shl(b as u32)), zip(a, b, |a, b| a.wrapping_shr(b as u32)),
            zip(a, b, |a, b| if a < b { a ^ b } else { !b }), zip(a, b, |a, b| a / 7 ^ b >> 3),
            zip(a, b, |a, b| (a as i32).wrapping_mul(b as i32)).into_iter().fold(0, i32::wrapping_add),
            zip(a, b, |a, b| a.abs_diff(b) as u32).into_iter().fold(0, u32::wrapping_add),
            from_fn::<_, $n, _>(|lane| if lane % 2 == 0 { a[$n - 1 - lane] } else { b[lane / 2] }),
            (a == b, a.cmp(&b)), a[b[0] as usize % $n],
            { let mut a = a; a[b[0] as usize % $n] = b[1]; a },
        },
        operations! { (a: [$t; $n]) =>
            a.map(<$t>::wrapping_neg), a.map(<$t>::swap_bytes), a.map(|a| a.count_ones() as $t),
            a.map(|a| a.rotate_left(3)), a.map(|a| a as i8), a.map(|a| a as i16), a.map(|a| a as f32),
            a.into_iter().max(), a.into_iter().fold(0, <$t>::wrapping_add), a.contains(&0),
        },)*
        $(operations! { (a: [$float; $m], b: [$float; $m]) =>
            zip(a, b, |a, b| a + b), zip(a, b, |a, b| a * b), zip(a, b, |a, b| a / b),
            zip(a, b, |a, b| a * b + a), zip(a, b, |a, b| a % b), zip(a, b, |a, b| a.max(b) + 0.0),
            zip(a, b, |a, b| (-a).copysign(b).to_bits()), zip(a, b, |a, b| u8::from(a < b)),
            zip(a, b, |a, b| a * b).into_iter().sum::<$float>(), zip(a, b, |a, b| (a - b) as i16),
        },)*
    ]};
}

pub const CASES: &[&[Case]] = cases! {
    [u8; 8] [i8; 4] [u16; 2] [i16; 4] [u32; 2]; [f32; 4] [f64; 2]
};
