//! The course of one request, from its first draw to a block or to null.
//!
//! The slow path is a loop in which each lane takes one [`Step`] a turn. A step finishes whatever
//! other threads could be waiting for, so lanes in lockstep cannot block each other. Little lives
//! from one turn to the next, which keeps the whole allocator within 32 registers.

use core::ptr::null_mut;

use super::Heap;
use crate::Warp;
use crate::arch::{self, opaque, opaque_pointer};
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
    /// Of the lanes that took a cursor below zero, this one refills it. The others help.
    pub const REFILLS: u32 = 1 << 3;
    /// The lane's ticket for a hole says that the pool had nothing.
    pub const STARVED: u32 = 1 << 4;
    /// The lane has seen a sweep find a run that is long enough.
    pub const SWEPT: u32 = 1 << 5;

    const STEP: u32 = 7;
    const TRIES_SHIFT: u32 = 8;
    const SHARD_SHIFT: u32 = 12;

    pub const START: Self = Self(0);

    /// After a draw from `shard`.
    #[inline(always)]
    pub fn drawn(self, shard: u32, step: Step, flags: u32) -> Self {
        Self(self.0 & Self::SWEPT | shard << Self::SHARD_SHIFT | flags | step as u32)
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

    /// How far the search for pages has widened, from 0 to 15.
    #[inline(always)]
    pub fn tries(self) -> u32 {
        opaque(self.0) >> Self::TRIES_SHIFT & 15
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
    #[inline(always)]
    pub(super) fn serve(&self, need: Need) -> *mut u8 {
        // SAFETY: the lanes make the same calls, and part only where `split` says so.
        let warp = unsafe { Warp::active() };
        let (progress, mut block) = self.draw(warp, need, Progress::START);
        let finished = progress.is(Step::Finish);
        if !warp.ballot(!finished).is_empty() {
            let alike = warp.split(finished);
            if !finished {
                block = self.persist(self.own(alike), need, progress);
            }
            warp.sync();
        }
        block
    }

    #[inline(always)]
    fn persist(&self, mut warp: Warp, need: Need, mut progress: Progress) -> *mut u8 {
        loop {
            // A lane takes several steps in a turn if they come in this order.
            macro_rules! step {
                ($step:ident, |$alike:ident| $turn:expr) => {
                    let is_due = progress.is(Step::$step);
                    let $alike = warp.split(is_due);
                    let block;
                    (progress, block) = if is_due {
                        $turn
                    } else {
                        (progress, null_mut())
                    };
                    let finished = progress.is(Step::Finish);
                    warp = warp.split(finished);
                    if finished {
                        return opaque_pointer(block);
                    }
                };
            }
            step!(Pages, |alike| self.try_for_pages(alike, need, progress));
            if progress.is(Step::Wait) {
                progress = self.poll(need, progress);
            }
            step!(Draw, |alike| self.draw(alike, need, progress));
            step!(Hole, |alike| self.try_for_hole(
                alike,
                need.role.slab_class(),
                progress
            ));
            step!(Sweep, |alike| (
                self.sweep_for(alike, need, progress),
                null_mut()
            ));
        }
    }

    #[inline(always)]
    fn poll(&self, need: Need, progress: Progress) -> Progress {
        let cursor = self.word(self.layout.cursor(progress.shard(), need.role.slab_class()));
        if Cursor(cursor.load(Relaxed)).left() >= 0 {
            return progress.then(Step::Draw);
        }
        arch::spin();
        progress
    }

    /// The fewest pages that could serve the request.
    #[inline(always)]
    pub(super) fn fewest_pages(&self, need: Need) -> u32 {
        need.class().map_or(need.role.opaque().pages(), |class| {
            self.layout.pages_for(class.size().into())
        })
    }

    #[inline(always)]
    fn sweep_for(&self, warp: Warp, need: Need, progress: Progress) -> Progress {
        let longest = self.longest_run_after_sweep(warp);
        // A run that is long enough need not have an aligned place in it.
        let slack = if progress.has(Progress::SWEPT) {
            need.align_pages.saturating_sub(1)
        } else {
            0
        };
        if longest >= self.fewest_pages(need) + slack {
            progress.with(Progress::SWEPT).then(Step::Draw)
        } else if need
            .class()
            .is_some_and(|class| self.count(self.layout.hole_index(class)) > 0)
        {
            // The sweep has made holes.
            progress.then(Step::Hole)
        } else {
            progress.then(Step::Finish)
        }
    }
}
