//! Placing long runs, which are large blocks and slabs that need several pages, from the bottom of
//! the heap, where single pages do not chop up the space.

use super::Heap;
use super::pages::{ANYWHERE, Attempt, WHOLE_POOL};
use super::policy::is_huge;
use super::pool::{Run, Search, round_down};
use super::request::{Need, Progress};
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::layout::{Role, control};

impl Heap {
    /// Tries for up to `len` pages in whole `unit`s: upwards from the rover's `ticket`, and after
    /// a miss from the very bottom.
    ///
    /// Slabs go on multiples of their length, and so do large blocks while all have one length.
    /// Then whatever was in the way for a while, as many fit in the end as in a new heap. Only the
    /// last resort takes any place, and for a slab any length that holds a slot.
    #[inline(always)]
    pub(super) fn take_from_bottom(
        &self,
        need: Need,
        progress: Progress,
        ticket: u32,
        mut unit: u32,
        mut len: u32,
    ) -> Attempt {
        let mut is_regular = !need.role.opaque().is_large() || self.enter_census(unit);
        if progress.tries() == ANYWHERE {
            (is_regular, len, unit) = (false, unit, self.fewest_pages(need));
        }
        let search = Search {
            from: if progress.tries() < WHOLE_POOL && !is_huge(&self.layout, unit) {
                ticket
            } else {
                0
            },
            until: self.layout.pages(),
            stride: if is_regular && need.align_pages <= 1 {
                unit
            } else {
                need.align_pages
            },
            phase: (self.data.addr() >> self.layout.page_shift()) as u32
                & need.align_pages.saturating_sub(1),
            unit,
        };
        let found = self.find_run(search).get();
        let mut taken = Run::NONE;
        if let Some(first) = found {
            let claimed = self.claim(Run {
                first,
                len: len.min(self.layout.pages() - first),
            });
            // An irregular slab takes all that it gets.
            let len = if progress.tries() == ANYWHERE && claimed >= unit {
                claimed
            } else {
                round_down(claimed, opaque(unit))
            };
            self.put_back(Run {
                first: first + len,
                len: claimed - len,
            });
            taken = Run { first, len };
        }

        if taken.len == 0 {
            if need.role.opaque().is_large() {
                self.leave_census(need.role.opaque().pages());
            }
            let next = match progress.tries() {
                ANYWHERE if found.is_some() => progress,
                _ if found.is_some() => progress.with_tries(0),
                ..WHOLE_POOL => progress.with_tries(WHOLE_POOL),
                WHOLE_POOL if progress.has(Progress::SWEPT) => progress.with_tries(ANYWHERE),
                _ => self.give_up(need, progress),
            };
            return Attempt::lost(next);
        }
        self.word(control::LONG_PAGES)
            .add(taken.len.into(), Relaxed);
        // Later tickets can skip what this search had to.
        let (rover, end) = (
            self.word(control::BOTTOM_ROVER),
            (taken.first + taken.len).into(),
        );
        if progress.tries() < WHOLE_POOL {
            rover.max(end, Relaxed)
        } else {
            rover.store(end, Relaxed)
        }
        Attempt::won(
            taken,
            unit,
            progress,
            need.role.opaque().is_large() || progress.tries() == ANYWHERE,
        )
    }

    /// Enters a large block in the census, and says whether all the others have its length.
    #[inline(always)]
    fn enter_census(&self, pages: u32) -> bool {
        let entry = control::census_entry(pages);
        let others = self.word(control::LARGE_CENSUS).fetch_add(entry, Relaxed);
        others == (others / control::census_entry(0)).wrapping_mul(entry)
    }

    #[inline(always)]
    fn leave_census(&self, pages: u32) {
        self.word(control::LARGE_CENSUS)
            .add(control::census_entry(pages).wrapping_neg(), Relaxed);
    }

    /// Forgets the long run with `role` at `first`, which is being retired.
    #[inline(always)]
    pub(super) fn uncount_long(&self, first: u32, role: Role) {
        self.word(control::LONG_PAGES)
            .add(u64::from(role.pages()).wrapping_neg(), Relaxed);
        if role.is_large() {
            self.leave_census(role.pages());
        }
        if is_huge(&self.layout, role.pages()) {
            self.word(control::BOTTOM_ROVER).min(first.into(), Relaxed);
        }
    }
}
