//! Reusing the holes of slabs that still hold live blocks.

use super::Heap;
use crate::arch::{self, divide_small};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::{below, nth_set, scramble};
use crate::layout::{Class, Page, Role, Row, Tally};
use crate::{Warp, thread};

impl Heap {
    /// A number that differs from warp to warp and from moment to moment.
    #[inline(always)]
    pub(super) fn seed() -> u32 {
        scramble(thread::clock() as u32 ^ thread::multiprocessor() << 22 ^ arch::warp_slot() << 16)
    }

    #[inline(always)]
    pub(super) fn random_slab_with_holes(&self, class: Class, mut random: u32) -> Option<u32> {
        self.pick(self.layout.hole_index(class), |bits, _| {
            random = scramble(random);
            nth_set(bits, below(random, bits.count_ones()))
        })
    }

    /// One try for a hole. Lanes go to a random slab together, pin it once, and spread over its
    /// rows, so that a warp needs few round trips however sparse the holes are.
    #[inline(always)]
    pub(super) fn take_hole(&self, warp: Warp, class: Class) -> Option<*mut u8> {
        // About a quarter of a page's slots is as many lanes as one slab can be expected to serve.
        let party = (self.layout.slab_slots(class, 1) / 4).max(1);
        let random = warp.shuffle(Self::seed(), warp.lanes().leader());
        let random = scramble(random ^ class.granules() << 8 ^ divide_small(Warp::lane(), party));
        let page = self.random_slab_with_holes(class, random);
        let warp = warp.split(page.is_some());
        let page = page?;

        let group = warp.peers(page);
        let word = self.word(self.layout.page(page));
        let pinned = Page(warp.once_per(group, || {
            word.fetch_add(Page::new(Role::NONE, Tally::PIN).0, Acquire)
        }));
        let mut taken = None;
        let (mut last_hole, mut first_use) = (false, false);
        if pinned.has_holes_of(class) {
            let slots = self.layout.slots(pinned.role());
            let rows = slots.div_ceil(Row::SLOTS);
            let mut step = group.rank();
            // The group covers every row, and each lane gets a second one if its first has no hole.
            while taken.is_none() && step < rows.max(group.count()) + group.count() {
                let place = below(random, rows)
                    + step
                    + u32::from(step >= group.count() && rows <= group.count());
                let row = place - divide_small(place, rows) * rows;
                let rivals_before = divide_small(group.rank(), rows);
                if let Some((bit, old)) =
                    self.take_hole_in_row(page, row, below(random << 8, Row::SLOTS) + rivals_before)
                {
                    taken = Some(row * Row::SLOTS + bit);
                    last_hole = old.holes() == 1 << bit;
                    first_use = old.holes() == Row::mask(row, slots);
                }
                step += group.count();
            }
        }
        let rows_filled = warp.ballot(last_hole).and(group).count();
        let rows_used = warp.ballot(first_use).and(group).count();
        if group.rank() == 0 {
            self.settle(
                page,
                Tally::new(0, rows_used) - Tally::new(rows_filled, 0) - Tally::PIN,
            );
        }
        taken.map(|slot| self.address(page, slot * class.size()))
    }

    /// Takes hole number `choice`, counting round, and returns its bit and the row as it was.
    #[inline(always)]
    fn take_hole_in_row(&self, page: u32, row: u32, choice: u32) -> Option<(u32, Row)> {
        let word = self.word(self.layout.row(page, row));
        let mut seen = Row(word.load(Relaxed));
        while seen.holes() != 0 {
            let count = seen.holes().count_ones();
            let bit = nth_set(
                seen.holes().into(),
                choice - divide_small(choice, count) * count,
            );
            seen = Row(word.fetch_or(Row::new(0, 1 << bit).0, Acquire));
            if seen.live() >> bit & 1 == 0 {
                return Some((bit, seen));
            }
        }
        None
    }
}
