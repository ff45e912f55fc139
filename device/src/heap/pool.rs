//! The page pool: a bitmap from which slabs and large blocks take runs of pages.

use core::hint::cold_path;

use super::Heap;
use super::order::{CONSUME, CONSUME_RELEASE};
use crate::arch::opaque;
use crate::atomic::Order::{self, Acquire, Relaxed};
use crate::bits::Maybe;
use crate::layout::{Index, PoolWord, Verdict, control};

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
        round_down(page + self.phase + stride.max(1) - 1, stride) - self.phase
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
            if word.free() == 0 {
                start = search.start_at_or_after(self.next_listed_word(next / PAGES) * PAGES);
                next = start;
                continue;
            }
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

    /// The pool word after `word` that the index gives free pages, or else the first that another
    /// node of the index stands for.
    #[inline(always)]
    fn next_listed_word(&self, word: u32) -> u32 {
        let index = self.layout.pool_index();
        let (node, _) = Index::parent(index.first_item + word);
        let listed = self.word(index.root + node).load(Relaxed);
        let later = listed >> (opaque(word) % u64::BITS) >> 1;
        (word + 1 + later.trailing_zeros()).min((word + 1).next_multiple_of(u64::BITS))
    }

    /// Takes as many pages of `run` as are free from its start, and returns how many. The caller
    /// is inside the gate.
    #[inline(always)]
    pub(super) fn claim(&self, run: Run) -> u32 {
        let mut taken = 0;
        while taken < run.len {
            let page = || opaque(run.first) + taken;
            let wanted = || PoolWord::span(page() % PAGES, run.len - taken);
            let old = PoolWord(
                self.word(self.layout.pool(page() / PAGES))
                    .fetch_and(!wanted(), CONSUME),
            );
            let got = old.0 & wanted();
            let left = PoolWord(old.0 ^ got);
            let (change, emptied) = (
                opaque(left.weight().wrapping_sub(old.weight())),
                opaque(u32::from(left.free() == 0)),
            );
            let (word, bit) = (page() / PAGES, page() % PAGES);
            // Adding one at the start carries through the pages that adjoin it. Shifting `got`
            // takes fewer registers than shifting the one.
            let strays = got & (((got >> bit) + 1) << bit);
            let adjoining = (got ^ strays).count_ones();
            taken = opaque(taken + adjoining);
            let whole = (taken == run.len) | (bit + adjoining == PAGES);
            self.reweigh(change);
            if emptied != 0 {
                // This can undo a release's insertion. Let it: a sweep mends the index.
                let index = self.layout.pool_index();
                self.forget(index, index.first_item + opaque(word));
            }
            if !whole {
                cold_path();
                if strays != 0 {
                    self.put(opaque(word), strays, CONSUME);
                }
                break;
            }
        }
        taken
    }

    /// Returns pages that the caller has claimed and not used.
    #[inline(always)]
    pub(super) fn put_back(&self, run: Run) {
        run.for_each_word(
            #[inline(always)]
            |word, pages| {
                self.put(word, pages, CONSUME);
            },
        );
    }

    /// Gives `run` back to the pool, and with it all that the caller has acquired.
    #[inline(always)]
    pub(super) fn release(&self, run: Run) {
        run.for_each_word(
            #[inline(always)]
            |word, pages| {
                if self.put(word, pages, CONSUME_RELEASE) {
                    self.word(self.layout.pool(opaque(word)))
                        .fetch_and(!PoolWord::WATCHED, Acquire);
                    self.word(control::VERDICT).and(!Verdict::CURRENT, Relaxed);
                }
            },
        );
    }

    /// Marks `pages` of `word` free, and says whether the word is watched.
    #[inline(always)]
    fn put(&self, word: u32, pages: u64, order: Order) -> bool {
        let old = PoolWord(self.word(self.layout.pool(word)).fetch_or(pages, order));
        self.reweigh(PoolWord(old.0 | pages).weight() - old.weight());
        if old.free() == 0 {
            self.list_pool_word(opaque(word));
        }
        old.0 & PoolWord::WATCHED != 0
    }

    /// Enters `word`, which has free pages, in the pool's index.
    #[inline(always)]
    pub(super) fn list_pool_word(&self, word: u32) {
        let index = self.layout.pool_index();
        self.insert(index, index.first_item + word);
    }

    #[inline(always)]
    fn reweigh(&self, change: u32) {
        if change != 0 {
            self.word(control::POOL_WEIGHT)
                .add(i64::from(change as i32) as u64, Relaxed);
        }
    }

    /// A little more than the number of free pages; 0 if there are none.
    #[inline(always)]
    pub(super) fn free_pages(&self) -> i32 {
        self.word(control::POOL_WEIGHT).load(Relaxed) as i32 * PoolWord::PAGES_PER_WEIGHT as i32
    }

    /// Drops `node` from the pool's index if there is no free page under it.
    #[inline(always)]
    pub(super) fn prune_pool(&self, node: u32) {
        self.prune(
            self.layout.pool_index(),
            node,
            |word| self.word(self.layout.pool(word)),
            |word| PoolWord(word).free() != 0,
        );
    }
}

/// `value` rounded down to a multiple of `unit`, which is at least 1.
#[inline(always)]
pub(super) fn round_down(value: u32, unit: u32) -> u32 {
    if unit <= 1 {
        return value;
    }
    cold_path();
    value - value % unit
}
