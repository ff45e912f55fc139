//! What the runtime needs of AMD GPUs.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{slabheap_block_mailbox, sync_threads};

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
    sync_threads();
    false
}

#[inline(always)]
pub fn sync_threads_count(vote: bool) -> u32 {
    // SAFETY: the mailbox is the block's, and barriers keep these accesses from its other uses.
    let count = unsafe { AtomicU64::from_ptr(slabheap_block_mailbox()) };
    // Every thread clears it, since any one may have ended.
    count.store(0, Relaxed);
    sync_threads();
    count.fetch_add(vote.into(), Relaxed);
    sync_threads();
    let votes = count.load(Relaxed);
    sync_threads();
    votes as u32
}
