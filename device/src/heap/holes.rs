//! Reusing the holes of slabs that still hold live blocks.

use core::ptr::null_mut;

use super::Heap;
use super::order::CONSUME;
use super::policy::{
    HASTY_TRIES, HOLE_TRIES, MANY_SLABS, PATIENT_TRIES, ROW_VISITS, SPARING_TRIES,
};
use super::request::{Progress, Step, Turn};
use crate::arch::{self, divide_small, opaque};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::{below, nth_set, scramble};
use crate::layout::{Class, Cursor, HOLE_COUNT_PARTS, Page, Row, Tally, Verdict, control};
use crate::{Lanes, Warp, thread};

/// Odd, and near the golden section of a row, so that any number of laps start far apart.
const LAP_STRIDE: u32 = 13;

/// A hole that a lane has taken, and what that did to its row, in one register.
#[derive(Clone, Copy)]
struct Taken(u32);

impl Taken {
    const NONE: Self = Self(0);
    const SOME: u32 = 1 << 16;
    /// It was the row's last hole.
    const LAST: u32 = 1 << 17;
    /// The row was all holes.
    const FIRST: u32 = 1 << 18;

    #[inline(always)]
    fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }
}

impl Heap {
    /// A number that differs from warp to warp and from moment to moment.
    #[inline(always)]
    pub(super) fn seed() -> u32 {
        scramble(thread::clock() as u32 ^ thread::multiprocessor() << 22 ^ arch::warp_slot() << 16)
    }

    /// A node of the class's index, which is a slab unless the index is stale or empty. The higher
    /// that `random` is, the higher the slab lies.
    #[inline(always)]
    pub(super) fn random_node(&self, class: Class, mut random: u32) -> u32 {
        self.descend(
            self.layout.hole_index(class),
            #[inline(always)]
            |bits, _| {
                let choice = below(random, bits.count_ones());
                random = random.wrapping_mul(bits.count_ones());
                nth_set(bits, choice)
            },
        )
    }

    /// How many slabs of the class have holes. Decisions rest on this, not on the index.
    #[inline(always)]
    pub(super) fn slabs_with_holes(&self, class: Class) -> u32 {
        let first = self.layout.hole_count_part(class, 0);
        // A part is negative for a moment when a slab is taken off before it has been put on.
        let count =
            |part| (self.word(first + part * Class::COUNT).load(Relaxed) as i32).max(0) as u32;
        (0..HOLE_COUNT_PARTS).map(count).sum()
    }

    /// Lanes go to a random slab together, pin it once, and spread over its rows, so that a warp
    /// needs few round trips however sparse the holes are.
    #[inline(always)]
    pub(super) fn try_for_hole(&self, warp: Warp, class: Class, progress: Progress) -> Turn {
        // As many lanes as a slab can serve even if few of its slots are holes.
        let party = (self.layout.slab_slots(class, 1) / 32).max(1);
        let random = warp.shuffle(Self::seed(), warp.lanes().leader());
        let random = scramble(random ^ class.granules() << 8 ^ divide_small(Warp::lane(), party));
        let depth = scramble(random);
        let spared = if progress.tries() < SPARING_TRIES {
            depth / 8
        } else {
            0
        };
        let node = self.random_node(class, !(depth - spared));
        let group = warp.peers64(u64::from(class.granules()) << 32 | u64::from(node));
        let is_slab = || opaque(node) >= self.layout.hole_index(class).first_item;
        let page = || opaque(node).wrapping_sub(self.layout.hole_index(class).first_item);
        let pinned = Page(warp.once_per(
            group,
            #[inline(always)]
            || {
                if is_slab() {
                    self.count(page(), Tally::PIN).0
                } else {
                    0
                }
            },
        ));
        let usable = pinned.has_holes_of(class);
        let taken = if usable {
            let slots = self.layout.slots(pinned.role());
            self.take_hole_in_slab(page(), slots, group, random, progress)
        } else {
            Taken::NONE
        };

        let rows_filled = warp.ballot(taken.has(Taken::LAST)).and(group).count();
        let rows_used = warp.ballot(taken.has(Taken::FIRST)).and(group).count();
        if group.rank() == 0 {
            let change = Tally::new(0, rows_used) - Tally::new(rows_filled, 0) - Tally::PIN;
            let is_full = is_slab() && self.settle(page(), change);
            if is_full || !usable {
                let word = |page| self.word(self.layout.page(page));
                self.prune(self.layout.hole_index(class), opaque(node), word, |word| {
                    Page(word).has_holes_of(class)
                });
            }
        }
        warp.sync();
        if Taken(opaque(taken.0)).has(Taken::SOME) {
            (
                progress.then(Step::Finish),
                self.address(page(), opaque(taken.0) % Taken::SOME * class.size()),
            )
        } else {
            (self.after_no_hole(class, progress, node == 0), null_mut())
        }
    }

    /// The group spreads over the rows, and a lane goes on to others if its first has no hole.
    #[inline(always)]
    fn take_hole_in_slab(
        &self,
        page: u32,
        slots: u32,
        group: Lanes,
        random: u32,
        progress: Progress,
    ) -> Taken {
        let mut visit = 0;
        loop {
            let (rows, lanes) = (opaque(slots).div_ceil(Row::SLOTS), group.count());
            let is_enough = visit * lanes >= rows || progress.tries() < HASTY_TRIES;
            if is_enough && visit >= rows.min(ROW_VISITS) {
                return Taken::NONE;
            }
            let place = below(opaque(random), rows)
                + group.rank()
                + visit * if lanes < rows { lanes } else { 1 };
            let laps = divide_small(place, rows);
            let row = place - laps * rows;
            // Lanes that share a row are on different laps, so they look from different slots.
            let start = opaque(random).wrapping_add(laps * LAP_STRIDE);
            let mut seen = Row(self.word(self.layout.row(page, row)).load(Relaxed));
            while seen.holes() != 0 {
                let skipped = seen.holes().rotate_right(start).trailing_zeros();
                let bit = start.wrapping_add(skipped) % Row::SLOTS;
                seen = Row(self
                    .word(self.layout.row(opaque(page), row))
                    .fetch_or(Row::new(0, 1 << bit).0, CONSUME));
                if seen.live() >> bit & 1 == 0 {
                    let last = if seen.holes() == 1 << bit {
                        Taken::LAST
                    } else {
                        0
                    };
                    let first = if seen.holes() == Row::mask(row, slots) {
                        Taken::FIRST
                    } else {
                        0
                    };
                    return Taken(Taken::SOME | last | first | (row * Row::SLOTS + bit));
                }
            }
            visit += 1;
        }
    }

    /// The next step for a lane that got no hole, and may have found the index empty.
    #[inline(always)]
    fn after_no_hole(&self, class: Class, progress: Progress, index_was_empty: bool) -> Progress {
        let progress = progress.with_tries((progress.tries() + 1).min(PATIENT_TRIES));
        if !index_was_empty
            && (progress.tries() < HOLE_TRIES
                || progress.tries() < PATIENT_TRIES && self.slabs_with_holes(class) > MANY_SLABS)
        {
            return progress;
        }
        // The verdict first: the holes that its sweep made are then in the count.
        let verdict = Verdict(self.word(control::VERDICT).load(Acquire));
        let is_hopeless = verdict.rules_out(self.layout.pages_for(class.size().into()));
        if is_hopeless || progress.has(Progress::STARVED) {
            if self.slabs_with_holes(class) > 0 {
                arch::spin();
                return progress;
            }
            return progress.then(if is_hopeless {
                Step::Finish
            } else {
                Step::Sweep
            });
        }
        if !index_was_empty && self.free_pages() <= 0 {
            arch::spin();
            return progress;
        }
        // Holes are scarce or fought over, and there may be pages.
        let word = self.word(self.layout.cursor(progress.shard(), class));
        let cursor = Cursor(word.load(Relaxed));
        if cursor.slots() == 0 && cursor.left() > 0 {
            word.compare_exchange(cursor.0, Cursor::SKIP_HOLES.0, Relaxed);
        }
        progress.then(Step::Draw)
    }
}
