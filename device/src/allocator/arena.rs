//! A bump allocator.

use core::ptr::null_mut;

use crate::atomic::Order::Relaxed;
use crate::atomic::Word;
use crate::{Warp, arch, thread};

/// A kernel's handle to an arena: blocks packed from its base with no headers, aligned only as
/// asked, and freed all at once by the host.
///
/// When threads contend, a block's size is rounded up to its alignment, and a race between
/// different alignments can leave a gap of one small block.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Arena {
    base: *mut u8,
    size: u64,
    /// Bytes in use. It exceeds `size` only until the thread that took it there puts it back.
    used: *mut u64,
}

/// Larger requests never gamble on their alignment, since a lost gamble wastes the request.
const LARGEST_GAMBLE: u64 = 1 << 20;

impl Arena {
    /// The arena over `size` bytes at `base`, whose count of bytes in use is at `used`.
    ///
    /// # Safety
    /// While kernels use the handle, both lie in global memory that nothing else touches.
    pub const unsafe fn from_raw_parts(base: *mut u8, size: usize, used: *mut u64) -> Self {
        Self {
            base,
            size: size as u64,
            used,
        }
    }

    /// Where a block goes when `used` bytes are taken, as an offset from the base. `None` if the
    /// size is 0, the alignment is no power of two, or the block does not fit.
    #[inline(always)]
    pub fn place(&self, used: u64, size: u64, align: u64) -> Option<u64> {
        let padding = (self.base as u64).wrapping_add(used).wrapping_neg() & align.wrapping_sub(1);
        let start = used.checked_add(padding)?;
        (size != 0 && align.is_power_of_two() && start.checked_add(size)? <= self.size)
            .then_some(start)
    }

    /// A block for the calling thread, or null where [`place`](Self::place) finds none.
    #[inline(always)]
    pub fn alloc(&self, size: usize, align: usize) -> *mut u8 {
        let (size, align) = (size as u64, align as u64);
        if self.place(0, size, align).is_none() {
            return null_mut();
        }
        // SAFETY: the lanes stay together up to the last warp operation.
        let warp = unsafe { Warp::active() };
        let warp = warp
            .split_by(self.used as u64)
            .split_by(size)
            .split_by(align);
        let (lanes, stride) = (warp.lanes(), padded(size, align));
        let together = stride
            .saturating_mul(u64::from(lanes.count() - 1))
            .saturating_add(size);
        match warp.once(|| self.bump(together, align) as u64) as *mut u8 {
            first if !first.is_null() => {
                first.wrapping_add(stride as usize * lanes.rank() as usize)
            }
            _ => self.bump(size, align),
        }
    }

    /// One block for the whole thread block, of the first thread's size. All threads call, and all
    /// get the same pointer or all get null.
    #[inline(always)]
    pub fn alloc_block(&self, size: usize, align: usize) -> *mut u8 {
        thread::once_per_block(|| self.bump(size as u64, align as u64) as u64) as *mut u8
    }

    /// As [`alloc_block`](Self::alloc_block), for a warp.
    ///
    /// # Safety
    /// Every lane of the warp that has not ended makes this call.
    #[inline(always)]
    pub unsafe fn alloc_warp(&self, size: usize, align: usize) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe { Warp::all() }.once(|| self.bump(size as u64, align as u64) as u64) as *mut u8
    }

    /// Compare-exchange packs exactly but admits one thread per round trip, so a thread that
    /// loses one falls back on an add.
    #[inline(always)]
    fn bump(&self, size: u64, align: u64) -> *mut u8 {
        // SAFETY: the contract of `from_raw_parts`.
        let cursor = unsafe { Word::at(self.used) };
        loop {
            let used = cursor.load(Relaxed);
            if used > self.size {
                arch::spin();
                continue;
            }
            let Some(start) = self.place(used, size, align) else {
                return null_mut();
            };
            let found = cursor.compare_exchange(used, start + size, Relaxed);
            if found == used {
                return self.base.wrapping_add(start as usize);
            }
            let Some(likely) = self.place(found, size, align) else {
                continue;
            };
            let span = padded(size, align) + if likely == found { 0 } else { align };
            if span > LARGEST_GAMBLE {
                continue;
            }
            let from = cursor.fetch_add(span, Relaxed);
            if from + span > self.size {
                if from <= self.size {
                    cursor.store(from, Relaxed);
                }
            } else if let Some(start) = self.place(from, size, align)
                && start + size <= from + span
            {
                return self.base.wrapping_add(start as usize);
            }
        }
    }
}

#[inline(always)]
fn padded(size: u64, align: u64) -> u64 {
    (size + (align - 1)) & !(align - 1)
}
