//! The root of the generated package that turns a kernel crate into an image.
#![no_std]
#![cfg_attr(target_arch = "amdgpu", feature(linkage))]

extern crate kernels;

// `core` calls `memcpy` and its kin, which on the CPU are the C library's. Being precompiled, it
// also names the unwinder.
#[cfg_attr(unix, link(name = "c"))]
#[cfg_attr(all(target_os = "linux", target_env = "gnu"), link(name = "m"), link(name = "gcc_s"))]
#[cfg_attr(windows, link(name = "msvcrt"))]
unsafe extern "C" {}

/// Slices compare by calling this. That of `compiler_builtins` waits for each byte in turn.
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
// amdgpu-device-libs has one too.
#[cfg_attr(target_arch = "amdgpu", linkage = "weak")]
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(
    left: *const core::ffi::c_void,
    right: *const core::ffi::c_void,
    len: usize,
) -> i32 {
    let (left, right) = (left.cast::<u8>(), right.cast::<u8>());
    // Each test waits for its loads, so eight bytes go together. Past the end, the last repeats.
    let chunk = |bytes: *const u8, start: usize| {
        // SAFETY: the caller passes two ranges of `len` readable bytes.
        let byte = |at: usize| u64::from(unsafe { *bytes.add(at.min(len - 1)) });
        (0..8).fold(0, |chunk, at| chunk << 8 | byte(start + at))
    };
    let mut orders = (0..len.div_ceil(8)).map(|n| chunk(left, n * 8).cmp(&chunk(right, n * 8)));
    orders.find(|order| order.is_ne()).map_or(0, |order| order as i32)
}
