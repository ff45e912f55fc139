//! Every operation that `core` has on floats.
//!
//! Rust leaves open which NaN arithmetic gives, and which zero `min` and `max` do. Adding 0.0 makes
//! either zero positive. Moves, negation, `abs` and `copysign` must keep a NaN's payload.
#![allow(clippy::double_comparisons, clippy::neg_cmp_op_on_partial_ord)]

use core::hint::black_box;

use crate::Case;

macro_rules! cases {
    ($($t:ty)*) => {&[$(
        operations! { (a: $t) =>
            (-a).to_bits(), a.abs().to_bits(), (-a.abs()).to_bits(), black_box(a).to_bits(),
            (-black_box(-a)).to_bits(), <$t>::from_bits(a.to_bits() ^ 1 << (8 * size_of::<$t>() - 1)).to_bits(),
            // The low bits of a result, stored.
            (!a.is_nan()).then(|| [a * a, a + a, a / 3.0].map(<$t>::to_bits)).map(|[x, y, z]| {
                (*black_box(&(x as u8)), *black_box(&(y as u16)), *black_box(&(z as u32)))
            }),
            a.signum(), a.recip(), a.to_degrees(), a.to_radians(), a.next_up(), a.next_down(),
            a.classify() as u8, a.is_nan(), a.is_infinite(), a.is_finite(), a.is_normal(),
            a.is_subnormal(), a.is_sign_negative(), a * a, a + a, a - a, a / a,
        },
        operations! { (a: $t, b: $t) =>
            a + b, a - b, a * b, a / b, a % b, -a + b, -(a - b), -(a * b), -a / b.abs(),
            a == b, a != b, a < b, a <= b, a > b, a >= b, !(a < b), !(a >= b), a < b || a > b,
            a.is_nan() || b.is_nan(), a.partial_cmp(&b), a.total_cmp(&b),
            a.min(b) + 0.0, a.max(b) + 0.0, a.abs().max(b.abs()),
            a.copysign(b).to_bits(), a.copysign(-b).to_bits(), a.midpoint(b),
            // These look like `min` and `max`, but differ at NaN and at zero.
            (if a < b { a } else { b }).to_bits(), (if a > b { a } else { b }).to_bits(),
            (if a <= b { a } else { b }).to_bits(), (if a < b { b } else { a }).to_bits(),
            (if b < 0.0 { -a } else { a }).to_bits(), (if b < 0.0 { a.abs() } else { b }).to_bits(),
            // Exactly zero unless the product is fused with the difference.
            a * b - black_box(a * b),
            // The error of a sum, which reassociation would lose.
            (a - (a + b - (a + b - a))) + (b - (a + b - a)),
            (f64::from(a) * f64::from(b)) as f32, (f64::from(a) / f64::from(b)) as f32,
        },
        operations! { (a: $t, b: $t, c: $t) =>
            a * b + c, a * b - c, c - a * b, a * b + a * c, (a * b + c) * a + b,
            a + b + c, a + (b + c), a * b * c, a / c + b / c, a / b / c,
            a.min(b).min(c) + 0.0, a.max(b).max(c) + 0.0, a.max(b).min(c) + 0.0,
            (b <= c).then(|| a.clamp(b, c)),
            [a, b, c].iter().sum::<$t>(), [a, b, c].iter().product::<$t>(),
        },
    )*]};
}

pub const CASES: &[&[Case]] = cases!(f32 f64);
