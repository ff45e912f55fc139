//! One try for pages: to refill a cursor, or as a large block.
//!
//! A refill ends in one of three ways. Its cursor gets new slabs, or tickets for the class's holes,
//! or tickets for a sibling cursor.

use core::hint::cold_path;
use core::ptr::null_mut;

use super::counts::Counts;
use super::cursor::Cursors;
use super::gate::Gate;
use super::growth::Growth;
use super::holes::Holes;
use super::memory::Memory;
use super::placement::{Claim, Rovers, Wish};
use super::policy::{self, Group, Supply};
use super::pool::{PagePool, Run};
use super::progress::{Flag, Need, Progress, Step, Turn};
use super::slab::{Slab, Slabs};
use crate::arch::{divide_small, opaque};
use crate::layout::{Capacity, Class, Cursor, Role, Tickets, Verdict, control};
use crate::{Lanes, Warp};

/// All that a try needs to know, fetched at once so that it costs a single round trip.
#[derive(Clone, Copy)]
struct PoolSnapshot {
    /// The lanes that wait for the cursor.
    waiting: u32,
    /// The length of a regular slab, or of the large block.
    unit: u32,
    /// The low half of the verdict.
    verdict: u32,
    supply: Supply,
    /// About how many of the class's slabs have holes.
    with_holes: i32,
}

impl PoolSnapshot {
    const NONE: Self = Self {
        waiting: 0,
        unit: 0,
        verdict: 0,
        supply: Supply {
            used: 0,
            capacity: Capacity(0),
        },
        with_holes: 0,
    };
}

#[derive(Clone, Copy)]
pub struct Refill<'a> {
    pub memory: &'a Memory,
    pub need: Need,
}

impl Refill<'_> {
    /// One lane of each group claims, and the whole group makes the slabs.
    #[inline(always)]
    pub fn try_once(self, warp: Warp, progress: Progress) -> Turn {
        let Self { memory, need } = self;
        let snapshot = match progress.has(Flag::TakesPages) {
            true => self.snapshot(progress),
            false => PoolSnapshot::NONE,
        };
        if !Gate(memory).enter(warp) {
            cold_path();
            return (progress.then(Step::Help), null_mut());
        }
        let claim = match progress.has(Flag::TakesPages) {
            true => self.claim(progress, snapshot),
            false => Claim::missed(progress),
        };
        let (Claim { run, unit, .. }, mut next) = (claim, claim.progress);
        if opaque(unit) == 0 {
            cold_path();
            next = self.give_up(next, snapshot.supply.capacity.pages());
        }
        if run.len != 0 {
            next = next.then(match self.is_private(claim) {
                true => Step::Finish,
                false => Step::Draw,
            });
        }

        let (group, slabs, taker_goes_on) = self.share(warp, run, unit, next);
        let run = slabs.run;
        let is_for_cursor = |next: Progress| opaque(run.len) != 0 && !next.is(Step::Finish);
        warp.sync();
        if is_for_cursor(next) {
            slabs.make(memory, group);
        }
        warp.sync();
        if !next.has(Flag::TakesPages) {
            next = next.then(match taker_goes_on {
                true => Step::Pages,
                false => Step::Draw,
            });
        } else {
            if run.len != 0 {
                next = self.keep(slabs, next);
            }
            if !is_for_cursor(next) && need.class().is_some() && !next.is(Step::Pages) {
                cold_path();
                self.redirect(next);
            }
        }
        if !warp.ballot(next.has(Flag::Tidies)).and(group).is_empty() {
            cold_path();
            let lanes = match next.is(Step::Finish) {
                true => Warp::alone().lanes(),
                false => group,
            };
            PagePool(memory).unlist(run, lanes);
        }
        Gate(memory).leave(warp);
        if next.has(Flag::Tidies) {
            cold_path();
            let layout = &memory.layout;
            let is_burst =
                need.class().is_some() && run.len > self.group(next).share(layout, layout.pages());
            Rovers(memory).wrap(need.is_long(layout), is_burst);
        }
        let block = match next.is(Step::Finish) && opaque(run.len) != 0 {
            true => memory.address(run.first, 0),
            false => null_mut(),
        };
        (next.without(Flag::Tidies), block)
    }

    #[inline(always)]
    fn class(self) -> Class {
        self.need.role.slab_class()
    }

    #[inline(always)]
    fn group(self, progress: Progress) -> Group {
        Group {
            class: self.class(),
            lanes: progress.lanes(),
        }
    }

    #[inline(always)]
    fn snapshot(self, progress: Progress) -> PoolSnapshot {
        let Self { memory, need } = self;
        let mut snapshot = PoolSnapshot {
            unit: need.role.opaque().pages(),
            ..PoolSnapshot::NONE
        };
        if let Some(class) = need.class() {
            snapshot.unit = match memory.layout.fits_a_page(class) {
                true => 1,
                false => memory.load(memory.layout.slab_length(class)) as u32,
            };
            snapshot.waiting = Cursors(memory).waiting(progress.shard(), class);
            snapshot.with_holes = Holes(memory, class).estimate_slabs(progress.shard());
        }
        snapshot.verdict = memory.load(control::VERDICT) as u32;
        snapshot.supply = Counts(memory).supply();
        snapshot
    }

    /// Decides whether to take pages and how many, and tries to. A cursor that is to get none
    /// misses with [`Step::Draw`].
    #[inline(always)]
    fn claim(self, progress: Progress, snapshot: PoolSnapshot) -> Claim {
        let (Self { memory, need }, layout) = (self, &self.memory.layout);
        let PoolSnapshot {
            waiting,
            unit,
            supply,
            ..
        } = snapshot;
        let verdict = Verdict(opaque(snapshot.verdict).into());
        if (supply.free() == 0) | verdict.rules_out(need.fewest_pages(layout)) {
            cold_path();
            return Claim::exhausted(progress);
        }
        let (mut len, mut is_packed) = (unit, false);
        if need.class().is_some() {
            let group = || self.group(progress);
            if progress.tries() == 0 {
                if !progress.has(Flag::SkipHoles) && self.prefers_holes(group(), snapshot) {
                    cold_path();
                    return Claim::missed(progress.then(Step::Draw));
                }
                let is_hot = !progress.has(Flag::Cold) || waiting >= group().trial(layout, unit);
                if progress.shard() >= group().affordable_shards(layout, supply, unit, is_hot) {
                    cold_path();
                    let progress = progress.then(Step::Draw).with(Flag::Forwards);
                    return Claim::missed(progress);
                }
            }
            len = group().refill_pages(layout, unit, waiting, supply);
            if need.is_long(layout) && need.is_mixed() && supply.packs(layout) {
                cold_path();
                // No more than those who wait can use up: see `is_private`.
                let slots = layout.slab_slots(self.class(), unit);
                let awaited = divide_small(waiting.min(1 << 16), slots) * unit;
                is_packed = awaited != 0 || !supply.is_roomy(layout);
                len = if is_packed {
                    len.min(awaited.max(unit))
                } else {
                    len
                };
            }
        }
        if need.is_long(layout) {
            cold_path();
            let wish = Wish {
                unit,
                len,
                is_packed,
            };
            return Rovers(memory).take_long(need, wish, progress);
        }
        Rovers(memory).take_short(len, supply.capacity.extent(), progress)
    }

    #[inline(always)]
    fn prefers_holes(self, group: Group, snapshot: PoolSnapshot) -> bool {
        let (layout, holes) = (&self.memory.layout, Holes(self.memory, group.class));
        let PoolSnapshot {
            waiting, supply, ..
        } = snapshot;
        if !supply.is_roomy(layout) {
            cold_path();
            // The estimate spares most refills the count, but cannot tell a few slabs from none.
            let tolerated = group.tolerated_slabs(layout, supply);
            return snapshot.with_holes >= tolerated as i32 && {
                let slabs = holes.slabs_by(2);
                slabs > tolerated && group.holes_suffice(layout, slabs, waiting)
            };
        }
        // Sparse holes take so long to find that they are better left to gather.
        group.has_many_holes(layout, snapshot.with_holes) && {
            cold_path();
            holes.seem_dense()
        }
    }

    /// Whether the lane keeps the run's first slot, and no cursor gets the others. A slab that is out
    /// of place must not stay with a cursor, or it would outlive its blocks and be in the way.
    #[inline(always)]
    fn is_private(self, claim: Claim) -> bool {
        self.need.class().is_none_or(|class| {
            claim.is_irregular() && {
                cold_path();
                let waiting = Cursors(self.memory).waiting(claim.progress.shard(), class);
                claim.run.len == claim.unit
                    && self.memory.layout.slab_slots(class, claim.unit) > waiting
            }
        })
    }

    /// The pool had nothing while the heap had `capacity` pages. The heap grows if it can. If not, a
    /// large request sweeps now, and a cursor's lanes once they have found no hole.
    #[inline(always)]
    fn give_up(self, progress: Progress, capacity: u32) -> Progress {
        let Self { memory, need } = self;
        if !progress.has(Flag::Refused) && Growth(memory).ask_for(need, capacity) {
            return progress.with(Flag::Grows).with_tries(1);
        }
        match need.class() {
            Some(class) => {
                let may_have_holes =
                    !progress.has(Flag::SkipHoles) && Holes(memory, class).slabs() > 0;
                (progress.then(Step::Draw)).with_if(!may_have_holes, Flag::Starved)
            }
            None => {
                let verdict = Verdict(memory.load(control::VERDICT));
                progress.then(match verdict.rules_out(need.role.opaque().pages()) {
                    true => Step::Finish,
                    false => Step::Sweep,
                })
            }
        }
    }

    /// Tells the lanes of each cursor's group what slabs to make, and whether its taker tries again.
    /// A private run is not shared: only its taker gets it back.
    #[inline(always)]
    fn share(self, warp: Warp, run: Run, unit: u32, next: Progress) -> (Lanes, Slabs, bool) {
        let (layout, class) = (&self.memory.layout, self.class());
        let is_large = self.need.role.opaque().is_large();
        let group = warp.peers(match is_large {
            true => u32::MAX - Warp::lane(),
            false => next.shard() << 16 | class.granules(),
        });
        // Divergence can leave a group without its taker.
        let takers = warp.ballot(next.has(Flag::TakesPages)).and(group);
        let taker = match takers.is_empty() {
            true => Warp::lane(),
            false => takers.leader(),
        };
        let pages = match layout.fits_a_page(class) {
            true => policy::grouped_pages(layout, class, run.len),
            false => unit,
        };
        let is_private = next.is(Step::Finish);
        let shared = Run {
            first: warp.shuffle(run.first, taker),
            len: warp.shuffle(if is_private { 0 } else { run.len }, taker),
        };
        let slabs = Slabs {
            run: if is_private { run } else { shared },
            class,
            pages: warp.shuffle(pages, taker),
        };
        let goes_on = !warp.ballot(next.is(Step::Pages)).and(takers).is_empty();
        (group, slabs, goes_on)
    }

    /// Gives the run to the cursor or makes it the lane's own, and then does the bookkeeping.
    #[inline(always)]
    fn keep(self, slabs: Slabs, progress: Progress) -> Progress {
        let (memory, run) = (self.memory, slabs.run);
        // First, so that its round trip overlaps the release.
        let used = Counts(memory).add_pages(run.len, self.need.is_long(&memory.layout));
        if progress.is(Step::Draw) {
            Cursors(memory).publish(progress.shard(), slabs);
        } else {
            cold_path();
            let page = run.first;
            let role =
                (self.need.class()).map_or(Role::large(run.len), |it| Role::slab(it, run.len));
            Slab { memory, page }.make_private(role);
        }
        Counts(memory).note_peak(used);
        progress.with_if(Growth(memory).ask_ahead(used), Flag::Grows)
    }

    /// Sends the cursor's lanes to a sibling or to holes. If the pool is starved, there are tickets
    /// only for those now waiting, since each may start a sweep and later there may be pages again.
    #[inline(always)]
    fn redirect(self, progress: Progress) {
        let (memory, layout, group) = (self.memory, &self.memory.layout, self.group(progress));
        let (cursor, tickets) = if progress.has(Flag::Forwards) {
            let (supply, is_hot) = (Counts(memory).supply(), !progress.has(Flag::Cold));
            let shards = group.affordable_shards(layout, supply, 1, is_hot);
            let sibling = policy::sibling(progress.shard(), shards);
            (Cursor::for_sibling(sibling), group.trial(layout, 1))
        } else if progress.has(Flag::Starved) {
            (Cursor::of(Tickets::Starved), 0)
        } else {
            let slabs = opaque(Holes(memory, group.class).slabs());
            (
                Cursor::of(Tickets::Holes),
                group.hole_tickets(layout, slabs),
            )
        };
        Cursors(memory).redirect(progress.shard(), group.class, cursor, tickets);
    }
}
