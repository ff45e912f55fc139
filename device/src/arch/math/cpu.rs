//! The CPU has no approximations, and uses the library.

pub use libm::{cosf as cos, exp2f as exp2, log2f as log2, sinf as sin, sqrtf as sqrt};

pub fn recip(value: f32) -> f32 {
    value.recip()
}

pub fn rsqrt(value: f32) -> f32 {
    sqrt(value).recip()
}
