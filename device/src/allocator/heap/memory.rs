//! The memory of one heap, which every part of the allocator works on.

use crate::arch::{self, opaque_pointer};
use crate::atomic::Order::Relaxed;
use crate::atomic::Word;
use crate::layout::{Layout, Link, Offset, Placement};

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    metadata: *mut u64,
    data: *mut u8,
    /// Null unless the heap can grow.
    pub link: *mut Link,
    pub layout: Layout,
}

impl Memory {
    /// # Safety
    /// As for [`Heap::from_raw_parts`](super::Heap::from_raw_parts).
    pub const unsafe fn new(base: *mut u8, placement: Placement) -> Self {
        Self {
            metadata: base.wrapping_add(placement.metadata as usize).cast(),
            data: base.wrapping_add(placement.data as usize),
            link: core::ptr::null_mut(),
            layout: placement.layout,
        }
    }

    /// What tells this heap from those that other lanes are working on.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        self.metadata as u64
    }

    #[inline(always)]
    pub fn word(&self, offset: Offset) -> Word {
        // SAFETY: offsets come from the layout, and metadata is only ever accessed as words.
        unsafe { Word::at(opaque_pointer(self.metadata).wrapping_add(offset as usize)) }
    }

    /// A word that one lane updates on behalf of others. Seeing one address in all lanes, `ptxas`
    /// would add its own code to combine their updates.
    #[inline(always)]
    #[allow(clippy::unnecessary_cast, reason = "the mask's width varies")]
    pub fn lone_word(&self, offset: Offset) -> Word {
        self.word(offset + (arch::lanes_below() >> (arch::Mask::BITS - 1)) as u32)
    }

    #[inline(always)]
    pub fn load(&self, offset: Offset) -> u64 {
        self.word(offset).load(Relaxed)
    }

    /// The address `bytes` into `page`.
    #[inline(always)]
    pub fn address(&self, page: u32, bytes: u32) -> *mut u8 {
        self.data
            .wrapping_add(self.layout.bytes_in(page) as usize)
            .wrapping_add(bytes as usize)
    }

    /// How far `pointer` is past the first page's start, modulo 2^64.
    #[inline(always)]
    pub fn offset_of(&self, pointer: *const u8) -> u64 {
        pointer.addr().wrapping_sub(self.data.addr()) as u64
    }
}
