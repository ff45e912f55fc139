//! Seeded values for the cases that make their own inputs.

use alloc::vec::Vec;

use fastrand::Rng;

use crate::kind::Plain;

pub fn bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = alloc::vec![0; len];
    fill(rng, &mut bytes);
    bytes
}

pub fn random<T: Plain>(rng: &mut Rng) -> T {
    let mut value = T::zeroed();
    fill(rng, bytemuck::bytes_of_mut(&mut value));
    value
}

/// One copy of the loop serves every case. On AMD only a pointer keeps it from being inlined.
fn fill(rng: &mut Rng, bytes: &mut [u8]) {
    core::hint::black_box(Rng::fill as fn(&mut Rng, &mut [u8]))(rng, bytes);
}

/// An element that the compiler cannot foresee.
pub fn pick<'a, T>(rng: &mut Rng, from: &'a [T]) -> &'a T {
    &from[rng.usize(..from.len())]
}
