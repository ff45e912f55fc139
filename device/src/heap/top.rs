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
pub(super) const BY_INDEX: u32 = 3;
/// A first try for up to this many pages claims them without a look.
const TRUSTED_PAGES: u32 = 16;

impl Heap {
    /// Tries for up to `len` pages: `depth` from the top, which is a ticket from the rover and so
    /// keeps concurrent refills apart; after some misses where the index says; at last anywhere.
    #[inline(always)]
    pub(super) fn take_from_top(
        &self,
        need: Need,
        progress: Progress,
        depth: u32,
        len: u32,
    ) -> Attempt {
        let mut until = self.layout.pages() - depth;
        let mut start = Maybe::some(until.saturating_sub(len));
        if progress.tries() != 0 || len > TRUSTED_PAGES {
            cold_path();
            if progress.tries() >= BY_INDEX {
                until = if progress.tries() < WHOLE_POOL {
                    self.end_of_high_run(progress.tries() - BY_INDEX)
                } else {
                    self.layout.pages()
                };
            }
            let from = if progress.tries() < WHOLE_POOL {
                until.saturating_sub(len)
            } else {
                0
            };
            start = self.find_run(Search {
                from,
                until,
                stride: 1,
                phase: 0,
                unit: 1,
            });
        }
        let mut taken = Run::NONE;
        if let Some(first) = start.get() {
            taken = Run {
                first,
                len: self.claim(Run {
                    first,
                    len: len.min(until - first),
                }),
            };
        }

        if taken.len == 0 {
            cold_path();
            let next = match progress.tries() {
                WHOLE_POOL if start.get().is_none() => self.give_up(need, progress),
                WHOLE_POOL => progress.with_tries(BY_INDEX + 2),
                tries => progress.with_tries(tries + 1),
            };
            return Attempt { taken, next };
        }
        if progress.tries() == BY_INDEX {
            // Later tickets can skip what is full above.
            self.word(control::TOP_ROVER)
                .max((self.layout.pages() - taken.first).into(), Relaxed);
        }
        Attempt::won(taken, progress, false)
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
