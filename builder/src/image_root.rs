//! The root of the generated package that turns a kernel crate into an image.
#![no_std]
#![cfg_attr(target_arch = "amdgpu", feature(linkage))]

extern crate kernels;

// `core` calls `memcpy` and its kin, which on the CPU are the C library's.
#[cfg_attr(unix, link(name = "c"))]
#[cfg_attr(windows, link(name = "msvcrt"))]
unsafe extern "C" {}

/// Slices compare by calling this. The GPU back ends expand `memcpy` and `memset` in place, but
/// have no library to take `memcmp` from.
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
// amdgpu-device-libs has one too.
#[cfg_attr(target_arch = "amdgpu", linkage = "weak")]
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: the caller passes two ranges of `len` readable bytes.
    let mut differences = (0..len).map(|i| unsafe { *left.add(i) as i32 - *right.add(i) as i32 });
    differences.find(|&d| d != 0).unwrap_or(0)
}
