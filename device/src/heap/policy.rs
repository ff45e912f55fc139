//! What the heap trades between speed and memory. These are pure functions, and any answer from
//! them leaves the heap correct.

use crate::arch::divide_small;
use crate::layout::{Class, GRANULE, Layout, WAYS};

/// A group of this many lanes leaves few other classes in its warp.
const LARGE_GROUP: u32 = 16;
/// A large group that asks for more than this many bytes a lane drains a cursor fast.
const SMALL_SIZE: u32 = 512;

/// A refill serves at most this many groups besides those that wait...
const GROUPS_PER_REFILL: u32 = 2048;
/// ...and only one for this many free pages...
const FREE_PAGES_PER_GROUP: u32 = 64;
/// ...within this many pages for each lane of the group.
const PAGES_PER_LANE: u32 = 8;
/// As many lanes arrive during a refill as were waiting at its start.
const DEMAND_PER_WAITER: u32 = 2;
/// Pages are grouped into slabs of up to about this many slots.
const GROUPED_SLOTS: u32 = 4096;

/// While the pool is roomy, each cursor may leave this many slabs with holes to drain by themselves.
const DRAINING_SLABS: u32 = 8;
/// The slabs with holes must have this many slots for each lane that would look for one.
const SLOTS_PER_SEEKER: u32 = 2;

/// A lane's first tries for a hole leave out the lowest eighth of the slabs. If the others have
/// room, those empty and retire, so a class that has shrunk gives its pages back.
pub const SPARING_TRIES: u32 = 3;
/// After this many tries for a hole, a lane turns to the pool...
pub const HOLE_TRIES: u32 = 6;
/// ...or after this many, where [`MANY_SLABS`] have holes. One unlucky lane costs a whole refill, so
/// giving up sooner would let a class grow without end.
pub const PATIENT_TRIES: u32 = 12;
pub const MANY_SLABS: u32 = 24;
/// The rows that a lane visits in one try...
pub const ROW_VISITS: u32 = 4;
/// ...until, after this many tries, its group covers the slab. Another slab is usually quicker.
pub const HASTY_TRIES: u32 = 9;

/// The lanes of one class that drew from a cursor together.
#[derive(Clone, Copy)]
pub struct Group {
    pub class: Class,
    pub lanes: u32,
}

impl Group {
    /// Whether a multiprocessor needs several cursors for such groups.
    #[inline(always)]
    pub fn drains_fast(self) -> bool {
        (self.lanes >= LARGE_GROUP) & !self.has_small_class()
    }

    #[inline(always)]
    fn has_small_class(self) -> bool {
        self.class.granules() <= SMALL_SIZE / GRANULE as u32
    }

    /// Such groups use only the first `shards >> sharing` shards. Each cursor holds a partly used
    /// slab, and small groups mean many classes, of which the larger are each seldom asked for.
    #[inline(always)]
    pub fn sharing(self, layout: &Layout) -> u32 {
        if self.has_small_class() | (self.lanes >= LARGE_GROUP) {
            0
        } else if layout.fits_a_page(self.class) {
            2
        } else {
            4
        }
    }

    /// How many cursors such groups spread over.
    #[inline(always)]
    pub fn cursors(self, layout: &Layout) -> u32 {
        let ways = if self.drains_fast() { WAYS } else { 1 };
        let usable = layout.shards() >> self.sharing(layout);
        usable.min(layout.multiprocessors() * ways).max(1)
    }

    /// The pages of a refill, in whole slabs of `slab_pages`.
    ///
    /// It always serves the lanes that are `waiting`, so a burst takes as few refills in a full heap
    /// as in an empty one. What it takes beyond that may lie idle, and shrinks with the pool.
    #[inline(always)]
    pub fn refill_pages(
        self,
        layout: &Layout,
        slab_pages: u32,
        waiting: u32,
        free_pages: u32,
    ) -> u32 {
        let Self { class, lanes } = self;
        let groups = (free_pages / FREE_PAGES_PER_GROUP).clamp(1, GROUPS_PER_REFILL);
        let ahead = layout.pages_for(u64::from(class.size() * lanes) * u64::from(groups));
        let ahead = ahead.min(lanes * PAGES_PER_LANE).min(layout.refill_pages());
        let slots = layout.slab_slots(class, slab_pages);
        let tickets = (waiting * DEMAND_PER_WAITER).min(1 << 19);
        let demand = divide_small(tickets + slots - 1, slots) * slab_pages;
        let pages = ahead.max(demand).min(Layout::MAX_REFILL_PAGES);
        if slab_pages == 1 && is_roomy(layout, free_pages) {
            // An odd length could not be grouped.
            let unit = layout.grouping().min(1 << (pages | 1).ilog2());
            return (pages + unit - 1) & unit.wrapping_neg();
        }
        divide_small(pages, slab_pages).max(1) * slab_pages
    }

    /// Whether a refill from a pool that is not roomy should reuse holes instead.
    ///
    /// Each cursor's own last slab may have holes, so there must be more `slabs` than that, unless
    /// pages are scarce. And they must serve those who are `waiting`.
    #[inline(always)]
    pub fn needs_holes(self, layout: &Layout, slabs: u32, waiting: u32, free_pages: u32) -> bool {
        let (cursors, is_scarce) = (self.cursors(layout), free_pages * 4 < layout.pages());
        slabs > (if is_scarce { cursors / 16 } else { cursors })
            && self.hole_tickets(layout, slabs) >= waiting.min(self.lanes * GROUPS_PER_REFILL)
    }

    /// How many lanes a cursor may send to so many `slabs` with holes. More would fight over them.
    #[inline(always)]
    pub fn hole_tickets(self, layout: &Layout, slabs: u32) -> u32 {
        let slots = slabs.min(1 << 18) * layout.slab_slots(self.class, 1).max(1);
        let share = divide_small(
            (slots / SLOTS_PER_SEEKER).min(1 << 20),
            self.cursors(layout),
        );
        share.max(1).min(self.lanes * GROUPS_PER_REFILL)
    }

    /// Whether so many `slabs` have holes that even a roomy pool should not leave them all to drain.
    #[inline(always)]
    pub fn has_many_holes(self, layout: &Layout, slabs: i32) -> bool {
        slabs > (self.cursors(layout) * DRAINING_SLABS) as i32
    }
}

/// Whether memory may be spent freely on speed.
#[inline(always)]
pub fn is_roomy(layout: &Layout, free_pages: u32) -> bool {
    free_pages * 2 > layout.pages()
}

/// How many pages to group into each slab of a run of `len`, for a class that fits a page. Longer
/// slabs are retired less often, but one live block keeps more memory from the pool.
#[inline(always)]
pub fn grouped_pages(layout: &Layout, class: Class, len: u32) -> u32 {
    let enough = layout.pages_for(u64::from(class.size() * GROUPED_SLOTS));
    let limits = len | layout.grouping() | 1 << (enough | 1).ilog2();
    limits & limits.wrapping_neg()
}

/// How far a rover goes from its end of the heap: past the pages `used` at that end, and then twice
/// as far again, within that end's share of the free pages. That is far enough for it to meet
/// mostly free pages, while long-lived blocks stay together.
#[inline(always)]
pub fn rover_reach(total: u32, free: u32, used: u32) -> u32 {
    let others = (total - free).saturating_sub(used);
    let share = if used >= others {
        free - others.min(free / 2)
    } else {
        free / 4
    };
    (used + (total / 16 + 2 * used).min(share)).min(total)
}

/// Huge blocks are too few to collide, and their places matter, so they take the first fit.
#[inline(always)]
pub fn is_huge(layout: &Layout, pages: u32) -> bool {
    pages >= layout.pages() / 64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{Cursor, Placement};

    /// Those of heaps from 1 MiB to 64 GiB on a card with 132 multiprocessors.
    fn layouts() -> impl Iterator<Item = Layout> {
        (20..=36).map(|bits| Placement::new(0, 1 << bits, 132).unwrap().layout)
    }

    #[test]
    fn a_refill_is_whole_slabs_that_serve_those_who_wait() {
        for layout in layouts() {
            for class in layout.classes() {
                let slab = layout.slab_pages(class);
                for (lanes, waiting) in [(1, 1), (3, 70), (32, 2048), (64, 300_000)] {
                    for free in [1, layout.pages() / 3, layout.pages()] {
                        let pages =
                            Group { class, lanes }.refill_pages(&layout, slab, waiting, free);
                        let is_longest = pages + slab > Layout::MAX_REFILL_PAGES;
                        assert!(pages.is_multiple_of(slab) && pages <= Layout::MAX_REFILL_PAGES);
                        assert!(
                            is_longest || pages / slab * layout.slab_slots(class, slab) >= waiting
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn what_a_refill_takes_ahead_shrinks_with_the_pool() {
        for layout in layouts() {
            for class in layout.classes().filter(|&it| layout.fits_a_page(it)) {
                let pages = |free| Group { class, lanes: 1 }.refill_pages(&layout, 1, 1, free);
                let taken = [
                    0,
                    layout.pages() / 64,
                    layout.pages() / 8,
                    layout.pages() / 2,
                ]
                .map(pages);
                assert!(taken.is_sorted() && taken[0] <= 2, "{class:?}: {taken:?}");
            }
        }
    }

    #[test]
    fn a_grouped_slab_fits_a_cursor() {
        for layout in layouts() {
            for class in layout.classes().filter(|&it| layout.fits_a_page(it)) {
                let pages = grouped_pages(&layout, class, Layout::MAX_REFILL_PAGES);
                let slots = layout.slab_slots(class, pages);
                assert_eq!(Cursor::for_slabs(0, pages, slots, 1).slots(), slots);
            }
        }
    }

    #[test]
    fn a_burst_takes_pages_until_there_are_holes_enough() {
        let layout = Placement::new(0, 1 << 30, 132).unwrap().layout;
        let (class, free) = (Class::of(4096), layout.pages() / 8);
        let needs_holes =
            |slabs, waiting| Group { class, lanes: 1 }.needs_holes(&layout, slabs, waiting, free);
        assert!(needs_holes(16, 1) && !needs_holes(16, 500) && needs_holes(1000, 500));
        assert!(!needs_holes(0, 1));
    }

    #[test]
    fn a_rover_covers_what_is_used_and_stays_near_it() {
        assert_eq!(rover_reach(1600, 1600, 0), 100);
        assert_eq!(rover_reach(1600, 1500, 100), 400);
        assert_eq!(rover_reach(1600, 100, 1500), 1600);
    }
}
