//! One try for pages, to refill a cursor or as a large block.

use core::hint::cold_path;
use core::ptr::null_mut;

use super::Heap;
use super::policy::{self, Group};
use super::pool::Run;
use super::request::{Need, Progress, Step, Turn};
use super::top::BY_INDEX;
use crate::Warp;
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::layout::{Offset, Role, Verdict, control};

/// The try that scans the whole pool for a regular place. Earlier ones look near a hint.
pub(super) const WHOLE_POOL: u32 = 11;
/// The try, made only after a sweep, that accepts any place.
pub(super) const ANYWHERE: u32 = 12;

/// A rover's range is checked each time that it has gone this many pages.
const ROVER_LEG: u32 = 128;

/// All that a try needs to know, fetched at once so that it costs a single round trip.
#[derive(Clone, Copy, Default)]
struct PoolSnapshot {
    /// The lanes that wait for the cursor.
    waiting: u32,
    /// The length of a regular slab.
    slab_pages: u32,
    verdict: u32,
    free_pages: i32,
    /// One part of the count of the class's slabs with holes.
    with_holes: i32,
}

/// How a try went.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub taken: Run,
    /// The length of the slabs to make of a long run.
    pub slab_pages: u32,
    pub next: Progress,
}

impl Attempt {
    /// A run that `is_private` becomes the lane's own block, and any other goes to its cursor.
    #[inline(always)]
    pub fn won(taken: Run, slab_pages: u32, progress: Progress, is_private: bool) -> Self {
        Self {
            taken,
            slab_pages,
            next: progress.then(if is_private { Step::Finish } else { Step::Draw }),
        }
    }

    #[inline(always)]
    pub fn lost(next: Progress) -> Self {
        Self {
            taken: Run::NONE,
            slab_pages: 0,
            next,
        }
    }
}

impl Heap {
    #[inline(always)]
    pub(super) fn try_for_pages(&self, warp: Warp, need: Need, progress: Progress) -> Turn {
        let takes = || progress.has(Progress::TAKES_PAGES);
        let snapshot = if takes() {
            self.snapshot(need, progress)
        } else {
            PoolSnapshot::default()
        };
        self.enter_gate(warp);
        let Attempt {
            taken,
            slab_pages,
            mut next,
        } = if takes() {
            self.attempt(need, progress, snapshot)
        } else {
            Attempt::lost(progress)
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
        let pages = if !self.layout.fits_a_page(class) {
            slab_pages
        } else if next.has(Progress::ROOMY) {
            policy::grouped_pages(&self.layout, class, taken.len)
        } else {
            1
        };
        let pages = warp.shuffle(pages, taker);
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
    fn snapshot(&self, need: Need, progress: Progress) -> PoolSnapshot {
        let pages = need.role.opaque().pages();
        let mut snapshot = PoolSnapshot {
            slab_pages: pages,
            ..PoolSnapshot::default()
        };
        if let Some(class) = need.class() {
            snapshot.slab_pages = self.slab_pages(class);
            snapshot.waiting = self.waiting(class, progress);
            snapshot.with_holes = self
                .word(self.layout.hole_count(class, progress.shard()))
                .load(Relaxed) as i32;
        }
        snapshot.verdict = self.word(control::VERDICT).load(Relaxed) as u32;
        snapshot.free_pages = self.free_pages();
        snapshot
    }

    #[inline(always)]
    fn attempt(&self, need: Need, mut progress: Progress, snapshot: PoolSnapshot) -> Attempt {
        if Verdict(opaque(snapshot.verdict).into()).rules_out(self.fewest_pages(need)) {
            cold_path();
            return Attempt::lost(progress.then(if need.class().is_some() {
                Step::Draw
            } else {
                Step::Finish
            }));
        }
        let mut len = snapshot.slab_pages;
        if need.class().is_some() {
            let free_pages = snapshot.free_pages.max(0) as u32;
            let group = |progress: Progress| Group {
                class: need.role.slab_class(),
                lanes: progress.lanes(),
            };
            if policy::is_roomy(&self.layout, free_pages) {
                progress = progress.with(Progress::ROOMY);
            } else if free_pages == 0 {
                cold_path();
                return Attempt::lost(self.give_up(need, progress));
            }
            if progress.tries() == 0
                && !progress.has(Progress::SKIP_HOLES)
                && self.prefers_holes(
                    group(progress),
                    snapshot.waiting,
                    free_pages,
                    snapshot.with_holes,
                )
            {
                cold_path();
                return Attempt::lost(progress.then(Step::Draw));
            }
            len = group(progress).refill_pages(&self.layout, len, snapshot.waiting, free_pages);
        }
        if self.is_long(need) {
            cold_path();
            // Room to start on a multiple of its length without meeting the next ticket's run.
            let is_padded = progress.has(Progress::ROOMY);
            let step = len
                + if is_padded {
                    snapshot.slab_pages - 1
                } else {
                    0
                };
            let step = if progress.tries() < BY_INDEX { step } else { 0 };
            let from = self.advance_rover(control::BOTTOM_ROVER, step, &mut progress);
            return self.take_from_bottom(need, progress, from, snapshot.slab_pages, len);
        }
        self.take_from_top(need, progress, len)
    }

    /// Moves a rover on by `pages`, and returns where it was. A burst can run off the end before
    /// the rover is sent back, and goes on from the start.
    #[inline(always)]
    pub(super) fn advance_rover(&self, rover: Offset, pages: u32, progress: &mut Progress) -> u32 {
        let ticket = opaque(self.word(rover).fetch_add(opaque(pages).into(), Relaxed) as u32);
        if ticket % ROVER_LEG + pages >= ROVER_LEG {
            *progress = progress.with(Progress::CHECKS_ROVER);
        }
        if ticket < self.layout.pages() {
            return ticket;
        }
        cold_path();
        ticket % self.layout.pages().max(1)
    }

    /// The pool has nothing. A large request sweeps now, and a cursor's lanes once they have
    /// found no hole.
    #[inline(always)]
    pub(super) fn give_up(&self, need: Need, progress: Progress) -> Progress {
        match need.class() {
            None => progress.then(Step::Sweep),
            Some(class)
                if self.slabs_with_holes(class) > 0 && !progress.has(Progress::SKIP_HOLES) =>
            {
                progress.then(Step::Draw)
            }
            Some(_) => progress.then(Step::Draw).with(Progress::STARVED),
        }
    }

    /// Sends a rover back to its end of the heap once it is past its [reach](policy::rover_reach).
    /// Call it after a claim, when the pages of earlier tickets count as taken.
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
        if position >= policy::rover_reach(total, free, used).into() {
            rover.store(0, Relaxed);
        }
    }
}
