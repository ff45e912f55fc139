//! Every operation on integers of every width.

use core::num::NonZero;

use crate::Case;

/// `$t` is the type, and `$other` that of the same width and the other sign.
macro_rules! either_sign {
    (unary $t:ty) => {
        operations! { (a: $t) =>
            !a, a.wrapping_neg(), a.checked_neg(), a.overflowing_neg(),
            a.count_ones(), a.count_zeros(), a.leading_zeros(), a.leading_ones(),
            a.trailing_zeros(), a.trailing_ones(), a.swap_bytes(), a.reverse_bits(),
            a.checked_ilog2(), a.checked_ilog10(), (a >= 1).then(|| a.isqrt()),
            NonZero::new(a).map(|a| (a.leading_zeros(), a.trailing_zeros())),
            a & a.wrapping_neg(), a & a.wrapping_sub(1),
        }
    };
    (binary $t:ty) => {
        operations! { (a: $t, b: $t) =>
            a & b, a | b, a ^ b, a & !b, a | !b, !(a ^ b),
            a == b, a != b, a < b, a <= b, a > b, a >= b, a.cmp(&b), a.min(b), a.max(b),
            a.wrapping_add(b), a.checked_add(b), a.saturating_add(b), a.overflowing_add(b),
            a.wrapping_sub(b), a.checked_sub(b), a.saturating_sub(b), a.overflowing_sub(b),
            a.wrapping_mul(b), a.checked_mul(b), a.saturating_mul(b), a.overflowing_mul(b),
            a.checked_div(b), a.checked_rem(b), a.checked_div(b).zip(a.checked_rem(b)),
            a.checked_div_euclid(b).zip(a.checked_rem_euclid(b)),
            (b != 0).then(|| (a.overflowing_div(b), a.wrapping_rem(b), a.saturating_div(b))),
            a.abs_diff(b), a.midpoint(b), a.checked_ilog(b),
        }
    };
    (count $t:ty) => {
        operations! { (a: $t, n: u32) =>
            a.wrapping_shl(n), a.checked_shl(n), a.overflowing_shl(n), a.unbounded_shl(n),
            a.wrapping_shr(n), a.checked_shr(n), a.overflowing_shr(n), a.unbounded_shr(n),
            a.rotate_left(n), a.rotate_right(n), a.wrapping_shr(n) & 1 == 1,
            a.wrapping_pow(n), a.checked_pow(n), a.saturating_pow(n), a.overflowing_pow(n),
        }
    };
    // Shapes that the back ends have single instructions for.
    (ternary $t:ty) => {
        operations! { (a: $t, b: $t, c: $t) =>
            a.wrapping_mul(b).wrapping_add(c), a.wrapping_add(b).wrapping_add(c),
            a & b | !a & c, a.min(b).min(c), a.max(b).max(c), a.clamp(b.min(c), b.max(c)),
            if a < b { c } else { a.wrapping_sub(b) }, (a, b).cmp(&(b, c)),
            a.wrapping_shl(c as u32) | b.unbounded_shr(<$t>::BITS - c as u32 % <$t>::BITS),
            a.wrapping_shr(b as u32) & <$t>::wrapping_shl(1, c as u32).wrapping_sub(1),
            // The sum may have bits above its width in its register, which must not count.
            (a.wrapping_add(b) >> 1, a.wrapping_add(b) < c, a.wrapping_add(b).checked_div(c)),
        }
    };
}

macro_rules! unsigned {
    ($($t:ty, $signed:ty;)*) => {&[$(
        either_sign!(unary $t),
        either_sign!(binary $t),
        either_sign!(count $t),
        either_sign!(ternary $t),
        operations! { (a: $t) => a.is_power_of_two(), a.checked_next_power_of_two() },
        operations! { (a: $t, b: $t) =>
            (b != 0).then(|| a.div_ceil(b)), a.checked_next_multiple_of(b), a.is_multiple_of(b),
            a.checked_signed_diff(b), a.carrying_mul(b, 0).1,
        },
        operations! { (a: $t, b: $signed) =>
            a.overflowing_add_signed(b), a.saturating_add_signed(b),
            a.overflowing_sub_signed(b), a.saturating_sub_signed(b),
        },
        operations! { (a: $t, b: $t, c: $t) =>
            a.carrying_add(b, c & 1 == 1), a.borrowing_sub(b, c & 1 == 1),
            a.carrying_mul_add(b, c, a),
        },
    )*]};
}

/// `$wide` holds the product of two of `$t`, if any type does.
macro_rules! signed {
    ($($t:ty, $unsigned:ty, $wide:ty;)*) => {&[$(
        either_sign!(unary $t),
        either_sign!(binary $t),
        either_sign!(count $t),
        either_sign!(ternary $t),
        operations! { (a: $t) =>
            a.wrapping_abs(), a.checked_abs(), a.saturating_abs(), a.unsigned_abs(),
            a.saturating_neg(), a.signum(), a.is_negative(), a.wrapping_abs().wrapping_neg(),
            <$wide>::from(a.wrapping_neg()), <$wide>::from(a.wrapping_abs()),
        },
        operations! { (a: $t, b: $t) =>
            <$wide>::from(a).wrapping_mul(b.into()),
            <$wide>::from(a).wrapping_mul(b.into()).unbounded_shr(<$t>::BITS) as $t,
            <$wide>::from(a).wrapping_mul(b as $unsigned as $wide),
            <$wide>::from(a).checked_div(b.into()),
        },
        operations! { (a: $t, b: $unsigned) =>
            a.overflowing_add_unsigned(b), a.saturating_add_unsigned(b),
            a.overflowing_sub_unsigned(b), a.saturating_sub_unsigned(b),
        },
    )*]};
}

pub const UNSIGNED: &[&[Case]] = unsigned! {
    u8, i8; u16, i16; u32, i32; u64, i64; u128, i128;
};

pub const SIGNED: &[&[Case]] = signed! {
    i8, u8, i16; i16, u16, i32; i32, u32, i64; i64, u64, i128; i128, u128, i128;
};
