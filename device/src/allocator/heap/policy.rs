//! What the heap trades between speed and memory. These are pure functions, and any answer from
//! them leaves the heap correct.

use crate::arch::divide_small;
use crate::layout::{Capacity, Class, GRANULE, Layout, MAX_SLAB_PAGES, Usage, Verdict, WAYS};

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
/// All cursors together take ahead about one in this many spare pages.
const IDLE_DIVISOR: u32 = 4;
/// Pages are grouped into slabs of up to about this many slots.
const GROUPED_SLOTS: u32 = 4096;
/// The pool is roomy while under this many sixteenths of the heap are in use...
const ROOMY_SIXTEENTHS: u32 = 5;
/// ...and scarce once this many pages are in use for each that is spare.
const SCARCE_DIVISOR: u32 = 16;
/// The most pages that one refill takes.
const MAX_REFILL_PAGES: u32 = 128;
/// A growing heap spends memory on speed like a fixed one of at least this many pages.
const NOMINAL_PAGES: u32 = 24 << 10;

/// Long slabs of a mix of sizes are packed once fewer pages than this are spare.
const PACKING_PAGES: u32 = 32 << 10;

/// After this many tickets from the top rover, a lane takes the next free pages wherever they are.
pub const ROVER_TRIES: u32 = 4;

/// The most warps that help a sweep. More would fight over the cursors' index.
pub const MOST_HELPERS: u32 = 128;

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

/// How many pages the heap has, and how many of them are taken.
#[derive(Clone, Copy)]
pub struct Supply {
    pub used: u32,
    pub capacity: Capacity,
}

impl Supply {
    /// The pages in the pool.
    #[inline(always)]
    pub fn free(self) -> u32 {
        self.capacity.pages().saturating_sub(self.used)
    }

    /// The pages to plan with, which include some that a growing heap could get.
    #[inline(always)]
    fn budget(self, layout: &Layout) -> u32 {
        let pages = self.capacity.pages();
        (pages + pages / 8).max(NOMINAL_PAGES).min(layout.pages())
    }

    /// Those of them that are not taken.
    #[inline(always)]
    fn spare(self, layout: &Layout) -> u32 {
        self.budget(layout).saturating_sub(self.used)
    }

    /// Whether holes may be left to gather. That must end well before half of the heap is in use, or
    /// survivors would be left in the other half.
    #[inline(always)]
    pub fn is_roomy(self, layout: &Layout) -> bool {
        self.used * 16 < self.budget(layout) * ROOMY_SIXTEENTHS
    }

    /// Whether the gaps between long slabs of different lengths would matter.
    #[inline(always)]
    pub fn packs(self, layout: &Layout) -> bool {
        self.spare(layout) < PACKING_PAGES
    }

    /// Whether a growing heap should ask for more.
    #[inline(always)]
    pub fn is_low(self, layout: &Layout) -> bool {
        self.free() <= layout.reserve(self.capacity.pages())
    }
}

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

    /// Such groups use the shards within this mask. Each cursor holds a partly used slab, and small
    /// groups mean many classes, of which the larger are each seldom asked for.
    #[inline(always)]
    pub fn shard_mask(self, layout: &Layout) -> u32 {
        let sharing = if self.has_small_class() {
            0
        } else if layout.fits_a_page(self.class) {
            2
        } else {
            4
        };
        let (all, common) = (layout.shards() - 1, (layout.common_shards() - 1) >> sharing);
        if self.lanes >= LARGE_GROUP {
            all
        } else {
            common
        }
    }

    /// How many cursors such groups spread over.
    #[inline(always)]
    pub fn cursors(self, layout: &Layout) -> u32 {
        let ways = if self.drains_fast() { WAYS } else { 1 };
        (self.shard_mask(layout) + 1).min(layout.multiprocessors() * ways)
    }

    /// How many requests a cursor must get to count as hot: half of a slab of `slab_pages`.
    #[inline(always)]
    pub fn trial(self, layout: &Layout, slab_pages: u32) -> u32 {
        (layout.slab_slots(self.class, slab_pages) / 2).max(self.lanes)
    }

    /// How many of the first shards may have slabs of their own for the class. The others send their
    /// lanes to these. So what partly used slabs waste is a small share of what is free, and a
    /// smaller one still where little is asked for.
    #[inline(always)]
    pub fn affordable_shards(
        self,
        layout: &Layout,
        supply: Supply,
        slab_pages: u32,
        is_hot: bool,
    ) -> u32 {
        let pages_per_shard: u32 = match (self.lanes >= LARGE_GROUP, is_hot) {
            (true, true) => 16,
            (true, false) => 256,
            (false, true) => 128,
            (false, false) => 4096,
        };
        let shift = pages_per_shard.ilog2();
        (supply.spare(layout) >> shift >> (slab_pages | 1).ilog2()).max(1)
    }

    /// The pages that one cursor may take ahead of demand, out of so many `spare` ones. The fewer
    /// lanes a group has, the more classes there are likely to be.
    #[inline(always)]
    pub fn share(self, layout: &Layout, spare: u32) -> u32 {
        let for_class = spare * self.lanes / (32 * IDLE_DIVISOR);
        divide_small(for_class.min(1 << 20), self.cursors(layout))
    }

    /// The pages of a refill, in whole slabs of `slab_pages`.
    ///
    /// It always serves the lanes that are `waiting`, so a burst takes as few refills in a full heap
    /// as in an empty one. As many again arrive meanwhile, and more later. But what it takes for
    /// those may lie idle, and is bounded by the cursor's [`share`](Self::share).
    #[inline(always)]
    pub fn refill_pages(
        self,
        layout: &Layout,
        slab_pages: u32,
        waiting: u32,
        supply: Supply,
    ) -> u32 {
        let (Self { class, lanes }, spare) = (self, supply.spare(layout));
        let slots = layout.slab_slots(class, slab_pages);
        let demand = |lanes: u32| divide_small(lanes.min(1 << 19) + slots - 1, slots) * slab_pages;
        let share = self.share(layout, spare);
        let groups = (spare / FREE_PAGES_PER_GROUP).clamp(1, GROUPS_PER_REFILL);
        let ahead = layout.pages_for(u64::from(class.size() * lanes) * u64::from(groups));
        let ahead = ahead.min(lanes * PAGES_PER_LANE).min(share);
        // Large groups are of few classes, so their bursts can be trusted further.
        let trusted = if lanes >= LARGE_GROUP {
            share * IDLE_DIVISOR
        } else {
            share
        };
        let burst = demand(2 * waiting).min(demand(waiting) + trusted);
        let pages = ahead.max(burst).min(MAX_REFILL_PAGES);
        if slab_pages == 1 {
            // An odd length could not be grouped.
            let unit = layout.grouping().min(1 << (pages.min(share) | 1).ilog2());
            return (pages + unit - 1) & unit.wrapping_neg();
        }
        divide_small(pages, slab_pages) * slab_pages
    }

    /// How many slabs with holes a refill from a pool that is not roomy leaves alone. Each cursor's
    /// own last slab may have some. Those count only if pages are scarce, or slabs are being packed.
    #[inline(always)]
    pub fn tolerated_slabs(self, layout: &Layout, supply: Supply) -> u32 {
        let is_scarce = supply.spare(layout) * SCARCE_DIVISOR < supply.used;
        let packs = !layout.fits_a_page(self.class) && supply.packs(layout);
        if is_scarce || packs {
            0
        } else {
            2 * self.cursors(layout)
        }
    }

    /// Whether so many `slabs` with holes can serve those who are `waiting`.
    #[inline(always)]
    pub fn holes_suffice(self, layout: &Layout, slabs: u32, waiting: u32) -> bool {
        self.hole_tickets(layout, slabs) >= waiting.min(self.lanes * GROUPS_PER_REFILL)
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

/// The shard that takes over the lanes of `shard`, when only so many `shards` may have slabs. It is
/// always a lower one, even if memory has come free meanwhile, so no lane goes round in a circle.
#[inline(always)]
pub fn sibling(shard: u32, shards: u32) -> u32 {
    shard & ((1 << (shards.min(shard) | 1).ilog2()) - 1)
}

/// How many pages to group into each slab of a run of `len`, for a class that fits a page. Longer
/// slabs are retired less often, but one live block keeps more memory from the pool.
#[inline(always)]
pub fn grouped_pages(layout: &Layout, class: Class, len: u32) -> u32 {
    let enough = layout.pages_for(u64::from(class.size() * GROUPED_SLOTS));
    let limits = len | layout.grouping() | 1 << (enough | 1).ilog2();
    limits.isolate_lowest_one()
}

/// How far a rover goes from its end of the heap: past the pages in use at that end, and then twice
/// as far again. That is far enough for it to meet mostly free pages. But both ends together keep
/// within 7/16 of the heap while they can, so that long-lived blocks leave half of it in one piece.
/// A burst would only run into its own pages there, so it is let through.
#[inline(always)]
pub fn rover_reach(usage: Usage, capacity: Capacity, is_long: bool, is_burst: bool) -> u32 {
    let (used, long, extent) = (usage.pages(), usage.long_pages(), capacity.extent());
    let own = if is_long {
        long
    } else {
        used.saturating_sub(long)
    };
    let gaps = extent.saturating_sub(capacity.pages());
    let limit = if is_burst || used * 2 > extent {
        extent
    } else {
        extent / 16 * 7
    };
    let slack = limit.saturating_sub(gaps + used) >> u32::from(own < used);
    // Long slabs leave gaps, to start on multiples of their length.
    let least = own / if is_long { 4 } else { 8 } + extent / 64;
    (gaps + own + (2 * own + extent / 16).min(slack).max(least)).min(extent)
}

/// Whether a sweep for so many `pages` is likely in vain, since the `last` found no such run.
#[inline(always)]
pub fn is_likely_in_vain(last: Verdict, pages: u32) -> bool {
    pages > MAX_SLAB_PAGES / 2 && last.longest().is_some_and(|run| run < pages)
}

/// How long such a sweep leaves the gate open first, so that it does not keep others from their work.
#[inline(always)]
pub fn patience(layout: &Layout) -> u32 {
    layout.shards() * 4
}

/// How much of that patience a poll of the gate uses up.
#[inline(always)]
pub fn poll_weight(is_busy: bool) -> u32 {
    if is_busy { 1 } else { 16 }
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

    /// That of a fixed heap with so many pages `free`.
    fn supply(layout: &Layout, free: u32) -> Supply {
        Supply {
            used: layout.pages() - free,
            capacity: Capacity::new(layout.pages(), layout.pages()),
        }
    }

    #[test]
    fn a_refill_is_whole_slabs_that_serve_those_who_wait() {
        for layout in layouts() {
            for class in layout.classes() {
                let slab = layout.slab_pages(class);
                for (lanes, waiting) in [(1, 1), (3, 70), (32, 2048), (64, 300_000)] {
                    for free in [1, layout.pages() / 3, layout.pages()] {
                        let (group, supply) = (Group { class, lanes }, supply(&layout, free));
                        let pages = group.refill_pages(&layout, slab, waiting, supply);
                        let is_longest = pages + slab > MAX_REFILL_PAGES;
                        assert!(pages.is_multiple_of(slab) && pages <= MAX_REFILL_PAGES);
                        assert!(
                            is_longest || pages / slab * layout.slab_slots(class, slab) >= waiting
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn what_cursors_may_hold_shrinks_with_the_pool() {
        for layout in layouts() {
            for class in layout.classes().filter(|&it| layout.fits_a_page(it)) {
                let group = Group { class, lanes: 1 };
                let supplies = [0, 64, 8, 2]
                    .map(|share| supply(&layout, layout.pages().checked_div(share).unwrap_or(0)));
                let pages = supplies.map(|it| group.refill_pages(&layout, 1, 1, it));
                assert!(pages.is_sorted() && pages[0] == 1, "{class:?}: {pages:?}");
                let [cold, hot] = [false, true].map(|is_hot| {
                    supplies.map(|it| group.affordable_shards(&layout, it, 1, is_hot))
                });
                assert!(cold.is_sorted() && hot.is_sorted() && cold <= hot && hot[0] == 1);
            }
        }
    }

    #[test]
    fn a_sibling_is_a_lower_shard_that_may_have_slabs() {
        for (shard, shards) in (1..70).flat_map(|shard| (1..70).map(move |shards| (shard, shards)))
        {
            assert!(sibling(shard, shards) < shard.min(shards));
        }
    }

    #[test]
    fn a_grouped_slab_fits_a_cursor() {
        for layout in layouts() {
            for class in layout.classes().filter(|&it| layout.fits_a_page(it)) {
                let pages = grouped_pages(&layout, class, MAX_REFILL_PAGES);
                let slots = layout.slab_slots(class, pages);
                assert_eq!(Cursor::for_slabs(0, pages, slots, 1).slots(), slots);
            }
        }
    }

    #[test]
    fn a_burst_takes_pages_until_there_are_holes_enough() {
        let layout = Placement::new(0, 1 << 30, 132).unwrap().layout;
        let group = Group {
            class: Class::of(4096),
            lanes: 1,
        };
        let suffice = |slabs, waiting| group.holes_suffice(&layout, slabs, waiting);
        assert!(suffice(16, 1) && !suffice(16, 500) && suffice(1000, 500));
        let tolerated = |free| group.tolerated_slabs(&layout, supply(&layout, free));
        assert!(tolerated(100) == 0 && tolerated(8000) > group.cursors(&layout));
    }

    #[test]
    fn a_rover_covers_what_is_used_and_leaves_half_of_the_heap_while_it_can() {
        let reach = |short: u32, long: u32, is_long| {
            let usage = Usage(Usage::of(short, false).0 + Usage::of(long, true).0);
            rover_reach(usage, Capacity::new(1600, 1600), is_long, false)
        };
        assert_eq!(
            [0, 100, 1500].map(|used| reach(used, 0, false)),
            [100, 400, 1600]
        );
        for (short, long) in [(500, 0), (250, 250), (400, 100), (10, 490), (150, 150)] {
            let (top, bottom) = (reach(short, long, false), reach(short, long, true));
            assert!(
                top > short && bottom > long && top + bottom <= 800,
                "{top} + {bottom}"
            );
        }
    }
}
