//! Giving an empty cursor new tickets: for fresh slabs, or for holes.

use core::hint::cold_path;

use super::Heap;
use super::pool::{Run, round_down};
use super::request::Progress;
use crate::Lanes;
use crate::arch::divide_small;
use crate::atomic::Order::{Relaxed, Release};
use crate::layout::{Class, Cursor, HOLE_COUNT_PARTS, Page, Role, Row, Tally};

/// A refill aims to serve this many groups like the one that makes it...
const GROUPS_PER_REFILL: u32 = 1024;
/// ...within this many pages for each lane of the group.
const PAGES_PER_LANE: u32 = 4;
/// While the pool is roomy, each cursor may leave this many slabs with holes to drain by themselves.
const DRAINING_SLABS: u32 = 8;
/// Pages are grouped into slabs of up to about this many slots.
const GROUPED_SLOTS: u32 = 1024;

impl Heap {
    /// Pages in a regular slab of `class`.
    #[inline(always)]
    pub(super) fn slab_pages(&self, class: Class) -> u32 {
        if self.layout.fits_a_page(class) {
            return 1;
        }
        self.word(self.layout.slab_length(class)).load(Relaxed) as u32
    }

    /// How many pages to take for a group of `lanes`, in slabs of `pages`.
    #[inline(always)]
    pub(super) fn pages_wanted(&self, class: Class, pages: u32, lanes: u32) -> u32 {
        let enough = self
            .layout
            .pages_for(u64::from(class.size() * lanes) * u64::from(GROUPS_PER_REFILL));
        let most = enough
            .min(lanes * PAGES_PER_LANE)
            .min(self.layout.refill_pages());
        self.pages_afforded(class, most, pages, lanes, self.layout.pages())
    }

    /// How many of the `wanted` pages a pool with `free_pages` can spare: what cursors hold is of no
    /// use to other classes until a sweep. Small groups get least, since they mean many classes.
    #[inline(always)]
    pub(super) fn pages_afforded(
        &self,
        class: Class,
        wanted: u32,
        pages: u32,
        lanes: u32,
        free_pages: u32,
    ) -> u32 {
        let for_class = (free_pages / Class::COUNT).min(1 << 12) * lanes * lanes.min(4);
        let share = divide_small(for_class, self.cursors_in_use(class, lanes));
        round_down(wanted.min(share), pages).max(pages)
    }

    /// How many pages to group into each slab of a run of `len`, for a class that fits a page.
    /// Longer slabs are retired less often, but one live block keeps more memory from the pool.
    #[inline(always)]
    pub(super) fn grouped_pages(&self, class: Class, len: u32) -> u32 {
        let enough = self
            .layout
            .pages_for(u64::from(class.size() * GROUPED_SLOTS));
        let limits = len | self.layout.grouping() | 1 << (enough | 1).ilog2();
        limits & limits.wrapping_neg()
    }

    /// Whether memory may be spent freely on speed.
    #[inline(always)]
    pub(super) fn is_roomy(&self, free_pages: u32) -> bool {
        free_pages * 2 > self.layout.pages()
    }

    /// Whether a refill for a group of `lanes` should reuse holes, given one part of the count of
    /// slabs that have some.
    ///
    /// Each cursor's own last slab may have holes, so there must be more slabs than that, unless
    /// pages are scarce. While the pool is roomy there must be many more, and a random one must have holes in half of its
    /// rows: sparser holes take so long to find that they are better left to gather.
    #[inline(always)]
    pub(super) fn prefers_holes(
        &self,
        class: Class,
        lanes: u32,
        free_pages: u32,
        part_of_count: i32,
    ) -> bool {
        let cursors = self.cursors_in_use(class, lanes);
        if !self.is_roomy(free_pages) {
            cold_path();
            let is_scarce = free_pages * 4 < self.layout.pages();
            return self.slabs_with_holes(class) > if is_scarce { cursors / 16 } else { cursors };
        }
        if part_of_count * HOLE_COUNT_PARTS as i32 <= (cursors * DRAINING_SLABS) as i32 {
            return false;
        }
        cold_path();
        // Stale nodes count in favour, since only those who look for holes prune them.
        let node = self.random_node(class, Self::seed());
        Self::item(self.layout.hole_index(class), node)
            .get()
            .is_none_or(|page| {
                let word = Page(self.word(self.layout.page(page)).load(Relaxed));
                !word.has_holes_of(class)
                    || word.tally().rows_with_holes() * 2 >= self.layout.rows(word.role()) as i32
            })
    }

    /// This lane's share of making `run` into slabs of `pages`, with every slot held.
    #[inline(always)]
    pub(super) fn make_slabs(&self, group: Lanes, class: Class, pages: u32, run: Run) {
        let rows = self.layout.slab_slots(class, pages).div_ceil(Row::SLOTS);
        let head = Page::new(Role::slab(class, pages), Tally::new(0, rows));
        let mut page = group.rank();
        while page < run.len {
            let distance = page - divide_small(page, pages) * pages;
            self.assign(
                run.first + page,
                if distance == 0 {
                    head
                } else {
                    Page::later(head.role(), distance)
                },
            );
            page += group.count();
        }
    }

    #[inline(always)]
    pub(super) fn publish_slabs(&self, shard: u32, class: Class, pages: u32, run: Run) {
        let cursor = Cursor::for_slabs(
            run.first,
            pages,
            self.layout.slab_slots(class, pages),
            divide_small(run.len, pages),
        );
        let number = class.number();
        self.word(self.layout.numbered_cursor(shard, number))
            .store(cursor.0, Release);
        self.word(self.layout.opened(shard, number / 32))
            .or(1 << (number % 32), Relaxed);
    }

    /// If the pool is starved, there are tickets only for those now waiting, since each may
    /// start a sweep and later the pool may have pages again.
    #[inline(always)]
    pub(super) fn publish_holes(&self, class: Class, progress: Progress) {
        let word = self.word(self.layout.cursor(progress.shard(), class));
        let waiting = Cursor(word.load(Relaxed)).left().unsigned_abs();
        let starved = progress.has(Progress::STARVED);
        let tickets = if starved {
            waiting
        } else {
            waiting.max(progress.lanes() * GROUPS_PER_REFILL)
        };
        word.store(Cursor::for_holes(tickets, starved).0, Relaxed);
    }
}
