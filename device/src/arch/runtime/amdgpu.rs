//! What the runtime needs of AMD GPUs.

/// Ends the whole wave.
#[inline(always)]
pub fn exit() -> ! {
    core::arch::amdgpu::endpgm()
}

#[inline(always)]
pub fn trap() -> ! {
    core::intrinsics::abort()
}

#[inline(always)]
pub fn sync_threads_intact() -> bool {
    crate::arch::sync_threads();
    false
}

pub fn sync_threads_count(_: bool) -> u32 {
    panic!("barriers that count are not supported on AMD GPUs")
}

pub fn shared<T>(_: *const u8) -> *mut T {
    panic!("shared memory is not supported on AMD GPUs")
}
