//! Giving an empty cursor new tickets: for fresh slabs, or for holes.

use super::Heap;
use super::pool::{Run, Starts, round_down};
use super::small::CROWD;
use crate::Warp;
use crate::arch::divide_small;
use crate::atomic::Order::{Relaxed, Release};
use crate::bits::{below, nth_set, scramble};
use crate::layout::{Class, Cursor, Page, PoolWord, Recipe, Role, Source, Verdict, WAYS, control};

/// A refill serves this many times the threads that are waiting for it.
const LOOKAHEAD: u32 = 4;
/// The fewest tickets for holes that one refill gives.
const MIN_HOLE_TICKETS: u32 = 256;
/// While the pool is roomy, each cursor may leave this many slabs with holes to drain by themselves.
const DRAINING_SLABS: u32 = 4;

impl Heap {
    /// Refills the cursors that these lanes have taken below zero, and says whether the lane made
    /// an irregular slab. Of each cursor's lanes, one `decides` and all help to set up the slabs.
    #[inline(always)]
    pub(super) fn refill(&self, warp: Warp, class: Class, shard: u32, decides: bool) -> bool {
        self.enter_gate(warp);
        let crowded = warp.peers(class.granules()).count() >= CROWD;
        let (cursor, irregular) = if decides {
            self.next_cursor(class, shard, crowded)
        } else {
            (Cursor(0), false)
        };

        let group = warp.peers(class.granules());
        let decider = warp.ballot(decides).and(group).leader();
        let cursor = Cursor(warp.shuffle64(cursor.0, decider));
        warp.sync();
        let mut run = Run::NONE;
        if let Source::Slabs { first, pages } = cursor.source() {
            run = Run {
                first,
                len: divide_small(cursor.left() as u32, self.layout.slab_slots(class, pages))
                    * pages,
            };
            let mut page = group.rank();
            while page < run.len {
                let distance = page - divide_small(page, pages) * pages;
                self.assign(
                    first + page,
                    if distance == 0 {
                        Role::slab(class, pages)
                    } else {
                        Role::tail(distance)
                    },
                );
                page += group.count();
            }
        }
        warp.sync();
        if decides {
            self.word(self.layout.cursor(shard, class))
                .store(cursor.0, Release);
            if run.len != 0 {
                let number = class.number();
                self.word(self.layout.opened(shard, number / 32))
                    .or(1 << (number % 32), Relaxed);
                self.mend_pool(run, false);
            }
        }
        self.leave_gate(warp);
        irregular
    }

    /// Decides where the next tickets lead, and takes the pages if that is to slabs. Also says
    /// whether the slab is irregular.
    #[inline(always)]
    fn next_cursor(&self, class: Class, shard: u32, crowded: bool) -> (Cursor, bool) {
        let layout = &self.layout;
        let waiting = Cursor(self.word(layout.cursor(shard, class)).load(Relaxed))
            .left()
            .unsigned_abs();
        let recipe = Recipe(self.word(layout.recipe(class)).load(Relaxed));
        let with_holes = self.count(layout.hole_index(class));
        let verdict = Verdict(self.word(control::VERDICT).load(Relaxed));
        let roomy = self.pool_is_roomy();

        let holes = || {
            (
                Cursor::new(
                    Source::Holes { starved: false },
                    (waiting * LOOKAHEAD).max(MIN_HOLE_TICKETS),
                ),
                false,
            )
        };
        let cursors = layout
            .shards()
            .min(layout.multiprocessors() * if crowded { WAYS } else { 1 });
        let draining = if roomy { cursors * DRAINING_SLABS } else { 0 };
        if verdict.rules_out(layout.pages_for(class.size().into()))
            || (with_holes > draining as i32 && (!roomy || self.holes_are_dense(class)))
        {
            return holes();
        }

        let pages = recipe.pages();
        let wanted = divide_small(
            (waiting * LOOKAHEAD).min(1 << 20) - 1,
            layout.slab_slots(class, pages),
        ) + 1;
        let slabs = wanted.min(divide_small(layout.refill_pages(), pages).max(1));
        let allows_irregular = recipe.0 & Recipe::IRREGULAR != 0 && pages > 1;
        let (run, irregular) = self.take_slab_pages(class, pages, slabs * pages, allows_irregular);
        if run.len == 0 {
            // Only those now waiting get to start a sweep: later the pool may have pages again.
            return if with_holes > 0 {
                holes()
            } else {
                (Cursor::new(Source::Holes { starved: true }, waiting), false)
            };
        }
        if allows_irregular && !irregular {
            self.word(layout.recipe(class))
                .and(!Recipe::IRREGULAR, Relaxed);
        }
        let pages = if irregular { run.len } else { pages };
        let tickets = divide_small(run.len, pages) * layout.slab_slots(class, pages);
        (
            Cursor::new(
                Source::Slabs {
                    first: run.first,
                    pages,
                },
                tickets,
            ),
            irregular,
        )
    }

    /// Whether a random slab with holes has them in at least half of its rows. Sparser holes
    /// take so long to find that they are better left to gather.
    #[inline(always)]
    fn holes_are_dense(&self, class: Class) -> bool {
        self.random_slab_with_holes(class, Self::seed())
            .is_some_and(|page| {
                let word = Page(self.word(self.layout.page(page)).load(Relaxed));
                word.tally().rows_with_holes() * 2 >= self.layout.rows(word.role()) as i32
            })
    }

    /// Takes up to `len` pages, near the top of the heap, for adjoining slabs of `pages` each. A
    /// ticket from the rover keeps concurrent refills apart; where it misses, the index names a word.
    ///
    /// Regular slabs lie on multiples of their length, so that as many fit as in a new heap
    /// whatever was in the way. An irregular one lies anywhere and may be shorter.
    #[inline(always)]
    fn take_slab_pages(
        &self,
        class: Class,
        pages: u32,
        len: u32,
        allows_irregular: bool,
    ) -> (Run, bool) {
        let total = || self.layout.pages();
        let mut until = total()
            - self
                .word(control::SLAB_ROVER)
                .fetch_add(len.into(), Relaxed)
                .min(total().into()) as u32;
        let mut from = until.saturating_sub(len);
        let (mut misses, mut irregular) = (0, false);
        loop {
            let (unit, stride) = if irregular {
                (self.layout.pages_for(class.size().into()), 1)
            } else {
                (pages, pages)
            };
            if let Some(first) = self.find_run(from, until, unit, Starts::every(stride)) {
                let reach = if irregular {
                    pages
                } else {
                    len.min(round_down(until - first + pages - 1, pages))
                };
                let wanted = Run {
                    first,
                    len: reach.min(total() - first),
                };
                let taken = self.claim(wanted, unit);
                if taken != wanted.len {
                    self.mend_pool(
                        Run {
                            first: first + taken,
                            len: wanted.len - taken,
                        },
                        true,
                    );
                }
                if taken != 0 {
                    if misses != 0 {
                        self.word(control::SLAB_ROVER)
                            .max((total() - first).into(), Relaxed);
                    }
                    return (Run { first, len: taken }, irregular);
                }
            } else if from == 0 && until == total() {
                if irregular || !allows_irregular {
                    return (Run::NONE, false);
                }
                irregular = true;
            }
            if self.count(self.layout.pool_index()) <= 0 {
                return (Run::NONE, false);
            }
            misses += 1;
            (from, until) = match self.high_pool_word(misses) {
                Some(word) if misses % 8 != 0 => self.top_of_word(word, len),
                _ => (0, total()),
            };
        }
    }

    /// One of the highest pool words with a free page. Each miss widens the choice, so that a
    /// herd spreads out.
    #[inline(always)]
    fn high_pool_word(&self, misses: u32) -> Option<u32> {
        let random = scramble(Self::seed());
        self.pick(
            self.layout.pool_index(),
            #[inline(always)]
            |bits, last| {
                let widest = if last || misses > 3 {
                    1 << (2 * misses - 2).min(6)
                } else {
                    1
                };
                nth_set(
                    bits,
                    bits.count_ones() - 1 - below(random, bits.count_ones().min(widest)),
                )
            },
        )
    }

    /// The range of the highest `len` pages of `word` that end in a free one.
    #[inline(always)]
    fn top_of_word(&self, word: u32, len: u32) -> (u32, u32) {
        let free = PoolWord(self.word(self.layout.pool(word)).load(Relaxed)).free();
        let until = word * PoolWord::PAGES + u64::BITS - free.leading_zeros();
        (until.saturating_sub(len), until)
    }
}
