//! The course of a request that its first draw did not serve, to a block or to null.
//!
//! It is a loop in which each lane takes the [`Step`]s that are due. A step finishes whatever other
//! threads could be waiting for, so lanes in lockstep cannot block each other. Little lives from
//! one step to the next, which keeps the whole allocator within 32 registers.

use core::hint::cold_path;

use super::counts::Counts;
use super::cursor::Cursors;
use super::growth::Growth;
use super::holes::Holes;
use super::memory::Memory;
use super::policy::{HOLE_TRIES, MANY_SLABS, PATIENT_TRIES};
use super::progress::{Flag, Need, Progress, Step, Turn};
use super::refill::Refill;
use super::sweep::Sweep;
use crate::atomic::Order::Acquire;
use crate::layout::{Class, Verdict, control};
use crate::{Warp, arch};

#[derive(Clone, Copy)]
pub struct SlowPath<'a> {
    pub memory: &'a Memory,
    pub need: Need,
}

impl SlowPath<'_> {
    /// Takes every lane of `warp` to its end. A lane that is finished already keeps its block.
    #[inline(always)]
    pub fn run(mut self, warp: Warp, mut turn: Turn) -> *mut u8 {
        if !warp
            .ballot(self.need.is_long(&self.memory.layout))
            .is_empty()
        {
            cold_path();
            self.need = self.need.among(self.own(warp));
        }
        let Self { memory, need } = self;
        macro_rules! step {
            ($step:ident, |$due:ident| $body:expr) => {
                let $due = warp.split(turn.0.is(Step::$step));
                if turn.0.is(Step::$step) {
                    turn = $body;
                }
            };
        }
        let all_finished = |turn: Turn| warp.ballot(!turn.0.is(Step::Finish)).is_empty();
        loop {
            step!(Pages, |due| Refill { memory, need }
                .try_once(self.own(due), turn.0));
            let is_short = turn.0.has(Flag::Grows) | turn.0.is(Step::Sweep) | turn.0.is(Step::Help);
            if !warp.ballot(is_short).is_empty() {
                cold_path();
                turn.0 = self.grow(self.own(warp), turn.0);
                turn.0 = self.sweep(self.own(warp), turn.0);
            }
            turn.0 = Cursors(memory).wait(warp, self.class(), turn.0);
            step!(Draw, |due| {
                let last = self.class().granules() - 1;
                let draw = Cursors(memory).draw(due, last, true, Some(turn.0));
                (turn.0.restart(draw.next_step()), draw.block)
            });
            if all_finished(turn) {
                return turn.1;
            }
            cold_path();
            step!(Hole, |due| self.take_hole(self.own(due), turn.0));
            if all_finished(turn) {
                return turn.1;
            }
        }
    }

    #[inline(always)]
    fn class(self) -> Class {
        self.need.role.slab_class()
    }

    /// Those of `warp` that are working on this heap.
    #[inline(always)]
    fn own(self, warp: Warp) -> Warp {
        warp.split_by(self.memory.key())
    }

    /// All lanes help those that have asked for growth.
    #[inline(always)]
    fn grow(self, warp: Warp, progress: Progress) -> Progress {
        if warp.ballot(progress.has(Flag::Grows)).is_empty() {
            return progress;
        }
        let growth = Growth(self.memory);
        let waits = || progress.has(Flag::Grows) && progress.is(Step::Pages);
        growth.advance(warp, !warp.ballot(waits()).is_empty());
        let is_refused = waits() && {
            arch::sleep();
            growth.is_hopeless(self.need)
        };
        progress
            .without(Flag::Grows)
            .with_if(is_refused, Flag::Refused)
    }

    /// A sweep holds up every refill, so all lanes help those that need one or are held up by one.
    #[inline(always)]
    fn sweep(self, warp: Warp, progress: Progress) -> Progress {
        let (layout, due) = (&self.memory.layout, warp.ballot(progress.is(Step::Sweep)));
        if due.is_empty() & warp.ballot(progress.is(Step::Help)).is_empty() {
            return progress;
        }
        let pages = match due.is_empty() {
            true => 0,
            false => warp.shuffle(self.need.fewest_pages(layout), due.leader()),
        };
        let longest = Sweep(self.memory).longest_run(warp, pages);
        if progress.is(Step::Help) {
            progress.then(Step::Pages)
        } else if progress.is(Step::Sweep) {
            self.after_sweep(progress, longest)
        } else {
            progress
        }
    }

    #[inline(always)]
    fn after_sweep(self, progress: Progress, longest: u32) -> Progress {
        let Self { memory, need } = self;
        // A run that is long enough need not have an aligned place in it.
        let slack = match progress.has(Flag::Swept) {
            true => need.padding(),
            false => 0,
        };
        if longest >= need.fewest_pages(&memory.layout) + slack {
            let fresh = match need.class() {
                Some(_) => progress.then(Step::Draw),
                None => Progress::large().with_if(progress.has(Flag::Refused), Flag::Refused),
            };
            fresh.with(Flag::Swept)
        } else if (need.class()).is_some_and(|class| Holes(memory, class).slabs() > 0) {
            // The sweep has made holes.
            progress.then(Step::Hole)
        } else {
            progress.then(Step::Finish)
        }
    }

    #[inline(always)]
    fn take_hole(self, warp: Warp, progress: Progress) -> Turn {
        let outcome = Holes(self.memory, self.class()).take(warp, || progress.tries());
        let next = match outcome.block.is_null() {
            true => self.after_no_hole(progress, outcome.index_was_empty),
            false => progress.then(Step::Finish),
        };
        (next, outcome.block)
    }

    /// The next step for a lane that got no hole, and may have found the index empty.
    #[inline(always)]
    fn after_no_hole(self, progress: Progress, index_was_empty: bool) -> Progress {
        let (memory, layout) = (self.memory, &self.memory.layout);
        let slabs = || Holes(memory, self.class()).slabs();
        let progress = progress.with_tries((progress.tries() + 1).min(PATIENT_TRIES));
        if !index_was_empty
            && (progress.tries() < HOLE_TRIES
                || progress.tries() < PATIENT_TRIES && slabs() > MANY_SLABS)
        {
            return progress;
        }
        // The verdict first: the holes that its sweep made are then in the count.
        let verdict = Verdict(memory.word(control::VERDICT).load(Acquire));
        let is_ruled_out = verdict.rules_out(self.need.fewest_pages(layout));
        let has_no_pages = is_ruled_out || Counts(memory).supply().free() == 0;
        // Whatever starved the cursor, a free page will do for a class that fits one.
        let is_stuck = match progress.has(Flag::Starved) {
            true => has_no_pages || !layout.fits_a_page(self.class()),
            false => has_no_pages && !Growth(memory).is_possible(),
        };
        if is_stuck {
            if slabs() > 0 {
                arch::spin();
                return progress;
            }
            return progress.then(match is_ruled_out {
                true => Step::Finish,
                false => Step::Sweep,
            });
        }
        // Holes are scarce or fought over, and there may be pages.
        Cursors(memory).skip_holes(progress.shard(), self.class());
        progress.then(Step::Draw)
    }
}
