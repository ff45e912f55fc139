//! `as` between every two numeric types, and the checked conversions.

use crate::Case;

macro_rules! cases {
    ($($integer:ty)*; $($float:ty)*) => {&[
        $(
            cases!($integer),
            operations! { (a: $integer) =>
                (u8::try_from(a).ok(), i16::try_from(a).ok(), u32::try_from(a).ok()),
                (i64::try_from(a).ok(), usize::try_from(a).ok(), i128::try_from(a).ok()),
                // Narrowed first, so that the register holds more than the value.
                (a as u8 as f32, a as i8 as f32, a as i16 as f64), (a as i8 as u64, a as i16 as u128),
                (a as f32 as $integer, a as f64 as $integer), a as f64 as f32,
            },
        )*
        $(
            cases!($float),
            operations! { (a: $float) =>
                a as usize, a as isize, a as f32 as f64, a as i32 as $float, a as u64 as $float,
                (a as u8 as u32, a as i8 as i32, a as i16 as i64), (-a as i32, a.abs() as u32),
                // SAFETY: the value is in range.
                (a.abs() < 2e9).then(|| unsafe { a.to_int_unchecked::<i32>() }),
                // SAFETY: as above.
                (0.0..1e38).contains(&a).then(|| unsafe { a.to_int_unchecked::<u128>() }),
            },
        )*
        operations! { (a: u32) =>
            char::from_u32(a), char::from_u32(a >> 11), char::from_digit(a % 40, 36), a as u8 as char,
            ((a & 1 == 1) as i8, -i64::from(a & 1 == 1), f32::from(a & 1 == 1)),
            ((a >> 8) as u8 as f32, (a >> 16) as u8 as f32, (a >> 24) as f32), a.to_be_bytes(),
        },
    ]};
    ($from:ty) => {
        operations! { (a: $from) =>
            (a as u8, a as i8), (a as u16, a as i16), (a as u32, a as i32), (a as u64, a as i64),
            a as u128, a as i128, a as f32, a as f64,
        }
    };
}

pub const CASES: &[&[Case]] = cases! { u8 u16 u32 u64 u128 i8 i16 i32 i64 i128; f32 f64 };
