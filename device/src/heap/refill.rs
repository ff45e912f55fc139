//! Giving an empty cursor new tickets: for fresh slabs, or for holes.

use core::hint::cold_path;

use super::Heap;
use super::policy::{Group, is_roomy};
use super::pool::Run;
use super::request::Progress;
use crate::Lanes;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{Relaxed, Release};
use crate::layout::{Class, Cursor, HOLE_COUNT_PARTS, Page, Role, Row, Tally};

impl Heap {
    /// Pages in a regular slab of `class`.
    #[inline(always)]
    pub(super) fn slab_pages(&self, class: Class) -> u32 {
        if self.layout.fits_a_page(class) {
            return 1;
        }
        self.word(self.layout.slab_length(class)).load(Relaxed) as u32
    }

    /// How many lanes wait for the cursor that the caller is to refill.
    #[inline(always)]
    pub(super) fn waiting(&self, class: Class, progress: Progress) -> u32 {
        let word = self.word(self.layout.cursor(progress.shard(), class));
        Cursor(word.load(Relaxed)).left().unsigned_abs()
    }

    /// Whether a refill should reuse holes, given one part of the count of slabs that have some.
    ///
    /// While the pool is roomy, a random one must have holes in half of its rows: sparser holes take
    /// so long to find that they are better left to gather.
    #[inline(always)]
    pub(super) fn prefers_holes(
        &self,
        group: Group,
        waiting: u32,
        free_pages: u32,
        part_of_count: i32,
    ) -> bool {
        let (class, layout) = (group.class, &self.layout);
        if !is_roomy(layout, free_pages) {
            cold_path();
            return group.needs_holes(layout, self.slabs_with_holes(class), waiting, free_pages);
        }
        if !group.has_many_holes(layout, part_of_count * HOLE_COUNT_PARTS as i32) {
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
        let ahead = if progress.has(Progress::STARVED) {
            0
        } else {
            let slabs = opaque(self.slabs_with_holes(class));
            let lanes = progress.lanes();
            Group { class, lanes }.hole_tickets(&self.layout, slabs)
        };
        let tickets = ahead.max(self.waiting(class, progress));
        let starved = progress.has(Progress::STARVED);
        let word = self.word(self.layout.cursor(progress.shard(), class));
        word.store(Cursor::for_holes(tickets, starved).0, Relaxed);
    }
}
