//! The course of one request, from its first draw to a block or to null.
//!
//! The slow path is a loop in which each lane takes one [`Step`] a turn. A step finishes whatever
//! other threads could be waiting for, so lanes in lockstep cannot block each other. Little lives
//! from one turn to the next, which keeps the whole allocator within 32 registers.

use core::hint::cold_path;

use super::Heap;
use crate::Warp;
use crate::arch::{self, opaque};
use crate::atomic::Order::Relaxed;
use crate::layout::{Class, Cursor, Role};

/// What a lane does next.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Return its block, or null.
    Finish,
    /// Draw a ticket.
    Draw,
    /// Wait for another group to refill the cursor.
    Wait,
    /// Try for pages: to refill the cursor, or as a large block.
    Pages,
    /// Try for a hole.
    Hole,
    /// Find out whether the heap is full.
    Sweep,
}

/// A request's state, packed by hand so that it takes one register.
#[derive(Clone, Copy)]
pub(super) struct Progress(u32);

impl Progress {
    /// The lane tries for pages itself. Others in [`Step::Pages`] only help to make the slabs.
    pub const TAKES_PAGES: u32 = 1 << 3;
    /// The pool had nothing for the lane's cursor.
    pub const STARVED: u32 = 1 << 4;
    /// The lane has seen a sweep find a run that is long enough.
    pub const SWEPT: u32 = 1 << 5;

    /// The cursor's last tickets for holes were fruitless.
    pub const SKIP_HOLES: u32 = 1 << 6;
    /// It is this lane's turn to see whether the rover should wrap.
    pub const CHECKS_ROVER: u32 = 1 << 7;

    /// Over half of the pool is free.
    pub const ROOMY: u32 = 1 << 10;

    const STEP: u32 = 7;
    const TRIES_SHIFT: u32 = 11;
    const LANES_SHIFT: u32 = 15;
    const SHARD_SHIFT: u32 = 21;

    /// For a lane that drew from `shard` as one of `lanes`.
    #[inline(always)]
    pub fn new(step: Step, shard: u32, lanes: u32) -> Self {
        Self(shard << Self::SHARD_SHIFT | (lanes - 1) << Self::LANES_SHIFT | step as u32)
    }

    #[inline(always)]
    pub fn large() -> Self {
        Self::new(Step::Pages, 0, 1).with(Self::TAKES_PAGES)
    }

    /// Starts over as `fresh`, remembering only a sweep.
    #[inline(always)]
    fn restart(self, fresh: Self) -> Self {
        fresh.with(self.0 & Self::SWEPT)
    }

    #[inline(always)]
    pub fn then(self, step: Step) -> Self {
        Self(self.0 & !Self::STEP | step as u32)
    }

    #[inline(always)]
    pub fn with(self, flag: u32) -> Self {
        Self(self.0 | flag)
    }

    #[inline(always)]
    pub fn with_tries(self, tries: u32) -> Self {
        Self(self.0 & !(15 << Self::TRIES_SHIFT) | tries << Self::TRIES_SHIFT)
    }

    #[inline(always)]
    pub fn is(self, step: Step) -> bool {
        opaque(self.0) & Self::STEP == step as u32
    }

    #[inline(always)]
    pub fn has(self, flag: u32) -> bool {
        opaque(self.0) & flag != 0
    }

    /// How far the search for pages or for a hole has widened, from 0 to 15.
    #[inline(always)]
    pub fn tries(self) -> u32 {
        opaque(self.0) >> Self::TRIES_SHIFT & 15
    }

    #[inline(always)]
    pub fn lanes(self) -> u32 {
        (opaque(self.0) >> Self::LANES_SHIFT & 63) + 1
    }

    #[inline(always)]
    pub fn shard(self) -> u32 {
        opaque(self.0) >> Self::SHARD_SHIFT
    }
}

/// What a step leaves: the next one, and with [`Step::Finish`] the result.
pub(super) type Turn = (Progress, *mut u8);

/// What is asked for.
#[derive(Clone, Copy)]
pub(super) struct Need {
    /// A slab's role for a slot of its class, or a large block's.
    pub role: Role,
    /// A large block's alignment in pages; 0 or 1 for none.
    pub align_pages: u32,
}

impl Need {
    #[inline(always)]
    pub fn class(self) -> Option<Class> {
        self.role.opaque().class()
    }
}

impl Heap {
    /// Takes every lane of `warp` from `progress` to its end. A lane that is finished already
    /// keeps its `block`.
    #[inline(always)]
    pub(super) fn slow_path(&self, warp: Warp, need: Need, mut turn: Turn) -> *mut u8 {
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
            step!(Pages, |due| self.try_for_pages(self.own(due), need, turn.0));
            turn.0 = self.wait(warp, need, turn.0);
            step!(Draw, |due| {
                let last = need.role.slab_class().granules() - 1;
                let draw = self.draw(due, last, true, turn.0.lanes());
                (turn.0.restart(draw.next_step()), draw.block)
            });
            if all_finished(turn) {
                return turn.1;
            }
            cold_path();
            step!(Hole, |due| self.try_for_hole(
                self.own(due),
                need.role.slab_class(),
                turn.0
            ));
            if all_finished(turn) {
                return turn.1;
            }
            turn.0 = self.sweep_together(warp, need, turn.0);
        }
    }

    /// Polls the cursors that lanes are waiting for: until all are refilled, or just once if a
    /// lane has a refill to make. The lanes loop together, or the warp would fall apart.
    #[inline(always)]
    fn wait(&self, warp: Warp, need: Need, mut progress: Progress) -> Progress {
        if warp.ballot(progress.is(Step::Wait)).is_empty() {
            return progress;
        }
        let cursor = self.word(self.layout.cursor(progress.shard(), need.role.slab_class()));
        let may_block = warp.ballot(progress.is(Step::Pages)).is_empty();
        loop {
            if progress.is(Step::Wait) && Cursor(cursor.load(Relaxed)).left() >= 0 {
                progress = progress.then(Step::Draw);
            }
            if warp.ballot(progress.is(Step::Wait)).is_empty() || !may_block {
                return progress;
            }
            arch::spin();
        }
    }

    /// The fewest pages that could serve the request.
    #[inline(always)]
    pub(super) fn fewest_pages(&self, need: Need) -> u32 {
        need.class().map_or(need.role.opaque().pages(), |class| {
            self.layout.pages_for(class.size().into())
        })
    }

    /// A sweep holds up every refill, so all lanes on its heap help those that need it.
    #[inline(always)]
    fn sweep_together(&self, warp: Warp, need: Need, mut progress: Progress) -> Progress {
        let due = warp.ballot(progress.is(Step::Sweep));
        if !due.is_empty() {
            let own = self.own(warp);
            if !own.lanes().and(due).is_empty() {
                let longest = self.longest_run_after_sweep(own);
                if progress.is(Step::Sweep) {
                    progress = self.after_sweep(need, progress, longest);
                }
            }
        }
        progress
    }

    #[inline(always)]
    fn after_sweep(&self, need: Need, progress: Progress, longest: u32) -> Progress {
        // A run that is long enough need not have an aligned place in it.
        let slack = if progress.has(Progress::SWEPT) {
            need.align_pages.saturating_sub(1)
        } else {
            0
        };
        if longest >= self.fewest_pages(need) + slack {
            let fresh = if need.class().is_some() {
                progress.then(Step::Draw)
            } else {
                Progress::large()
            };
            fresh.with(Progress::SWEPT)
        } else if need
            .class()
            .is_some_and(|class| self.slabs_with_holes(class) > 0)
        {
            // The sweep has made holes.
            progress.then(Step::Hole)
        } else {
            progress.then(Step::Finish)
        }
    }
}
