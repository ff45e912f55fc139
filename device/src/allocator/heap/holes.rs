//! Reusing the holes of slabs that still hold live blocks.

use core::ptr::null_mut;

use super::index::Tree;
use super::memory::Memory;
use super::order::CONSUME;
use super::policy::{HASTY_TRIES, ROW_VISITS, SPARING_TRIES};
use super::slab::Slab;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::Relaxed;
use crate::bits::{below, scramble, seed, unknown_one};
use crate::layout::{Class, HOLE_COUNT_PARTS, Page, Row, Tally};
use crate::{Lanes, Warp};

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

/// How a try for a hole went.
pub struct Outcome {
    /// Null unless the lane got one.
    pub block: *mut u8,
    pub index_was_empty: bool,
}

/// The slabs of one class that have holes.
#[derive(Clone, Copy)]
pub struct Holes<'a>(pub &'a Memory, pub Class);

impl<'a> Holes<'a> {
    #[inline(always)]
    fn index(self) -> Tree<'a> {
        Tree(self.0, self.0.layout.hole_index(self.1))
    }

    #[inline(always)]
    fn slab(self, page: u32) -> Slab<'a> {
        Slab {
            memory: self.0,
            page,
        }
    }

    /// How many slabs there are. Decisions rest on this, not on the index.
    #[inline(always)]
    pub fn slabs(self) -> u32 {
        self.slabs_by(HOLE_COUNT_PARTS / 2)
    }

    /// The same, loading so many parts `at_once`. More take fewer round trips, and more registers.
    #[inline(always)]
    pub fn slabs_by(self, at_once: u32) -> u32 {
        let first = self.0.layout.hole_count_part(self.1, 0);
        // A part is negative for a moment when a slab is taken off before it has been put on.
        let count = |part| (self.0.load(first + part * Class::COUNT) as i32).max(0) as u32;
        let (mut slabs, mut part) = (0, 0);
        while part < HOLE_COUNT_PARTS {
            slabs += (part..part + at_once).map(count).sum::<u32>();
            part += at_once * unknown_one();
        }
        slabs
    }

    /// A guess at [`slabs`](Self::slabs), from the one part of the count that `random` picks.
    #[inline(always)]
    pub fn estimate_slabs(self, random: u32) -> i32 {
        self.0.load(self.0.layout.hole_count(self.1, random)) as i32 * HOLE_COUNT_PARTS as i32
    }

    /// Whether a random slab has holes in half of its rows. Stale nodes count in favour, since only
    /// those who look for holes prune them.
    #[inline(always)]
    pub fn seem_dense(self) -> bool {
        let page = self.index().item_of(self.index().pick(seed()));
        page.get().is_none_or(|page| {
            let word = Page(self.slab(page).word().load(Relaxed));
            !word.has_holes_of(self.1)
                || word.tally().rows_with_holes() * 2 >= self.0.layout.rows(word.role()) as i32
        })
    }

    /// Lanes go to a random slab together, pin it once, and spread over its rows, so that a warp
    /// needs few round trips however sparse the holes are. The lane has missed so many `tries`.
    #[inline(always)]
    pub fn take(self, warp: Warp, tries: impl Fn() -> u32) -> Outcome {
        let Self(memory, class) = self;
        // As many lanes as a slab can serve even if few of its slots are holes.
        let party = (memory.layout.slab_slots(class, 1) / 32).max(1);
        let random = warp.shuffle(seed(), warp.lanes().leader());
        let random = scramble(random ^ class.granules() << 8 ^ divide_small(Warp::lane(), party));
        let depth = scramble(random);
        let spared = if tries() < SPARING_TRIES {
            depth / 8
        } else {
            0
        };
        let node = self.index().pick(!(depth - spared));
        let group = warp.peers64(u64::from(class.granules()) << 32 | u64::from(node));
        // Derived anew at each use, which spares two registers.
        let is_slab = || opaque(node) >= self.index().node_of(0);
        let slab = || self.slab(opaque(node).wrapping_sub(self.index().node_of(0)));
        let pinned = Page(warp.once_per(
            group,
            #[inline(always)]
            || {
                if is_slab() {
                    slab().count(Tally::PIN).0
                } else {
                    0
                }
            },
        ));
        let usable = pinned.has_holes_of(class);
        let taken = if usable {
            let slots = memory.layout.slots(pinned.role());
            take_in_slab(slab(), slots, group, random, tries)
        } else {
            Taken::NONE
        };

        let rows_filled = warp.ballot(taken.has(Taken::LAST)).and(group).count();
        let rows_used = warp.ballot(taken.has(Taken::FIRST)).and(group).count();
        if group.rank() == 0 {
            let change = Tally::new(0, rows_used) - Tally::new(rows_filled, 0) - Tally::PIN;
            let is_full = is_slab() && slab().settle(change);
            if is_full || !usable {
                self.index().prune(
                    opaque(node),
                    |page| self.slab(page).word(),
                    |word| Page(word).has_holes_of(class),
                );
            }
        }
        warp.sync();
        let slot = opaque(taken.0) % Taken::SOME;
        Outcome {
            block: match Taken(opaque(taken.0)).has(Taken::SOME) {
                true => memory.address(slab().page, slot * class.size()),
                false => null_mut(),
            },
            index_was_empty: node == 0,
        }
    }
}

/// The group spreads over the rows, and a lane goes on to others if its first has no hole.
#[inline(always)]
fn take_in_slab(
    slab: Slab,
    slots: u32,
    group: Lanes,
    random: u32,
    tries: impl Fn() -> u32,
) -> Taken {
    let mut visit = 0;
    loop {
        let (rows, lanes) = (opaque(slots).div_ceil(Row::SLOTS), group.count());
        let is_enough = visit * lanes >= rows || tries() < HASTY_TRIES;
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
        let mut seen = Row(slab.row(row).load(Relaxed));
        while seen.holes() != 0 {
            let skipped = seen.holes().rotate_right(start).trailing_zeros();
            let bit = start.wrapping_add(skipped) % Row::SLOTS;
            seen = Row((slab.row(opaque(row))).fetch_or(Row::new(0, 1 << bit).0, CONSUME));
            if seen.live() >> bit & 1 == 0 {
                let flag = |flag, is_set| if is_set { flag } else { 0 };
                let last = flag(Taken::LAST, seen.holes() == 1 << bit);
                let first = flag(Taken::FIRST, seen.holes() == Row::mask(row, slots));
                return Taken(Taken::SOME | last | first | (row * Row::SLOTS + bit));
            }
        }
        visit += 1;
    }
}
