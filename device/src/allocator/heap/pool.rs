//! The page pool: a bitmap from which slabs and large blocks take runs of pages, and an index of
//! its words that have a free page.

use core::hint::cold_path;

use super::index::Tree;
use super::memory::Memory;
use super::order::{CONSUME, CONSUME_RELEASE};
use crate::arch::opaque;
use crate::atomic::Order::{self, Acquire, Relaxed, Release};
use crate::atomic::Word;
use crate::bits::{Maybe, round_down};
use crate::layout::{Capacity, PoolWord, Runs, Verdict, control};
use crate::{Lanes, Warp};

const PAGES: u32 = PoolWord::PAGES;

/// Adjoining pages.
#[derive(Clone, Copy)]
pub struct Run {
    pub first: u32,
    pub len: u32,
}

impl Run {
    pub const NONE: Self = Self { first: 0, len: 0 };

    #[inline(always)]
    pub fn end(self) -> u32 {
        self.first + self.len
    }

    /// What follows its first `len` pages.
    #[inline(always)]
    pub fn after(self, len: u32) -> Self {
        Self {
            first: self.first + len,
            len: self.len - len,
        }
    }
}

/// Where to look for free pages.
#[derive(Clone, Copy)]
pub struct Search {
    /// The run starts here or later...
    pub from: u32,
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

#[derive(Clone, Copy)]
pub struct PagePool<'a>(pub &'a Memory);

impl<'a> PagePool<'a> {
    #[inline(always)]
    fn word(self, number: u32) -> Word {
        self.0.word(self.0.layout.pool(number))
    }

    #[inline(always)]
    fn free_in(self, number: u32) -> u64 {
        PoolWord(self.word(number).load(Relaxed)).free()
    }

    #[inline(always)]
    fn index(self) -> Tree<'a> {
        Tree(self.0, self.0.layout.pool_index())
    }

    /// The first word from `number` on that is listed, or else the first of the next leaf.
    #[inline(always)]
    fn listed_from(self, number: u32) -> u32 {
        let listed = self.index().leaf(number) >> (opaque(number) % u64::BITS);
        (number + listed.trailing_zeros()).min((number | (u64::BITS - 1)) + 1)
    }

    /// The first start at which a unit of pages looks free.
    #[inline(always)]
    pub fn first_fit(self, search: Search) -> Maybe {
        let mut start = search.start_at_or_after(search.from);
        // The pages from `start` up to `next` are known to be free.
        let mut next = start;
        while start + search.unit <= self.0.layout.pages() {
            let free = self.free_in(next / PAGES);
            if free == 0 {
                // Most of a growing heap's pool may stand for pages that it does not have.
                if next >= Capacity(self.0.load(control::CAPACITY)).extent() {
                    break;
                }
                let listed = self.listed_from(next / PAGES).max(next / PAGES + 1);
                start = search.start_at_or_after(listed * PAGES);
                next = start;
                continue;
            }
            let (mut ahead, end) = (free >> (next % PAGES), (next / PAGES + 1) * PAGES);
            while next < end {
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

    /// The page after the last one below `until` that looks free, or 0.
    #[inline(always)]
    pub fn end_of_free_below(self, mut until: u32) -> u32 {
        while until != 0 {
            let (number, bit) = ((until - 1) / PAGES, (until - 1) % PAGES);
            let free = self.free_in(number) & PoolWord::span(0, bit + 1);
            if free != 0 {
                return number * PAGES + free.bit_width();
            }
            let place = opaque(number) % u64::BITS;
            let lower = self.index().leaf(number) & ((1 << place) - 1);
            until = (number - place + lower.bit_width()) * PAGES;
        }
        0
    }

    /// Takes as many pages of `wanted` as are free from its start, or from its first free page if
    /// it `may_slide`. The caller is inside the gate. If this says that it has emptied a word, the
    /// caller should [`unlist`](Self::unlist) what it keeps before it leaves.
    #[inline(always)]
    pub fn claim(self, wanted: Run, may_slide: bool) -> (Run, bool) {
        let mut has_emptied = false;
        let (mut first, mut next, end) = (wanted.first, wanted.first, wanted.end());
        while next < end {
            // Derived anew after the update, which spares their registers meanwhile.
            let place = |next| (opaque(next) / PAGES, opaque(next) % PAGES);
            let span = |next| PoolWord::span(place(next).1, end - next);
            let old = PoolWord(self.word(place(next).0).fetch_and(!span(next), CONSUME));
            let got = old.0 & span(next);
            has_emptied |= got == old.free();
            let (number, mut bit) = place(next);
            if may_slide & (first == next) {
                bit = got.trailing_zeros().min(PAGES);
                first = number * PAGES + bit;
            }
            // Adding one at the start carries through the pages that adjoin it. Shifting `got`
            // takes fewer registers than shifting the one.
            let strays = got & (((got >> bit) + 1) << bit);
            bit += (got ^ strays).count_ones();
            next = opaque(number * PAGES + bit);
            if (next < end) & (bit != PAGES) {
                cold_path();
                if strays != 0 {
                    self.put(opaque(number), strays, CONSUME);
                }
                break;
            }
        }
        (
            Run {
                first,
                len: next - first,
            },
            has_emptied,
        )
    }

    /// This lane's share of dropping from the index the words that the claim of `run` has left with
    /// no free page.
    #[inline(always)]
    pub fn unlist(self, run: Run, group: Lanes) {
        let mut number = run.first / PAGES + group.rank();
        while run.len != 0 && number * PAGES < run.end() {
            if self.free_in(number) == 0 {
                self.index().prune(
                    self.index().node_of(number),
                    |number| self.word(number),
                    |word| PoolWord(word).free() != 0,
                );
            }
            number = opaque(number + group.count());
        }
    }

    /// Returns pages that the caller has claimed and not used.
    #[inline(always)]
    pub fn put_back(self, run: Run) {
        PoolWord::for_each(
            run.first..run.end(),
            #[inline(always)]
            |number, pages| {
                self.put(number, pages, CONSUME);
            },
        );
    }

    /// Gives `run` to the pool, and with it all that the caller has acquired.
    #[inline(always)]
    pub fn release(self, run: Run) {
        PoolWord::for_each(
            run.first..run.end(),
            #[inline(always)]
            |number, pages| {
                let old = self.put(number, pages, CONSUME_RELEASE);
                let is_watched = old.0 & PoolWord::WATCHED != 0;
                if is_watched {
                    (self.word(opaque(number))).fetch_and(!PoolWord::WATCHED, Acquire);
                }
                if is_watched | (old.free() == 0) {
                    // A sweep that this comes too early to void will find the word in the index.
                    (self.0.word(control::VERDICT)).and(!Verdict::CURRENT, Release);
                }
            },
        );
    }

    /// Marks `pages` of a word free, and returns the word as it was.
    #[inline(always)]
    fn put(self, number: u32, pages: u64, order: Order) -> PoolWord {
        let old = PoolWord(self.word(number).fetch_or(pages, order));
        if old.free() == 0 {
            self.index().insert(self.index().node_of(opaque(number)));
        }
        old
    }

    /// Marks every listed word watched, and measures the longest run in what they held.
    #[inline(always)]
    pub fn watch(self, warp: Warp) -> u32 {
        let (mut runs, mut next) = (Runs::default(), 0);
        while next < self.0.layout.pool_words() {
            let listed = warp.shuffle(self.listed_from(next), warp.lanes().leader());
            if listed != next {
                runs.push(PoolWord(0));
                next = listed;
                continue;
            }
            let number = next + warp.lanes().rank();
            let own = if number < self.0.layout.pool_words() {
                self.word(number).fetch_or(PoolWord::WATCHED, Relaxed)
            } else {
                0
            };
            let mut lanes = warp.lanes();
            while !lanes.is_empty() {
                runs.push(PoolWord(warp.shuffle64(own, lanes.leader())));
                lanes = lanes.without_leader();
            }
            next += warp.lanes().count();
        }
        runs.longest
    }
}
