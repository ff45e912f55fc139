//! Giving an empty cursor new tickets: for fresh slabs, or for holes.

use super::Heap;
use super::pool::{Run, Starts};
use super::small::CROWD;
use crate::arch::divide_small;
use crate::atomic::Order::{Relaxed, Release};
use crate::bits::{below, nth_set, scramble};
use crate::layout::{Class, Cursor, Page, PoolWord, Recipe, Role, Source, Verdict, WAYS, control};
use crate::{Lanes, Warp};

/// A refill serves this many times the threads that are waiting for it.
const LOOKAHEAD: u32 = 4;
/// The most pages that one refill takes.
const MAX_REFILL_PAGES: u32 = 64;
/// The fewest tickets for holes that one refill gives.
const MIN_HOLE_TICKETS: u32 = 256;
/// While the pool is roomy, each cursor may leave this many slabs with holes to drain by themselves.
const DRAINING_SLABS: u32 = 4;

impl Heap {
    /// Refills the cursor that `group` has taken below zero.
    #[inline(always)]
    pub(super) fn refill(&self, warp: Warp, group: Lanes, class: Class, shard: u32) {
        self.enter_gate(warp);
        let cursor = Cursor(warp.once_per(group, || {
            self.next_cursor(class, shard, group.count() >= CROWD).0
        }));
        if let Source::Slabs { first, pages } = cursor.source() {
            let role = Role::Slab { class, pages };
            let len = divide_small(cursor.left() as u32, self.layout.slots(role)) * pages;
            let mut page = group.rank();
            while page < len {
                let distance = page - divide_small(page, pages) * pages;
                self.assign(
                    first + page,
                    if distance == 0 {
                        role
                    } else {
                        Role::Tail { distance }
                    },
                );
                page += group.count();
            }
        }
        warp.sync();
        if group.rank() == 0 {
            self.word(self.layout.cursor(shard, class))
                .store(cursor.0, Release);
        }
        self.leave_gate(warp);
    }

    /// Decides where the next tickets lead, and takes the pages if that is to slabs.
    #[inline(always)]
    fn next_cursor(&self, class: Class, shard: u32, crowded: bool) -> Cursor {
        let layout = &self.layout;
        let waiting = Cursor(self.word(layout.cursor(shard, class)).load(Relaxed))
            .left()
            .unsigned_abs();
        let recipe = Recipe(self.word(layout.recipe(class)).load(Relaxed));
        let with_holes = self.count(layout.hole_index(class));
        let verdict = Verdict(self.word(control::VERDICT).load(Relaxed));
        let roomy = self.pool_is_roomy();

        let wanted = waiting * LOOKAHEAD;
        let holes = Cursor::new(
            Source::Holes { starved: false },
            wanted.max(MIN_HOLE_TICKETS),
        );
        let cursors = layout
            .shards()
            .min(layout.multiprocessors() * if crowded { WAYS } else { 1 });
        let draining = if roomy { cursors * DRAINING_SLABS } else { 0 };
        let fewest_pages = layout.pages_for(class.size().into());
        if verdict.rules_out(fewest_pages)
            || (with_holes > draining as i32 && (!roomy || self.holes_are_dense(class)))
        {
            return holes;
        }

        let mut pages = recipe.pages();
        let mut irregular = false;
        loop {
            let slots = layout.slots(Role::Slab { class, pages });
            // A shard takes no more than a quarter of its share of the heap at once.
            let most_pages = (layout.pages() / (layout.shards() * 4).max(1)).min(MAX_REFILL_PAGES);
            let most_slabs = if irregular {
                1
            } else {
                divide_small(most_pages, pages).max(1)
            };
            let slabs = (divide_small(wanted.min(1 << 20) - 1, slots) + 1).min(most_slabs);
            let run = self.take_slab_pages(
                pages,
                slabs,
                Starts::every(if irregular { 1 } else { pages }),
            );
            if run.len != 0 {
                if !irregular && recipe.0 & Recipe::IRREGULAR != 0 {
                    self.word(layout.recipe(class))
                        .and(!Recipe::IRREGULAR, Relaxed);
                }
                let number = class.number();
                self.word(layout.opened(shard, number / 64))
                    .or(1 << (number % 64), Relaxed);
                return Cursor::new(
                    Source::Slabs {
                        first: run.first,
                        pages,
                    },
                    divide_small(run.len, pages) * slots,
                );
            }
            if recipe.0 & Recipe::IRREGULAR == 0
                || (pages == fewest_pages && (irregular || pages == 1))
            {
                break;
            }
            if irregular {
                pages = (pages / 2).max(fewest_pages);
            }
            irregular = true;
        }
        // Only those now waiting get to start a sweep: later the pool may have pages again.
        if with_holes > 0 {
            holes
        } else {
            Cursor::new(Source::Holes { starved: true }, waiting)
        }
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

    /// Takes the pages for up to `slabs` adjoining slabs, near the top of the heap. A ticket from
    /// the rover keeps concurrent refills apart; where it misses, the index names a word.
    #[inline(always)]
    fn take_slab_pages(&self, pages: u32, slabs: u32, starts: Starts) -> Run {
        let (total, len) = (self.layout.pages(), pages * slabs);
        let rover = self.word(control::SLAB_ROVER);
        let mut until = total - rover.fetch_add(len.into(), Relaxed).min(total.into()) as u32;
        let mut from = until.saturating_sub(len);
        let mut misses = 0;
        loop {
            if let Some(first) = self.find_run(from, until, pages, starts) {
                let reach = if misses == 0 {
                    until - first + pages - 1
                } else {
                    len
                };
                let len = self.claim(
                    Run {
                        first,
                        len: len.min(reach).min(total - first),
                    },
                    pages,
                );
                if len != 0 {
                    if misses != 0 {
                        rover.max((total - first).into(), Relaxed);
                    }
                    return Run { first, len };
                }
            } else if from == 0 && until == total {
                return Run::NONE;
            }
            if self.count(self.layout.pool_index()) <= 0 {
                return Run::NONE;
            }
            misses += 1;
            // Each miss widens the choice among the highest words, so that a herd spreads out.
            let random = scramble(Self::seed());
            let word = self.pick(self.layout.pool_index(), |bits, last| {
                let choices = if last || misses > 3 {
                    bits.count_ones().min(1 << (2 * misses - 2).min(6))
                } else {
                    1
                };
                nth_set(bits, bits.count_ones() - 1 - below(random, choices))
            });
            (from, until) = match word {
                Some(word) if misses % 8 != 0 => {
                    let end = ((word + 1) * PoolWord::PAGES).min(total);
                    let start = word * PoolWord::PAGES;
                    // An untouched word is taken from its top, like the rover's tickets.
                    let top = end.saturating_sub(len).max(start);
                    (
                        if self
                            .find_run(top, top + 1, end - top, Starts::every(1))
                            .is_some()
                        {
                            top
                        } else {
                            start
                        },
                        end,
                    )
                }
                _ => (0, total),
            };
        }
    }
}
