//! The page pool: a bitmap from which slabs and large blocks take runs of pages.

use super::Heap;
use crate::atomic::Order::{Acquire, Relaxed};
use crate::atomic::fence;
use crate::layout::{PoolWord, Verdict, control};

const PAGES: u32 = PoolWord::PAGES;

/// Adjoining pages.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub first: u32,
    pub len: u32,
}

impl Run {
    pub const NONE: Self = Self { first: 0, len: 0 };
}

/// Where a run may start: wherever the page number plus `phase` is a multiple of `stride`.
#[derive(Clone, Copy)]
pub(super) struct Starts {
    pub stride: u32,
    pub phase: u32,
}

impl Starts {
    #[inline(always)]
    pub fn every(stride: u32) -> Self {
        Self { stride, phase: 0 }
    }

    #[inline(always)]
    fn at_or_after(self, page: u32) -> u32 {
        if self.stride <= 1 {
            page
        } else {
            (page + self.phase).next_multiple_of(self.stride) - self.phase
        }
    }
}

impl Heap {
    /// Whether more than half of the pool's words still have a free page.
    #[inline(always)]
    pub(super) fn pool_is_roomy(&self) -> bool {
        self.count(self.layout.pool_index()) * 2 > self.layout.pool_words() as i32
    }

    /// The first start in `from..until` at which `len` pages look free.
    #[inline(always)]
    pub(super) fn find_run(&self, from: u32, until: u32, len: u32, starts: Starts) -> Option<u32> {
        let mut start = starts.at_or_after(from);
        // The pages from `start` up to `next` are known to be free.
        let mut next = start;
        while start < until && start + len <= self.layout.pages() {
            let word = next / PAGES;
            let free = PoolWord(self.word(self.layout.pool(word)).load(Relaxed)).free();
            let end = (word + 1) * PAGES;
            while next < end && start < until {
                let ahead = free >> (next + PAGES - end);
                if ahead & 1 == 0 {
                    start = starts.at_or_after((next + ahead.trailing_zeros()).min(end));
                    next = start;
                } else {
                    next += ahead.trailing_ones();
                    if next - start >= len {
                        return Some(start);
                    }
                }
            }
        }
        None
    }

    /// Takes as many pages of `run` as are free from its start, in whole `unit`s, and returns
    /// how many. The caller is inside the gate.
    #[inline(always)]
    pub(super) fn claim(&self, run: Run, unit: u32) -> u32 {
        let mut taken = 0;
        // Pages of the last word that were taken beyond one that was not free.
        let mut strays = 0;
        while taken < run.len {
            let page = run.first + taken;
            let (word, bit) = (page / PAGES, page % PAGES);
            let wanted = PoolWord::span(bit, run.len - taken);
            let free = PoolWord(
                self.word(self.layout.pool(word))
                    .fetch_and(!wanted, Acquire),
            )
            .free();
            if free != 0 && free & !wanted == 0 {
                self.update_pool_index(word, false);
            }
            let got = free & wanted;
            let adjoining = (got >> bit).trailing_ones();
            taken += adjoining;
            if got != wanted {
                strays = got & !PoolWord::span(bit, adjoining);
                break;
            }
        }
        let kept = if unit == 1 {
            taken
        } else {
            taken - taken % unit.max(1)
        };
        if strays != 0 || kept != taken {
            self.release_with(
                Run {
                    first: run.first + kept,
                    len: taken - kept,
                },
                strays,
            );
        }
        kept
    }

    /// Gives `run` back to the pool.
    #[inline(always)]
    pub(super) fn release(&self, run: Run) {
        self.release_with(run, 0);
    }

    /// Gives back `run`, and `strays` in the word of the page that follows it.
    #[inline(always)]
    fn release_with(&self, mut run: Run, mut strays: u64) {
        fence();
        while run.len != 0 || strays != 0 {
            let (word, bit) = (run.first / PAGES, run.first % PAGES);
            let mut pages = PoolWord::span(bit, run.len);
            if bit + run.len < PAGES {
                pages |= core::mem::take(&mut strays);
            }
            let released = run.len.min(PAGES - bit);
            run = Run {
                first: run.first + released,
                len: run.len - released,
            };
            self.release_in_word(word, pages);
        }
    }

    #[inline(always)]
    fn release_in_word(&self, word: u32, pages: u64) {
        let bitmap = self.word(self.layout.pool(word));
        let old = PoolWord(bitmap.fetch_or(pages, Relaxed));
        if old.0 & PoolWord::WATCHED != 0 {
            bitmap.fetch_and(!PoolWord::WATCHED, Acquire);
            self.word(control::VERDICT).and(!Verdict::CURRENT, Relaxed);
        }
        // Slabs return to a word once it is half free, which keeps them near the top of the heap.
        let was_free = old.free().count_ones();
        if was_free <= PAGES / 2 && was_free + pages.count_ones() > PAGES / 2 {
            let depth = self.layout.pages().saturating_sub((word + 1) * PAGES);
            self.word(control::SLAB_ROVER).min(depth.into(), Relaxed);
        }
        if was_free == 0 {
            self.update_pool_index(word, true);
        }
    }

    #[inline(always)]
    fn update_pool_index(&self, word: u32, has_free: bool) {
        self.update(self.layout.pool_index(), word, has_free, || {
            PoolWord(self.word(self.layout.pool(word)).load(Relaxed)).free() != 0
        });
    }
}
