//! The life of a slab: made from pages, counted as its rows change, and retired when empty.

use super::Heap;
use super::order::{CONSUME, consume_fence};
use super::pool::Run;
use crate::Warp;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{AcqRel, Acquire, Relaxed};
use crate::atomic::{Word, fence};
use crate::layout::{Class, Cursor, Page, Role, Row, Tally};

/// A lane clears up to this many rows by itself.
const FEW_ROWS: u32 = 4;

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
        let Some(class) = role.class() else {
            return self.assign(first, Page::new(role, tally));
        };
        for distance in 1..role.pages() {
            self.assign(
                first + opaque(distance),
                Page::later(role, opaque(distance)),
            );
        }
        // The holes are open to all from here on, so all that they depend on must be out.
        self.word(self.layout.page(first))
            .fetch_add(Page::new(role, tally).0, AcqRel);
        if tally.rows_with_holes() > 0 {
            self.list(first, class, true, false);
        }
    }

    /// Adds `change` to the tally of the slab at `page` and acts on the result. Says whether the
    /// slab is left without holes.
    #[inline(always)]
    pub(super) fn settle(&self, page: u32, change: Tally) -> bool {
        let before = self.count(page, change);
        let has_holes = (before.tally() + change).rows_with_holes() > 0;
        let retiring = self.react(page, before, change);
        if retiring != Role::NONE {
            self.clear_rows(page, self.layout.rows(retiring));
            consume_fence();
            self.retire(page, retiring.opaque());
        }
        !has_holes
    }

    /// Adds `change` to the tally of the slab at `page`, and returns the word as it was.
    #[inline(always)]
    pub(super) fn count(&self, page: u32, change: Tally) -> Page {
        Page(
            self.word(self.layout.page(page))
                .fetch_add(Page::new(Role::NONE, change).0, CONSUME),
        )
    }

    /// Whether a free that made this change to the tally has to [`react`](Self::react).
    #[inline(always)]
    pub(super) fn needs_relisting(before: Page, change: Tally) -> bool {
        (before.tally().rows_with_holes() <= 0) | ((before.tally() + change).uses() == 0)
    }

    /// Lists or unlists the slab after a change to its tally. If nothing uses it any more, takes
    /// its role away and returns that; the caller must then clear its rows and retire it.
    #[inline(always)]
    pub(super) fn react(&self, page: u32, before: Page, change: Tally) -> Role {
        let (role, tally) = (before.role(), before.tally() + change);
        let (had_holes, has_holes) = (
            before.tally().rows_with_holes() > 0,
            tally.rows_with_holes() > 0,
        );
        // Both counts must be in: a thread that has made a hole but not yet counted it holds no use.
        let after = Page::new(role, tally).0;
        let retires = has_holes
            && tally == Tally::new(self.layout.rows(role), 0)
            && self
                .word(self.layout.page(opaque(page)))
                .compare_exchange(after, 0, Relaxed)
                == after;
        let listed = has_holes && !retires;
        if let Some(class) = role.opaque().class()
            && listed != had_holes
        {
            self.list(page, class, listed, retires);
        }
        if retires { role } else { Role::NONE }
    }

    /// Records that the slab at `page` has come to have holes, or no longer has.
    #[inline(always)]
    fn list(&self, page: u32, class: Class, has_holes: bool, retires: bool) {
        self.word(self.layout.hole_count(class, page))
            .add(if has_holes { 1 } else { u64::MAX }, Relaxed);
        let index = self.layout.hole_index(class);
        if has_holes {
            self.insert(index, index.first_item + page);
        } else if retires {
            // No second look is needed: the page cannot be a slab again until it is released.
            self.forget(index, index.first_item + page);
        }
    }

    /// Retires the slabs for which lanes of `warp` have a role. All help with long ones.
    #[inline(always)]
    pub(super) fn retire_together(&self, warp: Warp, page: u32, role: Role) {
        let rows = self.layout.rows(role);
        let long = warp.ballot(rows > FEW_ROWS);
        if !long.is_empty() {
            let first_row = self.word(self.layout.row(page, 0)).as_ptr() as u64;
            warp.sync();
            let mut rest = long;
            while !rest.is_empty() {
                let (first_row, rows) = (
                    warp.shuffle64(first_row, rest.leader()),
                    warp.shuffle(rows, rest.leader()),
                );
                // SAFETY: these are the rows of that lane's slab.
                unsafe {
                    Self::clear_rows_at(
                        first_row as *mut u64,
                        warp.lanes().rank(),
                        rows,
                        warp.lanes().count(),
                    )
                };
                rest = rest.without_leader();
            }
        }
        if rows <= FEW_ROWS {
            self.clear_rows(page, rows);
        }
        // A fence acquires only through its own lane's swaps. The barrier passes that on.
        if !long.is_empty() || role != Role::NONE {
            consume_fence();
        }
        warp.sync();
        if role != Role::NONE {
            self.retire(page, role.opaque());
        }
    }

    #[inline(always)]
    fn clear_rows(&self, page: u32, rows: u32) {
        // SAFETY: a slab's rows follow each other.
        unsafe { Self::clear_rows_at(self.word(self.layout.row(page, 0)).as_ptr(), 0, rows, 1) };
    }

    /// Swaps, not stores: with the lane's next fence they acquire every free of these rows.
    ///
    /// # Safety
    /// `first` is the first of that many rows.
    #[inline(always)]
    unsafe fn clear_rows_at(first: *mut u64, mut row: u32, rows: u32, step: u32) {
        while row < rows {
            // SAFETY: the caller's contract.
            unsafe { Word::at(first.add(row as usize)) }.swap(0, Relaxed);
            row = opaque(row + step);
        }
    }

    /// Clears the rest of a slab's metadata and releases its pages.
    #[inline(always)]
    fn retire(&self, first: u32, role: Role) {
        if self.layout.is_long(role) {
            self.uncount_long(first, role.opaque());
        }
        if !role.is_large() {
            for distance in 1..role.pages() {
                self.assign(
                    first + opaque(distance),
                    Page(Page::later(role, opaque(distance)).0.wrapping_neg()),
                );
            }
        }
        self.release(Run {
            first,
            len: role.pages(),
        });
    }

    /// Draws all the tickets for one slab from `word`, if it still holds `cursor`, and turns their
    /// slots into holes.
    #[inline(always)]
    pub(super) fn surrender_slab(&self, word: Word, cursor: Cursor) {
        let slots = cursor.slots();
        let slab = divide_small(cursor.left() as u32 - 1, slots);
        let (page, held) = (cursor.page(slab), cursor.left() as u32 - slab * slots);
        if word.compare_exchange(cursor.0, cursor.with_left(slab * slots).0, Acquire) != cursor.0 {
            return;
        }
        // Passes on to the takers of these holes what the caller has acquired.
        fence();
        // Tickets count down, so only the last of these rows can have slots that were drawn.
        let last = (held - 1) / Row::SLOTS;
        let holes = Row::new(Row::mask(last, held), 0);
        let old = Row(self
            .word(self.layout.row(page, last))
            .fetch_or(holes.0, Relaxed));
        let mask = Row::mask(opaque(last), slots);
        let change = Tally::new(last, 0) - Tally::new(0, last) + Row(old.0 | holes.0).tally(mask)
            - old.tally(mask);
        let mut row = last;
        while row != 0 {
            row = opaque(row - 1);
            self.word(self.layout.row(page, row))
                .or(Row::new(u32::MAX, 0).0, Relaxed);
        }
        // The rows must have changed before whoever retires the slab clears them.
        fence();
        self.settle(page, change);
    }
}
