//! Placing the slabs of classes that fit a page, from the top of the heap. Any free page will do.

use core::hint::cold_path;

use super::Heap;
use super::pages::{Attempt, WHOLE_POOL};
use super::pool::{Run, Search};
use super::request::{Need, Progress};
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::bits::{Maybe, below, nth_set};
use crate::layout::{PoolWord, control};

/// The first try that asks the pool's index where to look. Earlier ones ask the rover.
pub(super) const BY_INDEX: u32 = 6;
/// A first try for up to this many pages claims them without a look, as any does in a roomy pool.
const TRUSTED_PAGES: u32 = 16;

impl Heap {
    /// Tries for up to `len` pages: where the rover says, which keeps concurrent refills apart;
    /// after some misses where the index says; at last anywhere.
    #[inline(always)]
    pub(super) fn take_from_top(&self, need: Need, mut progress: Progress, len: u32) -> Attempt {
        loop {
            let (from, until) = self.stretch(&mut progress, len);
            let mut start = Maybe::some(from);
            if progress.tries() != 0 || (len > TRUSTED_PAGES && !progress.has(Progress::ROOMY)) {
                cold_path();
                start = self.find_run(Search {
                    from,
                    until,
                    stride: 1,
                    phase: 0,
                    unit: 1,
                });
            }
            if let Some(first) = start.get() {
                let len = self.claim(Run {
                    first,
                    len: len.min(until - first),
                });
                if len != 0 {
                    if progress.tries() == BY_INDEX {
                        // Later tickets can skip what is full above.
                        let depth = self.layout.pages() - first;
                        self.word(control::TOP_ROVER).max(depth.into(), Relaxed);
                    }
                    return Attempt::won(Run { first, len }, 1, progress, false);
                }
            }
            cold_path();
            progress = match progress.tries() {
                WHOLE_POOL if start.get().is_none() => {
                    return Attempt::lost(self.give_up(need, progress));
                }
                WHOLE_POOL => progress.with_tries(BY_INDEX + 2),
                tries => progress.with_tries(tries + 1),
            };
            // A sweep waits for those inside the gate, so the long searches take a turn each.
            if progress.tries() > BY_INDEX {
                return Attempt::lost(progress);
            }
        }
    }

    /// The pages among which this try looks for `len`.
    #[inline(always)]
    fn stretch(&self, progress: &mut Progress, len: u32) -> (u32, u32) {
        if progress.tries() < BY_INDEX {
            // Each miss doubles it, so that even a lone lane soon passes what is full.
            let depth = self.advance_rover(control::TOP_ROVER, len << progress.tries(), progress);
            let until = self.layout.pages() - depth;
            return (until.saturating_sub(len << progress.tries()), until);
        }
        cold_path();
        if progress.tries() < WHOLE_POOL {
            let until = self.end_of_high_run(progress.tries() - BY_INDEX);
            return (until.saturating_sub(len), until);
        }
        (0, self.layout.pages())
    }

    /// The page after the last free one of one of the highest pool words that have any, or 0.
    /// Each miss widens the choice, so that a herd spreads out.
    #[inline(always)]
    fn end_of_high_run(&self, misses: u32) -> u32 {
        let node = self.descend(
            self.layout.pool_index(),
            #[inline(always)]
            |bits, last| {
                let widest = if last || misses > 1 {
                    4 << (2 * opaque(misses))
                } else {
                    1
                };
                nth_set(
                    bits,
                    bits.count_ones() - 1 - below(Self::seed(), bits.count_ones().min(widest)),
                )
            },
        );
        if let Some(word) = Self::item(self.layout.pool_index(), node).get() {
            let free = PoolWord(self.word(self.layout.pool(word)).load(Relaxed)).free();
            if free != 0 {
                return word * PoolWord::PAGES + u64::BITS - free.leading_zeros();
            }
        }
        self.prune_pool(node);
        0
    }
}
