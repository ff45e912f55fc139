//! The gate, inside which pages are claimed. While it is closed and empty, every page is in the
//! pool or in a slab that a sweep can find.
//!
//! ```text
//! | CLOSED | EMPTYING | warps that help to empty the cursors | warps inside |
//! ```

use core::hint::cold_path;

use super::memory::Memory;
use super::order::CONSUME;
use super::policy::MOST_HELPERS;
use crate::atomic::Order::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::Word;
use crate::layout::control;
use crate::{Warp, arch};

const INSIDE: u64 = 1;
const HELPER: u64 = 1 << 32;
const EMPTYING: u64 = 1 << 61;
const CLOSED: u64 = 1 << 62;

/// The gate's word at one moment.
#[derive(Clone, Copy)]
pub struct State(u64);

impl State {
    #[inline(always)]
    pub fn is_closed(self) -> bool {
        self.0 & CLOSED != 0
    }

    #[inline(always)]
    pub fn is_busy(self) -> bool {
        self.0 as u32 != 0
    }

    #[inline(always)]
    fn helpers(self) -> u32 {
        (self.0 % EMPTYING / HELPER) as u32
    }
}

#[derive(Clone, Copy)]
pub struct Gate<'a>(pub &'a Memory);

impl Gate<'_> {
    #[inline(always)]
    fn word(self) -> Word {
        self.0.lone_word(control::GATE)
    }

    #[inline(always)]
    pub fn state(self) -> State {
        State(self.word().load(Relaxed))
    }

    /// Says whether the lanes may claim pages, which they may not during a sweep.
    #[inline(always)]
    pub fn enter(self, warp: Warp) -> bool {
        let is_shut_out = warp.leads() && State(self.word().fetch_add(INSIDE, CONSUME)).is_closed();
        if is_shut_out {
            cold_path();
            self.word().add(INSIDE.wrapping_neg(), Relaxed);
        }
        warp.sync();
        warp.ballot(is_shut_out).is_empty()
    }

    /// The lanes have made what they took visible to a sweep by now.
    #[inline(always)]
    pub fn leave(self, warp: Warp) {
        warp.sync();
        if warp.leads() {
            self.word().add(INSIDE.wrapping_neg(), Release);
        }
    }

    /// Closes it, unless another warp has. Then waits for those inside, and calls for helpers.
    #[inline(always)]
    pub fn close(self) -> bool {
        if State(self.word().fetch_or(CLOSED, Acquire)).is_closed() {
            return false;
        }
        while State(self.word().load(Acquire)).is_busy() {
            arch::sleep();
        }
        self.word().or(EMPTYING, Release);
        true
    }

    /// Says whether the warp has become a helper, given a recent `state`.
    #[inline(always)]
    pub fn start_helping(self, state: State) -> bool {
        let is_needed = |state: State| state.0 & EMPTYING != 0 && state.helpers() < MOST_HELPERS;
        if !is_needed(state) {
            return false;
        }
        let has_started = is_needed(State(self.word().fetch_add(HELPER, Acquire)));
        if !has_started {
            self.word().add(HELPER.wrapping_neg(), Relaxed);
        }
        has_started
    }

    #[inline(always)]
    pub fn stop_helping(self) {
        self.word().add(HELPER.wrapping_neg(), Release);
    }

    /// For the warp that closed it: takes no more helpers, and waits for those at work.
    #[inline(always)]
    pub fn dismiss_helpers(self) {
        let mut state = State(self.word().fetch_and(!EMPTYING, AcqRel));
        while state.helpers() != 0 {
            arch::sleep();
            state = State(self.word().load(Acquire));
        }
    }

    #[inline(always)]
    pub fn open(self) {
        self.word().and(!CLOSED, Release);
    }
}
