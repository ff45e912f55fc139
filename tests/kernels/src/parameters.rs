//! Kernels whose parameters are hard to pass.

use core::num::NonZeroU16;

use slabheap_device::kernel;

#[derive(Clone, Copy)]
#[repr(C, align(32))]
#[allow(missing_docs, reason = "a plain value")]
pub struct Aligned(pub [u32; 3]);

#[derive(Clone, Copy)]
#[repr(C, packed)]
#[allow(missing_docs, reason = "a plain value")]
pub struct Packed(pub u8, pub u64);

/// Copies its parameters to `out`, a number a word.
///
/// # Safety
/// `out` has 12 words.
#[kernel]
pub unsafe fn echo(
    flag: bool,
    aligned: Aligned,
    byte: u8,
    wide: u128,
    pair: (u8, f32),
    packed: Packed,
    niche: Option<NonZeroU16>,
    odd: [u8; 3],
    out: *mut u64,
) {
    let words = [
        flag.into(),
        aligned.0[0].into(),
        aligned.0[2].into(),
        core::hint::black_box(&raw const aligned).addr() as u64 % 32,
        byte.into(),
        wide as u64,
        (wide >> 64) as u64,
        pair.0.into(),
        pair.1 as u64,
        packed.1,
        niche.map_or(0, |number| number.get().into()),
        odd[2].into(),
    ];
    // SAFETY: the caller's contract.
    unsafe { out.cast::<[u64; 12]>().write(words) };
}

/// Takes as many bytes as a kernel can, and writes the number at `index`.
///
/// # Safety
/// `out` is a word.
#[kernel]
pub unsafe fn pick(numbers: [u32; 1021], index: u32, out: *mut u32) {
    // SAFETY: the caller's contract.
    unsafe { *out = numbers[index as usize % 1021] };
}

/// Stands for a type that a feature chooses, and that the image has not followed.
#[cfg(slabheap_image)]
pub type Real = f32;
/// Stands for a type that a feature chooses, and that the image has not followed.
#[cfg(not(slabheap_image))]
pub type Real = f64;

/// # Safety
/// `out` is valid.
#[kernel]
pub unsafe fn halve(number: Real, out: *mut Real) {
    // SAFETY: the caller's contract.
    unsafe { *out = number / 2.0 };
}
