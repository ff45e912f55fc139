//! A kernel that finds its place through `amdgpu-device-libs`, and keeps a `Vec` on the slab heap.
#![no_std]

extern crate alloc;

use alloc::vec::Vec;

use slabheap_device::kernel;

#[cfg(target_arch = "amdgpu")]
fn index() -> u32 {
    use amdgpu_device_libs::prelude::{dispatch_ptr, workgroup_id_x, workitem_id_x};
    workgroup_id_x() * u32::from(dispatch_ptr().workgroup_size_x) + workitem_id_x()
}

#[cfg(not(target_arch = "amdgpu"))]
use slabheap_device::thread::index_1d as index;

/// Gives each thread the middle divisor of its number, counted from 1.
///
/// # Safety
/// `middles` has an entry for each thread.
#[kernel]
pub unsafe fn middle_divisors(middles: *mut u32) {
    let number = index() + 1;
    let divisors: Vec<u32> = (1..=number).filter(|&d| number.is_multiple_of(d)).collect();
    // SAFETY: the caller's contract.
    unsafe { *middles.add(index() as usize) = divisors[divisors.len() / 2] };
}
