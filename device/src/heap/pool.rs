//! The page pool: a bitmap from which slabs and large blocks take runs of pages.

use super::Heap;
use crate::arch::opaque;
use crate::atomic::Order::{Acquire, Relaxed};
use crate::atomic::fence;
use crate::bits::Maybe;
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

    /// Visits each pool word that the run touches, with the run's pages in it.
    #[inline(always)]
    fn for_each_word(self, mut visit: impl FnMut(u32, u64)) {
        let (mut page, end) = (self.first, self.first + self.len);
        while page < end {
            let word = page / PAGES;
            visit(word, PoolWord::span(page % PAGES, end - page));
            page = (word + 1) * PAGES;
        }
    }
}

/// Where to look for free pages, and how many to take.
#[derive(Clone, Copy)]
pub(super) struct Search {
    /// The run starts in `from..until`...
    pub from: u32,
    pub until: u32,
    /// ...where the page number plus `phase` is a multiple of `stride`.
    pub stride: u32,
    pub phase: u32,
    /// The fewest pages that will do.
    pub unit: u32,
}

impl Search {
    #[inline(always)]
    fn start_at_or_after(self, page: u32) -> u32 {
        let stride = opaque(self.stride);
        if stride <= 1 {
            page
        } else {
            round_down(page + self.phase + stride - 1, stride) - self.phase
        }
    }
}

impl Heap {
    /// The first start at which a unit of pages looks free.
    #[inline(always)]
    pub(super) fn find_run(&self, search: Search) -> Maybe {
        let mut start = search.start_at_or_after(search.from);
        // The pages from `start` up to `next` are known to be free.
        let mut next = start;
        while start < search.until && start + search.unit <= self.layout.pages() {
            let word = PoolWord(self.word(self.layout.pool(next / PAGES)).load(Relaxed));
            let (mut ahead, end) = (word.free() >> (next % PAGES), (next / PAGES + 1) * PAGES);
            while next < end && start < search.until {
                let before = next;
                if ahead & 1 == 0 {
                    start = search.start_at_or_after((next + ahead.trailing_zeros()).min(end));
                    next = start;
                } else {
                    next += ahead.trailing_ones();
                    if next - start >= search.unit {
                        return Maybe::some(start);
                    }
                }
                ahead = ahead.wrapping_shr(next - before);
            }
        }
        Maybe::NONE
    }

    /// Takes as many pages of `run` as are free from its start, in whole `unit`s, and returns
    /// how many. The caller is inside the gate, and must [`mend_pool`](Self::mend_pool) for `run`.
    #[inline(always)]
    pub(super) fn claim(&self, run: Run, unit: u32) -> u32 {
        let mut taken = 0;
        while taken < run.len {
            let (word, bit) = ((run.first + taken) / PAGES, (run.first + taken) % PAGES);
            let wanted = PoolWord::span(bit, run.len - taken);
            let free = PoolWord(
                self.word(self.layout.pool(word))
                    .fetch_and(!wanted, Acquire),
            )
            .free();
            if free != 0 && free & !wanted == 0 {
                self.recount(self.layout.pool_index(), false);
            }
            let got = free & wanted;
            taken += (got >> bit).trailing_ones();
            if got != wanted {
                // Adding one at the start carries through the pages that adjoin it.
                let strays = got & (got + (1 << bit));
                if strays != 0 {
                    self.put(word, strays);
                }
                break;
            }
        }
        let kept = round_down(taken, unit);
        Run {
            first: run.first + kept,
            len: taken - kept,
        }
        .for_each_word(|word, pages| {
            self.put(word, pages);
        });
        kept
    }

    /// Gives `run` back to the pool.
    #[inline(always)]
    pub(super) fn release(&self, run: Run) {
        fence();
        let mut revived = false;
        run.for_each_word(
            #[inline(always)]
            |word, pages| {
                let old = self.put(word, pages);
                if old.0 & PoolWord::WATCHED != 0 {
                    self.word(self.layout.pool(word))
                        .fetch_and(!PoolWord::WATCHED, Acquire);
                    self.word(control::VERDICT).and(!Verdict::CURRENT, Relaxed);
                }
                // Slabs return to a word once it is half free, which keeps them near the heap's top.
                let was_free = old.free().count_ones();
                if was_free <= PAGES / 2 && was_free + pages.count_ones() > PAGES / 2 {
                    let depth = self.layout.pages().saturating_sub((word + 1) * PAGES);
                    self.word(control::SLAB_ROVER).min(depth.into(), Relaxed);
                }
                revived |= was_free == 0;
            },
        );
        if revived {
            self.mend_pool(run, true);
        }
    }

    /// Marks `pages` of `word` free, and returns the word as it was.
    #[inline(always)]
    fn put(&self, word: u32, pages: u64) -> PoolWord {
        let old = PoolWord(self.word(self.layout.pool(word)).fetch_or(pages, Relaxed));
        if old.free() == 0 {
            self.recount(self.layout.pool_index(), true);
        }
        old
    }

    /// Brings the pool's index up to date for the words of `run`. After a claim that took what it
    /// wanted and put nothing back, only words that are now empty need it.
    #[inline(always)]
    pub(super) fn mend_pool(&self, run: Run, put_back: bool) {
        for word in run.first / PAGES..(run.first + run.len).div_ceil(PAGES) {
            let has_free =
                || PoolWord(self.word(self.layout.pool(opaque(word))).load(Relaxed)).free() != 0;
            if put_back || !has_free() {
                self.mend(self.layout.pool_index(), word, put_back, has_free);
            }
        }
    }
}

/// `value` rounded down to a multiple of `unit`, which is at least 1.
#[inline(always)]
pub(super) fn round_down(value: u32, unit: u32) -> u32 {
    value - value % unit.max(1)
}
