//! The life of a slab: made from pages, counted as its rows change, and retired when empty.

use super::Heap;
use super::pool::Run;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{AcqRel, Acquire, Relaxed};
use crate::atomic::{Word, fence};
use crate::layout::{Class, Cursor, Index, Page, Role, Row, Tally, control};

impl Heap {
    /// Adds `word` to that of `page`.
    #[inline(always)]
    pub(super) fn assign(&self, page: u32, word: Page) {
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
        let Some(class) = role.class() else { return self.assign(first, Page::new(role, tally)) };
        for distance in 1..role.pages() {
            self.assign(first + opaque(distance), Page::tail(opaque(distance)));
        }
        // The holes are open to all from here on, so all that they depend on must be out.
        self.word(self.layout.page(first)).fetch_add(Page::new(role, tally).0, AcqRel);
        if tally.rows_with_holes() > 0 {
            self.list(first, class);
        }
    }

    /// Adds `change` to the tally of the slab at `page` and acts on the result: lists the slab,
    /// or retires it if nothing uses it. Says whether the slab lives on without holes.
    #[inline(always)]
    pub(super) fn settle(&self, page: u32, change: Tally) -> bool {
        let word = || self.word(self.layout.page(opaque(page)));
        let before = Page(word().fetch_add(Page::new(Role::NONE, change).0, Acquire));
        let (role, tally) = (before.role(), before.tally() + change);
        let (had_holes, has_holes) = (before.tally().rows_with_holes() > 0, tally.rows_with_holes() > 0);
        if had_holes && has_holes && tally.uses() != 0 {
            return false;
        }
        // Both counts must be in: a thread that has made a hole but not yet counted it holds no use.
        let after = Page::new(role, tally).0;
        let retires = has_holes
            && tally == Tally::new(self.layout.rows(role), 0)
            && word().compare_exchange(after, 0, Relaxed) == after;
        match role.opaque().class() {
            Some(class) if has_holes && !had_holes && !retires => self.list(page, class),
            Some(class) if had_holes && (retires || !has_holes) => {
                self.word(self.layout.hole_count(class, page)).add(u64::MAX, Relaxed);
                if retires {
                    // No second look is needed: the page cannot be a slab again until it is released.
                    let index = self.layout.hole_index(class);
                    let (leaf, bit) = Index::parent(index.first_item + page);
                    self.word(index.root + leaf).and(!bit, Relaxed);
                }
            }
            _ => {}
        }
        if retires {
            self.retire(page, role.opaque());
        }
        !has_holes
    }

    /// Records that the caller has given the slab at `page` its only holes.
    #[inline(always)]
    fn list(&self, page: u32, class: Class) {
        self.word(self.layout.hole_count(class, page)).add(1, Relaxed);
        let index = self.layout.hole_index(class);
        self.insert(index, index.first_item + page);
    }

    /// Clears what is left of a slab's metadata and releases its pages.
    #[inline(always)]
    fn retire(&self, first: u32, role: Role) {
        // Swaps, not stores: with the fence in `release` they acquire every free of the slab.
        let rows = self.word(self.layout.row(first, 0));
        for row in 0..self.layout.rows(role) {
            // SAFETY: the slab's rows follow each other.
            unsafe { Word::at(rows.as_ptr().add(row as usize)) }.swap(0, Relaxed);
        }
        if role.is_large() {
            self.uncount_large(role.pages());
            self.word(control::LARGE_ROVER).min(first.into(), Relaxed);
        } else {
            for distance in 1..role.pages() {
                self.assign(first + opaque(distance), Page(Page::tail(opaque(distance)).0.wrapping_neg()));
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
    pub(super) fn surrender_slab(&self, cursor: Cursor) -> Cursor {
        let slots = cursor.slots();
        let slab = divide_small(cursor.left() as u32 - 1, slots);
        let (page, held) = (cursor.page(slab), cursor.left() as u32 - slab * slots);
        let rest = cursor.with_left(slab * slots);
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
