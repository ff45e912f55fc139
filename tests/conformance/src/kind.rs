//! What the host must know of a type to choose, compare and show its values.

use bytemuck::{Pod, Zeroable};

/// What bits stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// An unsigned integer.
    Unsigned,
    /// An integer in two's complement.
    Signed,
    /// A float. One NaN is as good as another: record `to_bits` where Rust specifies more.
    Float,
    /// Bytes of UTF-8.
    Text,
    /// The seed of a random number generator.
    Seed,
}

/// The type of a word's low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// What each lane holds.
    pub class: Class,
    /// The size of a lane.
    pub bits: u32,
    /// 1, or the length of an array.
    pub lanes: u32,
}

/// A number or an array of them.
pub trait Plain: Pod {
    const KIND: Kind;

    /// The value in the low bytes of `word`.
    #[inline(always)]
    fn read(word: &u128) -> Self {
        *bytemuck::from_bytes(&bytemuck::bytes_of(word)[..size_of::<Self>()])
    }
}

#[repr(transparent)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Seed(pub u64);

macro_rules! scalars {
    ($($class:ident: $($type:ty)*;)*) => {$($(
        impl Plain for $type {
            const KIND: Kind = Kind {
                class: Class::$class,
                bits: 8 * size_of::<$type>() as u32,
                lanes: 1,
            };
        }
    )*)*};
}

scalars! {
    Unsigned: u8 u16 u32 u64 u128 usize;
    Signed: i8 i16 i32 i64 i128 isize;
    Float: f32 f64;
    Seed: Seed;
}

impl<T: Plain, const N: usize> Plain for [T; N] {
    const KIND: Kind = Kind {
        lanes: T::KIND.lanes * N as u32,
        ..T::KIND
    };
}
