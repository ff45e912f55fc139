//! How results become words.

use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::hash::{Hash, Hasher};

use crate::kind::Plain;
use crate::{Class, Kind, Trace};

/// Something that a case can record.
pub trait Value {
    fn record(&self, trace: &mut Trace);
}

#[inline(always)]
fn word(bytes: &[u8]) -> u128 {
    let mut word = [0; 16];
    word[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(word)
}

#[inline(never)]
fn record_bytes(bytes: &[u8], kind: Kind, trace: &mut Trace) {
    bytes.len().record(trace);
    for chunk in bytes.chunks(16) {
        let lanes = (8 * chunk.len() as u32) >> kind.bits.trailing_zeros();
        trace.put(word(chunk), Kind { lanes, ..kind });
    }
}

macro_rules! values {
    ($($(<$($generic:ident),*>)? for $type:ty, |$self:ident, $trace:ident| $body:expr;)*) => {$(
        impl$(<$($generic: Value),*>)? Value for $type {
            #[inline(always)]
            fn record(&$self, $trace: &mut Trace) {
                $body
            }
        }
    )*};
}

macro_rules! numbers {
    ($($type:ty)*) => {
        values! { $(for $type, |self, trace| trace.put(word(&self.to_le_bytes()), Self::KIND);)* }
    };
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

values! {
    for bool, |self, trace| u8::from(*self).record(trace);
    for char, |self, trace| u32::from(*self).record(trace);
    for Ordering, |self, trace| (*self as i8).record(trace);
    for String, |self, trace| self.as_str().record(trace);
    for str, |self, trace| {
        record_bytes(self.as_bytes(), Kind { class: Class::Text, ..u8::KIND }, trace)
    };
    <A, B> for (A, B), |self, trace| {
        self.0.record(trace);
        self.1.record(trace);
    };
    <A, B, C> for (A, B, C), |self, trace| (&self.0, (&self.1, &self.2)).record(trace);
    <T> for Option<T>, |self, trace| {
        self.is_some().record(trace);
        if let Some(value) = self {
            value.record(trace);
        }
    };
    <T, E> for Result<T, E>, |self, trace| match self {
        Ok(value) => (true, value).record(trace),
        Err(error) => (false, error).record(trace),
    };
}

impl<T: Value + ?Sized> Value for &T {
    #[inline(always)]
    fn record(&self, trace: &mut Trace) {
        T::record(self, trace);
    }
}

impl<T: Plain> Value for [T] {
    fn record(&self, trace: &mut Trace) {
        record_bytes(bytemuck::cast_slice(self), T::KIND, trace);
    }
}

impl<T: Plain> Value for Vec<T> {
    fn record(&self, trace: &mut Trace) {
        self.as_slice().record(trace);
    }
}

impl<T: Plain, const N: usize> Value for [T; N] {
    #[inline(always)]
    fn record(&self, trace: &mut Trace) {
        if size_of::<Self>() <= 16 {
            trace.put(word(bytemuck::bytes_of(self)), Self::KIND);
        } else {
            self.as_slice().record(trace);
        }
    }
}

/// Stands in for a value that is too large or too involved to record.
pub fn digest(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = Digest(1);
    value.hash(&mut hasher);
    hasher.finish()
}

struct Digest(u64);

impl Hasher for Digest {
    fn finish(&self) -> u64 {
        self.0
    }

    #[inline(never)]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words
            .iter()
            .for_each(|&word| self.write_u64(u64::from_le_bytes(word)));
        rest.iter().for_each(|&byte| self.write_u8(byte));
    }

    fn write_u8(&mut self, value: u8) {
        self.write_u64(value.into());
    }

    fn write_u32(&mut self, value: u32) {
        self.write_u64(value.into());
    }

    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    fn write_u64(&mut self, value: u64) {
        self.0 = (self.0.rotate_left(23) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }
}
