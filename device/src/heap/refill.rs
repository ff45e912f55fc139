//! Giving an empty cursor new tickets: for fresh slabs, or for holes.

use super::Heap;
use super::pages::{ANYWHERE, WHOLE_POOL};
use super::pool::{Run, Search};
use crate::Lanes;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{Relaxed, Release};
use crate::bits::{below, nth_set};
use crate::layout::{Class, Cursor, Page, PoolWord, Role, Source, WAYS, control};

/// A refill serves this many times the threads that are waiting for it.
const LOOKAHEAD: u32 = 4;
/// The fewest tickets for holes that one refill gives.
const MIN_HOLE_TICKETS: u32 = 256;
/// While the pool is roomy, each cursor may leave this many slabs with holes to drain by themselves.
const DRAINING_SLABS: u32 = 4;

impl Heap {
    /// How many threads have found the cursor empty.
    #[inline(always)]
    pub(super) fn waiting(&self, shard: u32, class: Class) -> u32 {
        Cursor(self.word(self.layout.cursor(shard, class)).load(Relaxed))
            .left()
            .unsigned_abs()
    }

    /// Pages in a regular slab of `class`.
    #[inline(always)]
    pub(super) fn slab_pages(&self, class: Class) -> u32 {
        self.word(self.layout.slab_length(class)).load(Relaxed) as u32
    }

    /// How many pages to take for `waiting` threads, in slabs of `pages`.
    #[inline(always)]
    pub(super) fn pages_wanted(&self, class: Class, pages: u32, waiting: u32) -> u32 {
        let wanted = divide_small(
            (waiting * LOOKAHEAD).min(1 << 20) - 1,
            self.layout.slab_slots(class, pages),
        ) + 1;
        wanted.min(divide_small(self.layout.refill_pages(), pages).max(1)) * pages
    }

    /// Whether the class's next tickets should be for holes, given how many slabs have some.
    ///
    /// While the pool is roomy, the holes must be many, and a random slab must have them in half
    /// of its rows. Sparser holes take so long to find that they are better left to gather.
    #[inline(always)]
    pub(super) fn prefers_holes(
        &self,
        class: Class,
        with_holes: i32,
        roomy: bool,
        crowded: bool,
    ) -> bool {
        if !roomy {
            return with_holes > 0;
        }
        let cursors = self
            .layout
            .shards()
            .min(self.layout.multiprocessors() * if crowded { WAYS } else { 1 });
        with_holes > (cursors * DRAINING_SLABS) as i32
            && self
                .random_slab_with_holes(class, Self::seed())
                .get()
                .is_some_and(|page| {
                    let word = Page(self.word(self.layout.page(page)).load(Relaxed));
                    word.tally().rows_with_holes() * 2 >= self.layout.rows(word.role()) as i32
                })
    }

    /// Where to look for `len` pages, near the top of the heap, for slabs of `pages` each. A
    /// ticket from the rover keeps concurrent refills apart; after a miss, the index names a word.
    ///
    /// Regular slabs lie on multiples of their length, so that as many fit as in a new heap
    /// whatever was in the way. Only the last resort is a slab of any length in any place.
    #[inline(always)]
    pub(super) fn slab_search(&self, class: Class, pages: u32, len: u32, tries: u32) -> Search {
        let total = self.layout.pages();
        let until = if tries == 0 {
            total
                - self
                    .word(control::SLAB_ROVER)
                    .fetch_add(len.into(), Relaxed)
                    .min(total.into()) as u32
        } else if tries < WHOLE_POOL {
            self.end_of_high_run(tries)
        } else {
            total
        };
        Search {
            from: if tries < WHOLE_POOL {
                until.saturating_sub(len)
            } else {
                0
            },
            until,
            stride: if tries == ANYWHERE { 1 } else { pages },
            phase: 0,
            unit: if tries == ANYWHERE {
                self.layout.pages_for(class.size().into())
            } else {
                pages
            },
        }
    }

    /// The page after the last free one of one of the highest pool words that have any, or 0.
    /// Each try widens the choice, so that a herd spreads out.
    #[inline(always)]
    fn end_of_high_run(&self, tries: u32) -> u32 {
        let word = self.pick(
            self.layout.pool_index(),
            #[inline(always)]
            |bits, last| {
                let widest = if last || tries > 3 {
                    1 << (2 * opaque(tries) - 2).min(6)
                } else {
                    1
                };
                nth_set(
                    bits,
                    bits.count_ones() - 1 - below(Self::seed(), bits.count_ones().min(widest)),
                )
            },
        );
        word.get().map_or(0, |word| {
            let free = PoolWord(self.word(self.layout.pool(word)).load(Relaxed)).free();
            word * PoolWord::PAGES + u64::BITS - free.leading_zeros()
        })
    }

    /// This lane's share of making `run` into slabs of `pages`.
    #[inline(always)]
    pub(super) fn make_slabs(&self, group: Lanes, class: Class, pages: u32, run: Run) {
        let mut page = group.rank();
        while page < run.len {
            let distance = page - divide_small(page, opaque(pages)) * pages;
            self.assign(
                run.first + page,
                if distance == 0 {
                    Role::slab(class, pages)
                } else {
                    Role::tail(distance)
                },
            );
            page += group.count();
        }
    }

    #[inline(always)]
    pub(super) fn publish_slabs(&self, shard: u32, class: Class, pages: u32, run: Run) {
        let tickets = divide_small(run.len, pages) * self.layout.slab_slots(class, pages);
        let cursor = Cursor::new(
            Source::Slabs {
                first: run.first,
                pages,
            },
            tickets,
        );
        self.word(self.layout.cursor(shard, class))
            .store(cursor.0, Release);
        let number = class.number();
        self.word(self.layout.opened(shard, number / 32))
            .or(1 << (number % 32), Relaxed);
    }

    /// If the pool is `starved`, there are tickets only for those now waiting, since each may
    /// start a sweep and later the pool may have pages again.
    #[inline(always)]
    pub(super) fn publish_holes(&self, shard: u32, class: Class, starved: bool) {
        let waiting = self.waiting(shard, class);
        let tickets = if starved {
            waiting
        } else {
            (waiting * LOOKAHEAD).max(MIN_HOLE_TICKETS)
        };
        self.word(self.layout.cursor(shard, class))
            .store(Cursor::new(Source::Holes { starved }, tickets).0, Relaxed);
    }
}
