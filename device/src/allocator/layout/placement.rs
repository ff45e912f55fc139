//! Fitting a heap into the memory that it is given.

use core::ops::Range;

use super::{LINE, Layout, MAX_HEAP, MIN_HEAP, Offset, PoolWord, SEGMENT_PAGES};

/// A heap's [`Layout`], and where its two parts lie in the memory that it was given.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The geometry.
    pub layout: Layout,
    /// Bytes before the first metadata word.
    pub metadata: u64,
    /// Bytes before the first page.
    pub data: u64,
}

impl Placement {
    /// The bytes of data in a segment of a growing heap.
    pub const SEGMENT: u64 = (SEGMENT_PAGES as u64) << Layout::MAX_PAGE_SHIFT;

    /// Fits a heap into `size` bytes at `address`, for a GPU with that many multiprocessors.
    /// `None` if the size is below [`MIN_HEAP`] or above [`MAX_HEAP`].
    pub fn new(address: u64, size: u64, multiprocessors: u32) -> Option<Self> {
        if !(MIN_HEAP..=MAX_HEAP).contains(&size) {
            return None;
        }
        let page_shift = (size / 2048).ilog2().clamp(12, Layout::MAX_PAGE_SHIFT);
        let page_size = 1 << page_shift;
        let mut layout = Layout::new((size >> page_shift) as u32, page_shift, multiprocessors);
        let metadata = address.next_multiple_of(u64::from(LINE) * 8) - address;
        let data_after = |layout: &Layout| {
            (address + metadata + u64::from(layout.words()) * 8).next_multiple_of(page_size)
                - address
        };
        // The rows come last, so each page given up also shortens the metadata.
        let excess = data_after(&layout) / (page_size + page_size / 64);
        layout.pages -= excess as u32 - u32::from(excess > 0);
        while data_after(&layout) + layout.bytes_in(layout.pages) > size {
            layout.pages -= 1;
        }
        layout.data_size = layout.bytes_in(layout.pages);
        layout.pool_words = layout.pages.div_ceil(PoolWord::PAGES);
        Some(Self {
            layout,
            metadata,
            data: data_after(&layout),
        })
    }

    /// A heap that can grow to that many `segments`, at an address that is a multiple of one. It
    /// asks for more once under `1 >> reserve_shift` of its pages are free.
    pub fn growing(segments: u32, multiprocessors: u32, reserve_shift: u32) -> Self {
        let pages = segments * SEGMENT_PAGES;
        let layout = Layout {
            reserve_shift,
            ..Layout::new(pages, Layout::MAX_PAGE_SHIFT, multiprocessors)
        };
        Self {
            layout,
            metadata: 0,
            data: (u64::from(layout.words()) * 8).next_multiple_of(Self::SEGMENT),
        }
    }

    /// Where these words are in the heap's memory.
    pub fn bytes_of_words(&self, words: Range<Offset>) -> Range<u64> {
        let byte = |word| self.metadata + u64::from(word) * 8;
        byte(words.start)..byte(words.end)
    }

    /// Where these pages are in the heap's memory.
    pub fn bytes_of_pages(&self, pages: Range<u32>) -> Range<u64> {
        let byte = |page| self.data + self.layout.bytes_in(page);
        byte(pages.start)..byte(pages.end)
    }
}
