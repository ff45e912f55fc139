//! Enums, their niches, and `match`.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::hash::Hash;
use core::hint::black_box;
use core::mem::discriminant;
use core::num::NonZero;
use core::time::Duration;

use fastrand::Rng;

use crate::draw::pick;
use crate::value::digest;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[
    programs! { 128 =>
        round_trip::<Option<Option<bool>>>, round_trip::<Option<Option<char>>>,
        round_trip::<Option<Ordering>>, round_trip::<Result<NonZero<u8>, ()>>,
        round_trip::<Option<NonZero<u128>>>, round_trip::<Option<u128>>,
        round_trip::<Result<u8, i64>>, round_trip::<Result<(bool, u8), i8>>,
        round_trip::<Option<Option<Duration>>>, round_trip::<Result<Box<i8>, Option<Sparse>>>,
        round_trip::<Option<Option<String>>>, round_trip::<Option<Wide>>,
        round_trip::<Option<Shape>>, discriminants,
    },
    operations! { (a: u32) =>
        // A table of values, a table of bits, a table of jumps and a tree of comparisons.
        match a % 9 { 0 => -7_i8, 1 => 100, 2 => -128, 3 | 4 => 5, 6 => 1, 7 => -1, _ => 0 },
        match a % 7 { 0 => "zero", 1 => "one", 2 => "two", 4 => "four", 5 => "five", _ => "" },
        match a % 6 { 0 => 0.5, 1 => -0.0, 2 => 1e300, 3 => f64::INFINITY, _ => 3.0_f64 },
        matches!(a as u8, b' ' | b'\t' | b'\n' | b',' | b';' | b'0'..=b'9'),
        match a as i8 % 8 {
            -3 => black_box(a) / 3, -2 => black_box(a) << 2, -1 => !black_box(a), 0 => black_box(a) % 11,
            1 => black_box(a).swap_bytes(), 2 => black_box(a).count_ones(), 3 => black_box(a) >> 7, _ => a,
        },
        match a { 0 => 1, 1..10 => 2, 255 | 256 => 3, 0x8000..=0xFFFF => 4, 0x8000_0000 => 5, u32::MAX => 6, _ => 7 },
    },
    operations! { (a: i128) =>
        match a { i128::MIN => 1, -1 => 2, 0 => 3, 1 => 4, 2 => 5, 0x1_0000_0000_0000_0000 => 6, -1000..-1 => 7, _ => 8 },
        match a.to_le_bytes() { [0, .., last] => last, [first, 0xFF, ..] => first, [_, rest @ ..] => rest[7] },
    },
];

#[derive(Clone, Copy, Hash, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i16)]
enum Sparse {
    Low = i16::MIN,
    Minus = -1,
    High = 300,
}

#[derive(Clone, Copy, Hash, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i128)]
enum Wide {
    Low = i128::MIN,
    Small = 1,
    High = 1 << 64 | 1,
}

#[derive(Clone, Hash, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Unit,
    Bytes(u8, bool, i8),
    Padded { small: u8, large: i64 },
    Owning(Vec<u8>),
    Nested(Box<Shape>, Option<Sparse>),
}

/// Any value of a type, and often the same one twice.
trait Arbitrary: Clone + Hash + Ord {
    fn new(rng: &mut Rng) -> Self;
}

macro_rules! arbitrary {
    ($rng:ident; $($(<$($generic:ident),*>)? for $type:ty = $value:expr;)*) => {$(
        impl$(<$($generic: Arbitrary),*>)? Arbitrary for $type {
            fn new(#[allow(unused_variables)] $rng: &mut Rng) -> Self {
                $value
            }
        }
    )*};
}

fn any<T: Arbitrary>(rng: &mut Rng) -> T {
    T::new(rng)
}

arbitrary! { rng;
    for () = ();
    for bool = rng.bool();
    for u8 = *pick(rng, &[0, 1, 2, 0x80, 0xFF]);
    for i8 = any::<u8>(rng) as i8;
    for i64 = i64::from(any::<i8>(rng)) << *pick(rng, &[0, 32, 56]);
    for u128 = (any::<i64>(rng) as u128) << *pick(rng, &[0, 64]);
    for char = *pick(rng, &['\0', 'a', '\u{D7FF}', char::MAX]);
    for NonZero<u8> = NonZero::new(any(rng)).unwrap_or(NonZero::<u8>::MAX);
    for NonZero<u128> = NonZero::new(any(rng)).unwrap_or(NonZero::<u128>::MIN);
    for Ordering = any::<i8>(rng).cmp(&0);
    for Duration = Duration::new(any::<i64>(rng) as u64, *pick(rng, &[0, 999_999_999]));
    for String = String::from(*pick(rng, &["", "a", "ab"]));
    for Sparse = *pick(rng, &[Sparse::Low, Sparse::Minus, Sparse::High]);
    for Wide = *pick(rng, &[Wide::Low, Wide::Small, Wide::High]);
    for Shape = match rng.u8(..5) {
        0 => Shape::Unit,
        1 => Shape::Bytes(any(rng), any(rng), any(rng)),
        2 => Shape::Padded { small: any(rng), large: any(rng) },
        3 => Shape::Owning(any::<String>(rng).into()),
        _ => Shape::Nested(Box::new(Shape::Bytes(any(rng), true, -1)), any(rng)),
    };
    <T> for Box<T> = Box::new(any(rng));
    <T> for Option<T> = (rng.u8(..3) != 0).then(|| any(rng));
    <T, E> for Result<T, E> = if rng.bool() { Ok(any(rng)) } else { Err(any(rng)) };
    <A, B> for (A, B) = (any(rng), any(rng));
}

/// Passes values through a call and through memory, and reads them back.
fn round_trip<T: Arbitrary>(rng: &mut Rng, trace: &mut Trace) {
    let (a, b): (T, T) = any(rng);
    let larger = black_box(T::max as fn(T, T) -> T)(a.clone(), b.clone());
    let stored = black_box(Box::new([a, b]));
    let [a, b] = &*stored;
    see!(
        trace,
        digest(a),
        digest(b),
        a == b,
        a.cmp(b),
        digest(&larger)
    );
}

fn discriminants(rng: &mut Rng, trace: &mut Trace) {
    let (sparse, wide, [a, b]) = black_box((
        any::<Sparse>(rng),
        any::<Wide>(rng),
        [any::<Shape>(rng), any(rng)],
    ));
    see! { trace,
        sparse as i64, sparse as u8, wide as i128, wide as u32, discriminant(&a) == discriminant(&b),
    }
}
