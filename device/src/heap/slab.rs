//! The life of a slab: made from pages, counted as its rows change, and retired when empty.

use super::Heap;
use super::pool::Run;
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::atomic::fence;
use crate::layout::{Class, Cursor, Page, Role, Row, Source, Tally, control};

impl Heap {
    /// Gives `page` its role. A slab starts with every slot held, which its zeroed rows say.
    #[inline(always)]
    pub(super) fn assign(&self, page: u32, role: Role) {
        let word = Page::new(role, Tally::new(0, self.layout.rows(role)));
        self.word(self.layout.page(page)).add(word.0, Relaxed);
    }

    /// Adds `change` to the tally of the slab at `page` and acts on the result: lists or unlists
    /// the slab, and retires it if nothing uses it.
    #[inline(always)]
    pub(super) fn settle(&self, page: u32, change: Tally) {
        let word = || self.word(self.layout.page(opaque(page)));
        let before = Page(word().fetch_add(Page::new(Role::NONE, change).0, Relaxed));
        let (role, tally) = (before.role(), before.tally() + change);
        let was_listed = before.tally().rows_with_holes() > 0;
        let mut listed = tally.rows_with_holes() > 0;
        // Both counts must be in: a thread that has made a hole but not yet counted it holds no use.
        let after = Page::new(role, tally);
        if listed
            && tally == Tally::new(self.layout.rows(role), 0)
            && word().compare_exchange(after.0, 0, Relaxed) == after.0
        {
            listed = false;
            self.retire(page, role);
        }
        if let Some(class) = role.class()
            && listed != was_listed
        {
            let index = self.layout.hole_index(class);
            self.recount(index, listed);
            self.mend(
                index,
                page,
                listed,
                #[inline(always)]
                || Page(word().load(Relaxed)).has_holes_of(class),
            );
        }
    }

    /// Clears what is left of a slab's metadata and releases its pages.
    #[inline(always)]
    fn retire(&self, first: u32, role: Role) {
        // Swaps, not stores: with the fence in `release` they acquire every free of the slab.
        for row in 0..self.layout.rows(role) {
            self.word(self.layout.row(first, row)).swap(0, Relaxed);
        }
        if role.is_large() {
            self.word(control::LARGE_CENSUS)
                .add(control::census_entry(role.pages()).wrapping_neg(), Relaxed);
            self.word(control::LARGE_ROVER).min(first.into(), Relaxed);
        } else {
            for distance in 1..role.pages() {
                let tail = Page::new(Role::tail(distance), Tally::ZERO);
                self.word(self.layout.page(first + distance))
                    .add(tail.0.wrapping_neg(), Relaxed);
            }
        }
        self.release(Run {
            first,
            len: role.pages(),
        });
    }

    /// Turns the slots of the tickets left in `cursor`, which the caller owns, into holes.
    #[inline(always)]
    pub(super) fn surrender(&self, class: Class, cursor: Cursor) {
        let Source::Slabs { mut first, pages } = cursor.source() else {
            return;
        };
        let mut left = cursor.left() as u32;
        // Passes on to the takers of these holes what the caller has acquired.
        fence();
        while left != 0 {
            let slots = self.layout.slab_slots(class, pages);
            let held = left.min(slots);
            left -= held;
            let mut change = Tally::ZERO;
            for row in 0..held.div_ceil(Row::SLOTS) {
                let (holes, mask) = (Row::new(Row::mask(row, held), 0), Row::mask(row, slots));
                let word = self.word(self.layout.row(first, row));
                let old = if holes.issued() == mask {
                    word.or(holes.0, Relaxed);
                    Row(0)
                } else {
                    Row(word.fetch_or(holes.0, Relaxed))
                };
                change = change + Row(old.0 | holes.0).tally(mask) - old.tally(mask);
            }
            // The rows must have changed before whoever retires the slab clears them.
            fence();
            self.settle(first, change);
            first += pages;
        }
    }
}
