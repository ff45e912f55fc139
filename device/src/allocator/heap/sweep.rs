//! Making sure that the heap is full before a request gets null.
//!
//! Free memory can hide in cursors, and with warps that have just taken pages. A sweep shuts those
//! out with the gate, empties every cursor, and records the longest free run. The warps that it
//! holds up help to empty the cursors.

use super::cursor::Cursors;
use super::gate::Gate;
use super::memory::Memory;
use super::policy;
use super::pool::PagePool;
use crate::Warp;
use crate::arch::{self, opaque};
use crate::atomic::Order::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::fence;
use crate::bits::{scramble, seed};
use crate::layout::{Verdict, control};

// What a warp's leader tells its lanes. Any other number is the longest run.
const LEAD: u32 = u32::MAX;
const HELP: u32 = u32::MAX - 1;

/// What a warp waits for, in one register.
#[derive(Clone, Copy)]
struct Goal(u32);

impl Goal {
    /// It needs a verdict, and not only an open gate.
    const NEEDS_VERDICT: u32 = 1;
    const IS_PATIENT: u32 = 2;
    /// A sweep was under way at the start.
    const CAME_LATE: u32 = 4;
    /// It has closed the gate itself.
    const LEADS: u32 = 8;
    /// The rest is the low bits of the number of the last sweep at the start.
    const SWEEP_SHIFT: u32 = 4;

    #[inline(always)]
    fn new(first: Verdict, pages: u32) -> Self {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        Self(
            first.sweep() << Self::SWEEP_SHIFT
                | flag(Self::NEEDS_VERDICT, pages != 0)
                | flag(Self::IS_PATIENT, policy::is_likely_in_vain(first, pages))
                | flag(Self::CAME_LATE, first.longest().is_none()),
        )
    }

    #[inline(always)]
    fn has(self, flag: u32) -> bool {
        opaque(self.0) & flag != 0
    }

    #[inline(always)]
    fn accepts(self, verdict: Verdict) -> bool {
        (verdict.sweep() << Self::SWEEP_SHIFT ^ opaque(self.0)) >> Self::SWEEP_SHIFT != 0
            || (self.has(Self::CAME_LATE) && verdict.0 & Verdict::CURRENT != 0)
    }
}

#[derive(Clone, Copy)]
pub struct Sweep<'a>(pub &'a Memory);

impl Sweep<'_> {
    #[inline(always)]
    fn verdict(self) -> Verdict {
        Verdict(self.0.word(control::VERDICT).load(Acquire))
    }

    /// The longest free run, for a request that needs so many `pages`. It is from a sweep that
    /// starts after this call does, or from one under way whose verdict is still current when it
    /// ends. With no `pages`, this only helps until the gate is open, and its result means nothing.
    #[inline(always)]
    pub fn longest_run(self, warp: Warp, pages: u32) -> u32 {
        let mut goal = Goal::new(self.verdict(), pages);
        loop {
            let mut role = 0;
            if warp.leads() {
                role = self.await_role(goal);
            }
            warp.sync();
            let role = warp.shuffle(role, warp.lanes().leader());
            if role < HELP {
                return role;
            }
            goal.0 = opaque(goal.0 | if role == LEAD { Goal::LEADS } else { 0 });
            self.empty_cursors(warp);
            warp.sync();
            if goal.has(Goal::LEADS) {
                return self.conclude(warp);
            }
            if warp.leads() {
                Gate(self.0).stop_helping();
            }
        }
    }

    /// Waits for the `goal`, or for work.
    #[inline(always)]
    fn await_role(self, goal: Goal) -> u32 {
        let gate = Gate(self.0);
        let mut patience = match goal.has(Goal::IS_PATIENT) {
            true => policy::patience(&self.0.layout),
            false => 0,
        };
        loop {
            let (verdict, state) = (self.verdict(), gate.state());
            if !goal.has(Goal::NEEDS_VERDICT) {
                if !state.is_closed() {
                    return 0;
                }
            } else if goal.accepts(verdict)
                && let Some(longest) = verdict.longest()
            {
                return longest;
            } else if !state.is_closed() {
                if patience == 0 && gate.close() {
                    return LEAD;
                }
                patience = patience.saturating_sub(policy::poll_weight(state.is_busy()));
            }
            if gate.start_helping(state) {
                return HELP;
            }
            arch::sleep();
        }
    }

    /// Each lane takes cursors out of their index, and empties them. The closed gate keeps anyone
    /// from adding to it, so no removal needs a second look.
    #[inline(always)]
    fn empty_cursors(self, warp: Warp) {
        let cursors = Cursors(self.0);
        loop {
            let random = scramble(scramble(seed() ^ Warp::lane() << 10));
            let node = cursors.index().pick(random);
            if warp.ballot(node != 0).is_empty() {
                return;
            }
            if warp.peers(node).rank() == 0
                && node != 0
                && cursors.index().take(node)
                && let Some(number) = cursors.index().item_of(node).get()
            {
                cursors.empty(number);
            }
        }
    }

    /// Measures the pool under a new verdict, and opens the gate.
    #[inline(always)]
    fn conclude(self, warp: Warp) -> u32 {
        let verdict = || self.0.word(control::VERDICT);
        if warp.leads() {
            Gate(self.0).dismiss_helpers();
            verdict().swap(Verdict(verdict().load(Relaxed)).next().0, AcqRel);
        }
        warp.sync();
        // Whoever sees a word watched must also see the new verdict, in order to void it.
        fence();
        let longest = PagePool(self.0).watch(warp);
        warp.sync();
        if warp.leads() {
            verdict().or(Verdict::COMPLETE | u64::from(longest), Release);
            Gate(self.0).open();
        }
        longest
    }
}
