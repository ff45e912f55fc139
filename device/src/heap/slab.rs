//! The life of a slab: made from pages, counted as its rows change, and retired when empty.

use super::Heap;
use super::pool::Run;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{Relaxed, Release};
use crate::atomic::fence;
use crate::layout::{Class, Cursor, Page, Role, Row, Source, Tally, control};

impl Heap {
    /// Gives `page` its role. A slab starts with every slot held, which its zeroed rows say.
    #[inline(always)]
    pub(super) fn assign(&self, page: u32, role: Role) {
        let word = Page::new(role, Tally::new(0, self.layout.rows(role)));
        self.word(self.layout.page(page)).add(word.0, Relaxed);
    }

    /// Makes a large block, or a slab that no cursor holds, with its first slot live and the
    /// others holes.
    #[inline(always)]
    pub(super) fn make_private(&self, first: u32, role: Role) {
        let mut tally = Tally::ZERO;
        for number in 0..self.layout.rows(role) {
            let mask = Row::mask(number, self.layout.slots(role.opaque()));
            let row = Row::new(mask, (number == 0).into());
            self.word(self.layout.row(first, number)).or(row.0, Relaxed);
            tally = tally + row.tally(mask);
        }
        let Some(class) = role.class() else {
            return self
                .word(self.layout.page(first))
                .add(Page::new(role, tally).0, Relaxed);
        };
        for distance in 1..role.pages() {
            self.assign(first + opaque(distance), Role::tail(opaque(distance)));
        }
        // The holes are open to all from here on, so all that they depend on must be out.
        self.word(self.layout.page(first))
            .add(Page::new(role, tally).0, Release);
        if tally.rows_with_holes() > 0 {
            self.list(first, class, true);
        }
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
            self.retire(page, role.opaque());
        }
        if let Some(class) = role.opaque().class()
            && listed != was_listed
        {
            self.list(page, class, listed);
        }
    }

    /// Records that the caller has given the slab at `page` holes, or has taken the last away.
    #[inline(always)]
    fn list(&self, page: u32, class: Class, has_holes: bool) {
        let index = self.layout.hole_index(class);
        self.recount(index, has_holes);
        self.mend(
            index,
            page,
            has_holes,
            #[inline(always)]
            || Page(self.word(self.layout.page(opaque(page))).load(Relaxed)).has_holes_of(class),
        );
    }

    /// Clears what is left of a slab's metadata and releases its pages.
    #[inline(always)]
    fn retire(&self, first: u32, role: Role) {
        // Swaps, not stores: with the fence in `release` they acquire every free of the slab.
        for row in 0..self.layout.rows(role) {
            self.word(self.layout.row(first, row)).swap(0, Relaxed);
        }
        if role.is_large() {
            self.uncount_large(role.pages());
            self.word(control::LARGE_ROVER).min(first.into(), Relaxed);
        } else {
            for distance in 1..role.pages() {
                let tail = Page::new(Role::tail(opaque(distance)), Tally::ZERO);
                self.word(self.layout.page(first + opaque(distance)))
                    .add(tail.0.wrapping_neg(), Relaxed);
            }
        }
        self.release(Run {
            first,
            len: role.pages(),
        });
    }

    /// Turns into holes the slots of the last slab that `cursor`, which the caller owns, has
    /// tickets for. Returns the cursor without those tickets.
    #[inline(always)]
    pub(super) fn surrender_slab(&self, class: Class, cursor: Cursor) -> Cursor {
        let Source::Slabs { first, pages } = cursor.source() else {
            return Cursor(0);
        };
        let slots = self.layout.slab_slots(class, pages);
        let slab = divide_small(cursor.left() as u32 - 1, slots);
        let (page, held) = (first + slab * pages, cursor.left() as u32 - slab * slots);
        let rest = Cursor::new(cursor.source(), slab * slots);
        // Passes on to the takers of these holes what the caller has acquired.
        fence();
        let mut change = Tally::ZERO;
        for row in 0..held.div_ceil(Row::SLOTS) {
            let (holes, mask) = (Row::new(Row::mask(row, held), 0), Row::mask(row, slots));
            let word = self.word(self.layout.row(page, row));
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
        self.settle(page, change);
        rest
    }
}
