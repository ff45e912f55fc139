//! Operations with a constant operand or a known range, which the compiler rewrites.
#![allow(clippy::neg_multiply)]

use crate::Case;

macro_rules! cases {
    ($($t:ty)*; $($signed:ty)*; $($float:ty)*) => {&[
        $(operations! { (a: $t) =>
            (a / 2, a % 2), (a / 3, a % 3), (a / 7, a % 7), (a / 10, a % 10), (a / 64, a % 64),
            (a / <$t>::MAX, a % <$t>::MAX), a / (<$t>::MAX / 2 + 2), a % (<$t>::MAX / 5 * 2),
            (a % 6 == 0, a % 7 == 3), (a.div_euclid(12), a.rem_euclid(12)), <$t>::checked_div(100, a),
            (a.wrapping_mul(3), a.wrapping_mul(<$t>::MAX / 3)), a.checked_mul(10), a.saturating_mul(4),
            (a.saturating_add(100), a.saturating_sub(100), a.overflowing_add(1)),
            (a << 1, a << (<$t>::BITS / 2), a << (<$t>::BITS - 1)),
            (a >> 1, a >> (<$t>::BITS / 2), a >> (<$t>::BITS - 1)),
            (a.rotate_left(1), a.rotate_left(<$t>::BITS / 2), a.rotate_right(<$t>::BITS / 4)),
            // Bit fields, of which the last two reach past the top.
            (a >> 2 & 15, a << 3 >> 5, (a & 0x78) >> 3),
            (a >> (<$t>::BITS - 3) & 0x7F, (a & (<$t>::MAX << (<$t>::BITS - 4))) >> (<$t>::BITS - 2)),
            (a.clamp(0, 127), a.clamp(3, 100), (10..50).contains(&a)),
        },)*
        $(operations! { (a: $signed) =>
            (a / -3, a % -3), (a / -8, a % -8), (a / <$signed>::MIN, a % <$signed>::MIN),
            a.wrapping_mul(-5), a.clamp(-128, 127), a.max(0),
        },)*
        $(operations! { (a: $float) =>
            a / 2.0, a / 3.0, a / -0.1, a / <$float>::MAX, a / <$float>::MIN_POSITIVE, a / 0.0,
            1.0 / a, -1.0 / a, 3.0 / a, a % 1.0, a % 2.0, a % 360.0, a % 0.1, 1e10 % a,
            a * 2.0, a * 0.0, a * -1.0, a * 0.1 + 0.3, a * <$float>::MIN_POSITIVE,
            a + 0.0, a - 0.0, 0.0 - a, -0.0 - a, a + 1e10 - 1e10, a * 3.0 / 3.0,
            a.clamp(0.0, 1.0), a.clamp(-2.0, 0.5), a.max(0.25).min(1.0), a.min(4.0).max(-4.0),
            (a == 0.0, a < 0.0, a.abs() < <$float>::INFINITY), a.copysign(-1.0).to_bits(),
        },)*
        operations! { (a: u128) =>
            (a / 10_u128.pow(19), a % 10_u128.pow(19)), (a / ((1 << 64) + 1), a % ((1 << 61) - 1)),
        },
        // AMD divides such narrow numbers as floats, and multiplies them in 24 bits.
        operations! { (a: u32, b: u32) =>
            (a >> 8).checked_div(b >> 8), (a >> 8).checked_rem(b >> 8), (a >> 9).checked_div(b >> 9),
            (a >> 8).checked_div(b & 0xFF), (a >> 8).wrapping_mul(b >> 8),
            u64::from(a >> 8) * u64::from(b >> 8), u64::from(a).checked_div(u64::from(b) + 1),
        },
        operations! { (a: i32, b: i32) =>
            (a >> 8).checked_div(b >> 8), (a >> 8).checked_rem(b >> 8), (a >> 9).checked_div(b >> 9),
            (a >> 8).wrapping_mul(b >> 8), i64::from(a >> 8) * i64::from(b >> 8),
            i64::from(a).checked_rem(b.into()),
        },
    ]};
}

pub const CASES: &[&[Case]] = cases! {
    u8 u16 u32 u64 u128 i8 i16 i32 i64 i128; i8 i16 i32 i64 i128; f32 f64
};
