//! Addresses that fault until they are mapped, as a GPU's do.

use std::ffi::c_int;

use super::pointer;

/// Puts fresh pages with `protection` at `address`, or anywhere if that is 0.
///
/// # Safety
/// The range is the caller's, and nothing uses it.
unsafe fn replace(address: u64, bytes: u64, protection: c_int) -> Option<u64> {
    let fixed = if address == 0 { 0 } else { libc::MAP_FIXED };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | fixed;
    // SAFETY: the caller's contract.
    let start = unsafe { libc::mmap(pointer(address), bytes as usize, protection, flags, -1, 0) };
    (start != libc::MAP_FAILED).then(|| start.expose_provenance() as u64)
}

pub fn reserve(bytes: u64) -> Option<u64> {
    // SAFETY: the system picks a range that is not in use.
    unsafe { replace(0, bytes, libc::PROT_NONE) }
}

/// # Safety
/// The range is reserved, and nothing uses it.
pub unsafe fn map(address: u64, bytes: u64) -> bool {
    // SAFETY: the caller's contract.
    unsafe { replace(address, bytes, libc::PROT_READ | libc::PROT_WRITE) }.is_some()
}

/// # Safety
/// As for [`map`].
pub unsafe fn unmap(address: u64, bytes: u64) {
    // SAFETY: the caller's contract.
    unsafe { replace(address, bytes, libc::PROT_NONE) };
}

/// # Safety
/// As for [`map`].
pub unsafe fn unreserve(address: u64, bytes: u64) {
    // SAFETY: the caller's contract.
    unsafe { libc::munmap(pointer(address), bytes as usize) };
}
