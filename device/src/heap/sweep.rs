//! Making sure that the heap is full before a request gets null.
//!
//! Free memory can hide in cursors, and with threads that have just taken pages. A sweep shuts
//! those threads out with a gate, empties every cursor, and records the longest free run.

use core::hint::cold_path;

use super::Heap;
use super::order::CONSUME;
use crate::Warp;
use crate::arch::{self, opaque};
use crate::atomic::Order::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::fence;
use crate::bits::Maybe;
use crate::layout::{Class, Cursor, PoolWord, Runs, Verdict, control};

// The gate word counts the warps that are inside and those that wait to get in.
const INSIDE: u64 = 1;
const WAITING: u64 = 1 << 31;
const CLOSED: u64 = 1 << 62;

/// Before it sweeps, a lone lane polls a busy gate this often for each shard past the first...
const PATIENCE_PER_SHARD: u32 = 64;
/// ...and a poll that finds nobody inside counts as this many.
const QUIET_POLL: u32 = 1024;

impl Heap {
    /// Lets the lanes take pages, after any sweep that is under way.
    #[inline(always)]
    pub(super) fn enter_gate(&self, warp: Warp) {
        let gate = self.lone_word(control::GATE);
        if warp.leads() && gate.fetch_add(INSIDE, CONSUME) & CLOSED != 0 {
            cold_path();
            gate.add(WAITING - INSIDE, Relaxed);
            while gate.load(Acquire) & CLOSED != 0 {
                arch::sleep();
            }
            // The gate does not close on a waiting warp, so sweeps cannot starve it.
            gate.add(INSIDE.wrapping_sub(WAITING), Relaxed);
        }
        warp.sync();
    }

    /// A lane that `took_pages` has made them visible to a sweep by now.
    #[inline(always)]
    pub(super) fn leave_gate(&self, warp: Warp, took_pages: bool) {
        let any_took = !warp.ballot(took_pages).is_empty();
        warp.sync();
        if warp.leads() {
            let gate = self.lone_word(control::GATE);
            match any_took {
                true => gate.add(INSIDE.wrapping_neg(), Release),
                false => gate.add(INSIDE.wrapping_neg(), Relaxed),
            }
        }
    }

    /// The longest free run according to a sweep that starts after this call does, or to one under
    /// way whose verdict is still current when it ends. The lanes sweep if no other warp does.
    #[inline(always)]
    pub(super) fn longest_run_after_sweep(&self, warp: Warp) -> u32 {
        const OUR_TURN: u32 = u32::MAX;
        // Not `Warp::once`, whose wider result and check for panics make `malloc` spill.
        let mut longest = OUR_TURN;
        if warp.leads() {
            let awaited = self.await_sweep(warp.lanes().count());
            longest = awaited.get().unwrap_or(OUR_TURN);
        }
        warp.sync();
        let longest = warp.shuffle(longest, warp.lanes().leader());
        if longest == OUR_TURN {
            self.sweep(warp)
        } else {
            longest
        }
    }

    /// Another warp's result, or none once the gate is ours, closed and empty.
    ///
    /// Sweeps back to back would let a refill make one try for each. So a gate that is in use is
    /// left open for a time in proportion to what a sweep by so many `lanes` takes.
    #[inline(always)]
    fn await_sweep(&self, lanes: u32) -> Maybe {
        let mut patience = ((self.layout.shards() - 1) * PATIENCE_PER_SHARD) as i32;
        let gate = self.word(control::GATE);
        let read = || Verdict(self.word(control::VERDICT).load(Acquire));
        let first = read();
        let (first_sweep, was_under_way) = (first.sweep(), first.longest().is_none());
        loop {
            let verdict = read();
            let is_recent = verdict.sweep() != first_sweep
                || (was_under_way && verdict.0 & Verdict::CURRENT != 0);
            if is_recent && let Some(longest) = verdict.longest() {
                return Maybe::some(longest);
            }
            // Closing waits for those inside, so only a warp at the door holds it up.
            let seen = gate.load(Relaxed);
            if seen < WAITING && patience > 0 {
                patience -= if seen == 0 { QUIET_POLL } else { lanes } as i32;
            }
            if seen < WAITING
                && patience <= 0
                && gate.compare_exchange(seen, seen | CLOSED, Acquire) == seen
            {
                while !gate.load(Acquire).is_multiple_of(WAITING) {
                    arch::sleep();
                }
                return Maybe::NONE;
            }
            arch::sleep();
        }
    }

    #[inline(always)]
    fn sweep(&self, warp: Warp) -> u32 {
        const PARTS: u32 = Class::COUNT / 32;
        let mut flags = warp.lanes().rank();
        while flags < self.layout.shards() * PARTS {
            let (shard, part) = (opaque(flags) / PARTS, opaque(flags) % PARTS);
            let word = self.word(self.layout.opened(shard, part));
            let opened = word.load(Relaxed) as u32;
            if opened == 0 {
                flags += warp.lanes().count();
                continue;
            }
            let class = Class::numbered(part * 32 + opened.trailing_zeros());
            let cursor = self.word(self.layout.cursor(shard, class));
            let seen = Cursor(cursor.load(Relaxed));
            if seen.holds_slots() {
                self.surrender_slab(cursor, seen);
            } else {
                // The closed gate keeps others from the word.
                word.store((opened & (opened - 1)).into(), Relaxed);
            }
        }

        let verdict = self.word(control::VERDICT);
        warp.sync();
        if warp.leads() {
            verdict.swap(Verdict(verdict.load(Relaxed)).next().0, AcqRel);
        }
        warp.sync();
        // Whoever sees a word watched must also see the new verdict, in order to void it.
        fence();
        let longest = self.watch_pool(warp);
        if warp.leads() {
            verdict.or(Verdict::COMPLETE | u64::from(longest), Release);
            self.word(control::GATE).and(!CLOSED, Release);
        }
        longest
    }

    /// Marks every word of the pool watched, and measures the longest run in what they held. Mends
    /// the pool's index too, so that a search finds that run.
    #[inline(always)]
    fn watch_pool(&self, warp: Warp) -> u32 {
        let mut runs = Runs::default();
        let mut word = warp.lanes().rank();
        while word - warp.lanes().rank() < self.layout.pool_words() {
            let exists = word < self.layout.pool_words();
            let own = if exists {
                self.word(self.layout.pool(word))
                    .fetch_or(PoolWord::WATCHED, Relaxed)
            } else {
                0
            };
            if PoolWord(own).free() != 0 {
                self.list_pool_word(opaque(word));
            }
            let mut lanes = warp.lanes();
            if warp.ballot(PoolWord(own).free() != 0).is_empty() {
                runs.push(PoolWord(0));
            } else {
                while !lanes.is_empty() {
                    runs.push(PoolWord(warp.shuffle64(own, lanes.leader())));
                    lanes = lanes.without_leader();
                }
            }
            word += warp.lanes().count();
        }
        runs.longest
    }
}
