//! One try for pages, to refill a cursor or as a large block.

use core::hint::cold_path;
use core::ptr::null_mut;

use super::Heap;
use super::pool::Run;
use super::request::{Need, Progress, Step, Turn};
use super::top::BY_INDEX;
use crate::Warp;
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::layout::{Role, Verdict, control};

/// The try that scans the whole pool for a regular place. Earlier ones look near a hint.
pub(super) const WHOLE_POOL: u32 = 8;
/// The try, made only after a sweep, that accepts any place.
pub(super) const ANYWHERE: u32 = 9;

/// A rover's range is checked each time that it has gone this many pages.
const ROVER_LEG: u32 = 128;

/// All that a try needs to know, fetched at once so that it costs a single round trip.
#[derive(Clone, Copy, Default)]
struct Outlook {
    /// Pages to go for.
    len: u32,
    /// The length of a regular slab.
    slab_pages: u32,
    ticket: u64,
    verdict: u32,
    free_pages: i32,
    /// One part of the count of the class's slabs with holes.
    with_holes: i32,
}

/// How a try went.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub taken: Run,
    pub next: Progress,
}

impl Attempt {
    /// A run that `is_private` becomes the lane's own block, and any other goes to its cursor.
    #[inline(always)]
    pub fn won(taken: Run, progress: Progress, is_private: bool) -> Self {
        Self {
            taken,
            next: progress.then(if is_private { Step::Finish } else { Step::Draw }),
        }
    }
}

impl Heap {
    #[inline(always)]
    pub(super) fn try_for_pages(&self, warp: Warp, need: Need, progress: Progress) -> Turn {
        let takes = || progress.has(Progress::TAKES_PAGES);
        let outlook = if takes() {
            self.outlook(need, progress)
        } else {
            Outlook::default()
        };
        self.enter_gate(warp);
        let Attempt { taken, mut next } = if takes() {
            self.attempt(need, progress, outlook)
        } else {
            Attempt {
                taken: Run::NONE,
                next: progress,
            }
        };

        // Regular slabs are made by the whole group. Anything else is the lane's own block.
        let is_private = next.is(Step::Finish);
        let class = need.role.slab_class();
        let key = if need.role.opaque().is_large() {
            u32::MAX - Warp::lane()
        } else {
            next.shard() << 16 | class.granules()
        };
        let group = warp.peers(key);
        // Divergence or changing ids can leave a group without its taker.
        let takers = warp.ballot(next.has(Progress::TAKES_PAGES)).and(group);
        let taker = if takers.is_empty() {
            Warp::lane()
        } else {
            takers.leader()
        };
        let shared = Run {
            first: warp.shuffle(taken.first, taker),
            len: warp.shuffle(if is_private { 0 } else { taken.len }, taker),
        };
        let groups = next.has(Progress::ROOMY) && self.layout.fits_a_page(class);
        let pages = warp.shuffle(
            if groups {
                self.grouped_pages(class, taken.len)
            } else {
                outlook.slab_pages
            },
            taker,
        );
        let tries_again = warp.ballot(next.is(Step::Pages)).and(takers);
        warp.sync();
        if shared.len != 0 {
            self.make_slabs(group, class, pages, shared);
        }
        warp.sync();

        if !next.has(Progress::TAKES_PAGES) {
            next = next.then(if tries_again.is_empty() {
                Step::Draw
            } else {
                Step::Pages
            });
        } else if shared.len != 0 {
            self.publish_slabs(next.shard(), class, pages, shared);
        } else {
            cold_path();
            if taken.len != 0 {
                self.make_private(
                    taken.first,
                    need.class()
                        .map_or(need.role.opaque(), |class| Role::slab(class, taken.len)),
                );
            }
            if need.class().is_some() && !next.is(Step::Pages) {
                self.publish_holes(class, next);
            }
        }
        self.leave_gate(warp, taken.len != 0);
        if next.has(Progress::CHECKS_ROVER) {
            cold_path();
            self.wrap_rover(self.is_long(need));
        }

        (
            next,
            if next.is(Step::Finish) && opaque(taken.len) != 0 {
                self.address(taken.first, 0)
            } else {
                null_mut()
            },
        )
    }

    /// Whether the request's pages come from the bottom of the heap.
    #[inline(always)]
    fn is_long(&self, need: Need) -> bool {
        self.layout.is_long(need.role.opaque())
    }

    #[inline(always)]
    fn outlook(&self, need: Need, progress: Progress) -> Outlook {
        let pages = need.role.opaque().pages();
        let mut outlook = Outlook {
            len: pages,
            slab_pages: pages,
            ..Outlook::default()
        };
        if let Some(class) = need.class() {
            outlook.slab_pages = self.slab_pages(class);
            outlook.len = self.pages_wanted(class, outlook.slab_pages, progress.lanes());
            outlook.with_holes = self
                .word(self.layout.hole_count(class, progress.shard()))
                .load(Relaxed) as i32;
        }
        outlook.verdict = self.word(control::VERDICT).load(Relaxed) as u32;
        outlook.free_pages = self.free_pages();
        let rover = if self.is_long(need) {
            control::BOTTOM_ROVER
        } else {
            control::TOP_ROVER
        };
        let step = if progress.tries() < BY_INDEX {
            outlook.len
        } else {
            0
        };
        outlook.ticket = self.word(rover).fetch_add(step.into(), Relaxed);
        outlook
    }

    #[inline(always)]
    fn attempt(&self, need: Need, mut progress: Progress, outlook: Outlook) -> Attempt {
        let without_pages = |next| Attempt {
            taken: Run::NONE,
            next,
        };
        if Verdict(opaque(outlook.verdict).into()).rules_out(self.fewest_pages(need)) {
            cold_path();
            return without_pages(progress.then(if need.class().is_some() {
                Step::Draw
            } else {
                Step::Finish
            }));
        }
        let total = self.layout.pages();
        let ticket = opaque(outlook.ticket.min((2 * total).into()) as u32);
        if ticket % ROVER_LEG + outlook.len >= ROVER_LEG || ticket >= total {
            progress = progress.with(Progress::CHECKS_ROVER);
        }
        let mut len = outlook.len;
        if let Some(class) = need.class() {
            let free_pages = outlook.free_pages.max(0) as u32;
            if self.is_roomy(free_pages) {
                progress = progress.with(Progress::ROOMY);
            } else if free_pages > 0 {
                cold_path();
                len = self.pages_afforded(
                    class,
                    len,
                    outlook.slab_pages,
                    progress.lanes(),
                    free_pages,
                );
            } else {
                cold_path();
                return without_pages(self.give_up(need, progress));
            }
            if progress.tries() == 0
                && !progress.has(Progress::SPURNED)
                && self.prefers_holes(class, progress.lanes(), free_pages, outlook.with_holes)
            {
                cold_path();
                return without_pages(progress.then(Step::Draw));
            }
        }
        if self.is_long(need) {
            cold_path();
            // A burst can run off the end before the rover is sent back. It goes on from the start.
            let from = if ticket < total {
                ticket
            } else {
                ticket - total
            };
            return self.take_from_bottom(need, progress, from, outlook.slab_pages, len);
        }
        self.take_from_top(need, progress, ticket.min(total), len)
    }

    /// The pool has nothing. A large request sweeps now, and a cursor's lanes once they have
    /// found no hole.
    #[inline(always)]
    pub(super) fn give_up(&self, need: Need, progress: Progress) -> Progress {
        match need.class() {
            None => progress.then(Step::Sweep),
            Some(class) if self.slabs_with_holes(class) > 0 && !progress.has(Progress::SPURNED) => {
                progress.then(Step::Draw)
            }
            Some(_) => progress.then(Step::Draw).with(Progress::STARVED),
        }
    }

    /// Sends a rover back to its end of the heap once it has passed what that end uses, and then
    /// twice as much again, within that end's share of the free pages. That is far enough for it
    /// to meet mostly free pages, while long-lived blocks stay together. Call it after a claim,
    /// when the pages of earlier tickets count as taken.
    #[inline(always)]
    fn wrap_rover(&self, is_long: bool) {
        let rover = self.word(if is_long {
            control::BOTTOM_ROVER
        } else {
            control::TOP_ROVER
        });
        let (position, total) = (rover.load(Relaxed), self.layout.pages());
        let long = (self.word(control::LONG_PAGES).load(Relaxed) as i32).max(0) as u32;
        let free = (self.free_pages().max(0) as u32).min(total);
        let used = if is_long {
            long
        } else {
            (total - free).saturating_sub(long)
        };
        let others = (total - free).saturating_sub(used);
        let share = if used >= others {
            free - others.min(free / 2)
        } else {
            free / 4
        };
        if position
            >= (used + (total / 16 + 2 * used).min(share))
                .min(total)
                .into()
        {
            rover.store(0, Relaxed);
        }
    }
}
