//! The life of a slab: made from pages, counted as its rows change, and retired when empty.
//!
//! ```text
//! first page's word   [ rows with holes | uses | role ]
//! later pages' words  [                 0      | role, and how far back the first page is ]
//! rows                [ 32 issued bits  | 32 live bits ] ...
//! ```

use super::counts::Counts;
use super::index::Tree;
use super::memory::Memory;
use super::order::{CONSUME, consume_fence};
use super::policy::is_huge;
use super::pool::{PagePool, Run};
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{AcqRel, Relaxed};
use crate::atomic::{Word, fence};
use crate::bits::unknown_one;
use crate::layout::{Class, Layout, Page, Role, Row, Tally, control};
use crate::{Lanes, Warp};

/// A lane clears up to this many rows by itself.
const FEW_ROWS: u32 = 4;

/// The slab or large block that starts at `page`, or did when the caller last looked.
#[derive(Clone, Copy)]
pub struct Slab<'a> {
    pub memory: &'a Memory,
    pub page: u32,
}

/// A run of new slabs of one class and length, with every slot held.
#[derive(Clone, Copy)]
pub struct Slabs {
    pub run: Run,
    pub class: Class,
    pub pages: u32,
}

impl Slabs {
    /// The word of each one's first page.
    #[inline(always)]
    fn head(self, layout: &Layout) -> Page {
        let rows = layout
            .slab_slots(self.class, self.pages)
            .div_ceil(Row::SLOTS);
        Page::new(Role::slab(self.class, self.pages), Tally::new(0, rows))
    }

    /// This lane's share of giving the pages their words.
    #[inline(always)]
    pub fn make(self, memory: &Memory, group: Lanes) {
        let (head, mut at) = (self.head(&memory.layout), group.rank());
        while at < self.run.len {
            let word = match at - divide_small(at, self.pages) * self.pages {
                0 => head,
                distance => Page::later(head.role(), distance),
            };
            let page = self.run.first + at;
            Slab { memory, page }.word().add(word.0, Relaxed);
            at += group.count();
        }
    }

    /// Takes the pages' words away again, from slabs of which no ticket was drawn.
    #[inline(always)]
    pub fn unmake(self, memory: &Memory) {
        Counts(memory).remove_pages(self.run.len, !memory.layout.fits_a_page(self.class));
        let (head, mut page) = (self.head(&memory.layout), self.run.end());
        while page > self.run.first {
            page -= head.role().opaque().pages();
            Slab { memory, page }
                .word()
                .add(head.0.wrapping_neg(), Relaxed);
            Slab { memory, page }.add_later_words(head.role().opaque(), u64::wrapping_neg);
        }
    }
}

impl Slab<'_> {
    #[inline(always)]
    pub fn word(self) -> Word {
        self.memory.word(self.memory.layout.page(opaque(self.page)))
    }

    #[inline(always)]
    pub fn row(self, number: u32) -> Word {
        self.memory.word(self.memory.layout.row(self.page, number))
    }

    /// Makes a large block, or a slab that no cursor holds, with its first slot live and the others
    /// holes.
    #[inline(always)]
    pub fn make_private(self, role: Role) {
        let (layout, mut tally) = (&self.memory.layout, Tally::ZERO);
        let mut number = 0;
        while number < layout.rows(role) {
            let mask = Row::mask(number, layout.slots(role.opaque()));
            let row = Row::new(mask, (number == 0).into());
            self.row(number).or(row.0, Relaxed);
            tally = tally + row.tally(mask);
            number += unknown_one();
        }
        let Some(class) = role.opaque().class() else {
            return self.word().add(Page::new(role, tally).0, Relaxed);
        };
        self.add_later_words(role, |word| word);
        // The holes are open to all from here on, so all that they depend on must be out.
        self.word().fetch_add(Page::new(role, tally).0, AcqRel);
        if tally.rows_with_holes() > 0 {
            self.list(class, true, false);
        }
    }

    /// Adds `change` to the tally, and returns the word as it was.
    #[inline(always)]
    pub fn count(self, change: Tally) -> Page {
        Page((self.word()).fetch_add(Page::new(Role::NONE, change).0, CONSUME))
    }

    /// Adds `change` to the tally and acts on the result. Says whether no holes are left.
    #[inline(always)]
    pub fn settle(self, change: Tally) -> bool {
        let before = self.count(change);
        let has_holes = (before.tally() + change).rows_with_holes() > 0;
        self.retire(Warp::alone(), self.relist(before, change));
        !has_holes
    }

    /// Whether a free that made this change to the tally has to [`relist`](Self::relist).
    #[inline(always)]
    pub fn needs_relisting(before: Page, change: Tally) -> bool {
        (before.tally().rows_with_holes() <= 0) | ((before.tally() + change).uses() == 0)
    }

    /// Lists or unlists the slab's holes after a change to its tally. If nothing uses it any more,
    /// takes its role away and returns that; the caller must then [`retire`](Self::retire) it.
    #[inline(always)]
    pub fn relist(self, before: Page, change: Tally) -> Role {
        let (layout, role, tally) = (&self.memory.layout, before.role(), before.tally() + change);
        let (had_holes, has_holes) = (
            before.tally().rows_with_holes() > 0,
            tally.rows_with_holes() > 0,
        );
        // Both counts must be in: a thread that has made a hole but not yet counted it holds no use.
        let after = Page::new(role, tally).0;
        let retires = has_holes
            && tally == Tally::new(layout.rows(role), 0)
            && self.word().compare_exchange(after, 0, Relaxed) == after;
        let is_listed = has_holes && !retires;
        if let Some(class) = role.opaque().class()
            && is_listed != had_holes
        {
            self.list(class, is_listed, retires);
        }
        if retires { role } else { Role::NONE }
    }

    /// Records that it has come to have holes, or no longer has.
    #[inline(always)]
    fn list(self, class: Class, has_holes: bool, retires: bool) {
        let layout = &self.memory.layout;
        (self.memory.word(layout.hole_count(class, self.page)))
            .add(if has_holes { 1 } else { u64::MAX }, Relaxed);
        let index = Tree(self.memory, layout.hole_index(class));
        if has_holes {
            index.insert(index.node_of(self.page));
        } else if retires {
            // No second look is needed: the page cannot be a slab again until it is released.
            index.forget(index.node_of(self.page));
        }
    }

    /// Retires the slabs for which lanes of `warp` have a role. All help with those of many rows.
    #[inline(always)]
    pub fn retire(self, warp: Warp, role: Role) {
        let rows = self.memory.layout.rows(role);
        let shared = warp.ballot(!warp.is_alone() & (rows > FEW_ROWS));
        if !shared.is_empty() {
            let first_row = self.row(0).as_ptr() as u64;
            warp.sync();
            let mut rest = shared;
            while !rest.is_empty() {
                let first_row = warp.shuffle64(first_row, rest.leader()) as *mut u64;
                let rows = warp.lanes().rank()..warp.shuffle(rows, rest.leader());
                // SAFETY: these are the rows of that lane's slab.
                unsafe { clear_rows(first_row, rows, warp.lanes().count()) };
                rest = rest.without_leader();
            }
        }
        if warp.is_alone() | (rows <= FEW_ROWS) {
            // SAFETY: a slab's rows follow each other.
            unsafe { clear_rows(self.row(0).as_ptr(), 0..rows, 1) };
        }
        // A fence acquires only through its own lane's swaps. The barrier passes that on.
        if !shared.is_empty() || role != Role::NONE {
            consume_fence();
        }
        warp.sync();
        if role != Role::NONE {
            self.release_pages(role.opaque());
        }
    }

    #[inline(always)]
    fn release_pages(self, role: Role) {
        let (memory, first) = (self.memory, self.page);
        Counts(memory).remove_pages(role.pages(), memory.layout.is_long(role));
        if role.is_large() {
            Counts(memory).leave_census(role.pages());
            if is_huge(&memory.layout, role.pages()) {
                memory
                    .word(control::BOTTOM_ROVER)
                    .min(first.into(), Relaxed);
            }
        } else {
            self.add_later_words(role, u64::wrapping_neg);
        }
        PagePool(memory).release(Run {
            first,
            len: role.pages(),
        });
    }

    #[inline(always)]
    fn add_later_words(self, role: Role, signed: impl Fn(u64) -> u64) {
        let mut distance = 1;
        while distance < role.pages() {
            let (memory, page) = (self.memory, self.page + opaque(distance));
            let word = Page::later(role, opaque(distance)).0;
            Slab { memory, page }.word().add(signed(word), Relaxed);
            distance += unknown_one();
        }
    }

    /// Makes holes of the first `held` of its `slots`, whose tickets the caller has acquired.
    #[inline(always)]
    pub fn give_up_held(self, held: u32, slots: u32) {
        // Passes on to the takers of these holes what the caller has acquired.
        fence();
        // Tickets count down, so only the last of these rows can have slots that were drawn.
        let last = (held - 1) / Row::SLOTS;
        let holes = Row::new(Row::mask(last, held), 0);
        let old = Row(self.row(last).fetch_or(holes.0, Relaxed));
        let mask = Row::mask(opaque(last), slots);
        let change = Tally::new(last, 0) - Tally::new(0, last) + Row(old.0 | holes.0).tally(mask)
            - old.tally(mask);
        let mut row = last;
        while row != 0 {
            row = opaque(row - 1);
            self.row(row).or(Row::new(u32::MAX, 0).0, Relaxed);
        }
        // The rows must have changed before whoever retires the slab clears them.
        fence();
        self.settle(change);
    }
}

/// Clears every `step`th of `rows`. Swaps, not stores: with the lane's next fence they acquire
/// every free of these rows.
///
/// # Safety
/// `first` is row 0 of a slab that has them.
#[inline(always)]
unsafe fn clear_rows(first: *mut u64, mut rows: core::ops::Range<u32>, step: u32) {
    while rows.start < rows.end {
        // SAFETY: the caller's contract.
        unsafe { Word::at(first.add(rows.start as usize)) }.swap(0, Relaxed);
        rows.start = opaque(rows.start + step);
    }
}
