//! What the bits of each kind of metadata word mean. Zero is each one's empty state.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Class;

/// Up to 32 slots of a slab.
///
/// | issued | live | the slot is |
/// |---|---|---|
/// | 0 | 0 | *held* by a cursor, for the thread that draws its ticket |
/// | 1 | 1 | a live block |
/// | 1 | 0 | a *hole*, which any thread may take |
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Row(pub u64);

impl Row {
    /// Slots in a row.
    pub const SLOTS: u32 = 32;

    /// A row with these masks.
    #[inline(always)]
    pub const fn new(issued: u32, live: u32) -> Self {
        Self((issued as u64) << 32 | live as u64)
    }

    /// The mask of the slots that exist in row `row` of a slab of `slots`.
    #[inline(always)]
    pub fn mask(row: u32, slots: u32) -> u32 {
        crate::bits::span32(0, slots.wrapping_sub(row * Self::SLOTS))
    }

    /// The slots that are no longer held.
    #[inline(always)]
    pub const fn issued(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The live blocks.
    #[inline(always)]
    pub const fn live(self) -> u32 {
        self.0 as u32
    }

    /// The holes.
    #[inline(always)]
    pub const fn holes(self) -> u32 {
        self.issued() & !self.live()
    }

    /// What this row adds to its slab's [`Page`] word, if the slots of `mask` exist.
    #[inline(always)]
    pub const fn tally(self, mask: u32) -> Tally {
        Tally::new((self.holes() != 0) as u32, (self.holes() != mask) as u32)
    }
}

/// The two counts of a slab, or a change to them: its rows that have holes, and its *uses*,
/// which are its rows that are not all holes plus the threads that have pinned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally(u32);

impl Tally {
    const USE_BITS: u32 = 20;
    /// No counts, or no change.
    pub const ZERO: Self = Self(0);
    /// One use.
    pub const PIN: Self = Self::new(0, 1);

    /// A tally with these counts.
    #[inline(always)]
    pub const fn new(rows_with_holes: u32, uses: u32) -> Self {
        Self(rows_with_holes << Self::USE_BITS | uses)
    }

    /// The uses.
    #[inline(always)]
    pub const fn uses(self) -> u32 {
        self.0 % (1 << Self::USE_BITS)
    }

    /// Negative for a moment when a hole is taken before its maker has counted it.
    #[inline(always)]
    pub const fn rows_with_holes(self) -> i32 {
        self.0 as i32 >> Self::USE_BITS
    }
}

impl core::ops::Add for Tally {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl core::ops::Sub for Tally {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

/// What a page is used for. It is a word rather than an enum so that reading it takes no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role(u32);

impl Role {
    const SLAB: u32 = 1 << 31;
    const LARGE: u32 = 1 << 30;
    const PAGES_SHIFT: u32 = 16;
    const DISTANCE_SHIFT: u32 = 24;

    /// Free, or inside a large block.
    pub const NONE: Self = Self(0);

    /// The first page of a slab.
    #[inline(always)]
    pub fn slab(class: Class, pages: u32) -> Self {
        Self(Self::SLAB | pages << Self::PAGES_SHIFT | class.granules())
    }

    /// The first page of a large block, which is kept as a slab of one slot.
    #[inline(always)]
    pub const fn large(pages: u32) -> Self {
        Self(Self::LARGE | pages)
    }

    /// The page of the same slab that is `distance` from this one, its first.
    #[inline(always)]
    pub const fn at(self, distance: u32) -> Self {
        Self(self.0 | distance << Self::DISTANCE_SHIFT)
    }

    /// The class, on a page of a slab.
    #[inline(always)]
    pub const fn class(self) -> Option<Class> {
        if self.0 & Self::SLAB == 0 {
            None
        } else {
            Some(Class::from_granules(self.0 & 0xffff))
        }
    }

    /// The class, for a role that is known to be a slab's.
    #[inline(always)]
    pub(crate) fn slab_class(self) -> Class {
        Class::from_granules(self.opaque().0 & 0xffff)
    }

    #[inline(always)]
    pub(crate) fn opaque(self) -> Self {
        Self(crate::arch::opaque(self.0))
    }

    /// Whether this is the first page of a large block.
    #[inline(always)]
    pub const fn is_large(self) -> bool {
        self.0 & Self::LARGE != 0
    }

    /// Whether this is the first page of a slab or of a large block.
    pub const fn starts_span(self) -> bool {
        self.0 & (Self::SLAB | Self::LARGE) != 0 && self.distance() == 0
    }

    /// The length of the slab or large block.
    #[inline(always)]
    pub const fn pages(self) -> u32 {
        if self.is_large() {
            self.0 % (1 << Self::DISTANCE_SHIFT)
        } else {
            self.slab_pages()
        }
    }

    #[inline(always)]
    pub(super) const fn slab_pages(self) -> u32 {
        self.0 >> Self::PAGES_SHIFT & 0xff
    }

    /// How far back the slab's first page is.
    #[inline(always)]
    pub const fn distance(self) -> u32 {
        self.0 >> Self::DISTANCE_SHIFT & 0xf
    }
}

/// A page's [`Role`] and its slab's [`Tally`]. A stale pin may add to any page's word at any
/// time, so it only ever changes by addition or compare-exchange.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Page(pub u64);

impl Page {
    /// The word with this role and tally.
    #[inline(always)]
    pub const fn new(role: Role, tally: Tally) -> Self {
        Self((tally.0 as u64) << 32 | role.0 as u64)
    }

    /// The word of the page that is `distance` from the first of a slab with `role`.
    #[inline(always)]
    pub const fn later(role: Role, distance: u32) -> Self {
        Self::new(role.at(distance), Tally::ZERO)
    }

    /// What the page is used for.
    #[inline(always)]
    pub const fn role(self) -> Role {
        Role(self.0 as u32)
    }

    /// The slab's counts.
    #[inline(always)]
    pub const fn tally(self) -> Tally {
        Tally((self.0 >> 32) as u32)
    }

    /// Whether this is a slab of `class` with holes, and so belongs in the class's index.
    #[inline(always)]
    pub fn has_holes_of(self, class: Class) -> bool {
        self.role().class() == Some(class) && self.tally().rows_with_holes() > 0
    }
}

/// What the tickets of a [`Cursor`] that names no slabs are for. A spent cursor keeps its kind, and
/// so tells its refiller how it has fared.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tickets {
    /// There have been none since the heap was new, or since a sweep.
    Unused,
    /// Holes.
    Holes,
    /// Holes, because the pool had nothing. A holder who finds none should sweep.
    Starved,
    /// None are left: they were for holes, and fruitless.
    Fruitless,
    /// The cursor of another [shard](Cursor::sibling).
    Sibling,
}

/// A countdown of tickets for one class on one shard. The thread that takes the count below zero
/// refills it, and the count then tells how many are waiting.
///
/// Ticket `n` owns slot `n` of some adjoining slabs of equal length or, if the cursor names no
/// slabs, tells its holder where else to look.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Cursor(pub u64);

impl Cursor {
    const PAGES_SHIFT: u32 = 13;
    const FIRST_SHIFT: u32 = 18;
    const LEFT_SHIFT: u32 = 41;

    /// A cursor for every slot of `slabs` slabs from page `first`, of `pages` and `slots` each.
    #[inline(always)]
    pub const fn for_slabs(first: u32, pages: u32, slots: u32, slabs: u32) -> Self {
        Self((first as u64) << Self::FIRST_SHIFT | (pages << Self::PAGES_SHIFT | slots) as u64)
            .with_left(slabs * slots)
    }

    /// A cursor that names no slabs, with no tickets yet.
    #[inline(always)]
    pub const fn of(kind: Tickets) -> Self {
        Self((kind as u64) << Self::PAGES_SHIFT)
    }

    /// A cursor that sends lanes to that of `shard`, with no tickets yet.
    #[inline(always)]
    pub const fn for_sibling(shard: u32) -> Self {
        Self((shard as u64) << Self::FIRST_SHIFT | Self::of(Tickets::Sibling).0)
    }

    /// The same cursor with another count.
    #[inline(always)]
    pub const fn with_left(self, tickets: u32) -> Self {
        Self((self.0 % (1 << Self::LEFT_SHIFT)) | (tickets as u64) << Self::LEFT_SHIFT)
    }

    /// What to add to the word to draw `tickets`.
    #[inline(always)]
    pub const fn draw(tickets: u32) -> u64 {
        ((tickets.wrapping_neg() << (Self::LEFT_SHIFT - 32)) as u64) << 32
    }

    /// Tickets left.
    #[inline(always)]
    pub const fn left(self) -> i32 {
        (self.0 >> 32) as i32 >> (Self::LEFT_SHIFT - 32)
    }

    /// Slots in each slab; 0 if it names none.
    #[inline(always)]
    pub const fn slots(self) -> u32 {
        self.0 as u32 % (1 << Self::PAGES_SHIFT)
    }

    /// Pages in each slab.
    #[inline(always)]
    pub const fn pages(self) -> u32 {
        (self.0 as u32 % (1 << Self::FIRST_SHIFT)) >> Self::PAGES_SHIFT
    }

    /// The first page of slab number `slab`.
    #[inline(always)]
    pub const fn page(self, slab: u32) -> u32 {
        let first =
            (self.0 >> Self::FIRST_SHIFT) as u32 % (1 << (Self::LEFT_SHIFT - Self::FIRST_SHIFT));
        first.wrapping_add(slab.wrapping_mul(self.pages()))
    }

    /// Whether there are tickets left that own slots.
    #[inline(always)]
    pub const fn holds_slots(self) -> bool {
        self.slots() != 0 && self.left() > 0
    }

    /// Whether it names no slabs, and has or had tickets of this kind.
    #[inline(always)]
    pub const fn is(self, kind: Tickets) -> bool {
        self.0 as u32 % (1 << Self::FIRST_SHIFT) == Self::of(kind).0 as u32
    }

    /// The shard that tickets for a [sibling](Tickets::Sibling) lead to.
    #[inline(always)]
    pub const fn sibling(self) -> u32 {
        self.0 as u32 >> Self::FIRST_SHIFT
    }
}

/// The pages that slabs and large blocks take, or a change to them. It lags behind the pool, and
/// can be negative for a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage(pub u64);

impl Usage {
    /// That of a run of `pages`.
    #[inline(always)]
    pub const fn of(pages: u32, is_long: bool) -> Self {
        Self((if is_long { pages as u64 } else { 0 }) << 32 | pages as u64)
    }

    /// All of them.
    #[inline(always)]
    pub fn pages(self) -> u32 {
        (self.0 as i32).max(0) as u32
    }

    /// Those in [long](super::Layout::is_long) runs.
    #[inline(always)]
    pub fn long_pages(self) -> u32 {
        ((self.0 >> 32) as i32).max(0) as u32
    }
}

/// A word of the page pool: a set bit for each free page.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct PoolWord(pub u64);

impl PoolWord {
    /// Pages in a word.
    pub const PAGES: u32 = 63;
    /// The last bit: a sweep has read this word, and must hear if it gains a page. A word with no
    /// free page counts as watched without it.
    pub const WATCHED: u64 = 1 << Self::PAGES;

    /// The mask of `count` pages from bit `first`, cut off at the end of the word.
    #[inline(always)]
    pub fn span(first: u32, count: u32) -> u64 {
        ((1 << count.min(Self::PAGES - first)) - 1) << first
    }

    /// Visits the number of each word that `pages` touch, with their bits in it.
    #[inline(always)]
    pub fn for_each(mut pages: Range<u32>, mut visit: impl FnMut(u32, u64)) {
        while pages.start < pages.end {
            let (word, bit) = (pages.start / Self::PAGES, pages.start % Self::PAGES);
            visit(word, Self::span(bit, pages.end - pages.start));
            pages.start = (word + 1) * Self::PAGES;
        }
    }

    /// The free pages.
    #[inline(always)]
    pub const fn free(self) -> u64 {
        self.0 & !Self::WATCHED
    }
}

/// Measures runs of free pages over the pool's words, given in order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    /// The length of the run that reaches the end of the last word.
    open: u32,
    /// The longest run so far.
    pub longest: u32,
}

impl Runs {
    /// Takes in the next word.
    #[inline(always)]
    pub fn push(&mut self, word: PoolWord) {
        let mut free = word.free();
        self.open += free.trailing_ones();
        self.longest = self.longest.max(self.open);
        if free.trailing_ones() < PoolWord::PAGES {
            self.open = (free << 1).leading_ones();
            while free != 0 {
                free >>= free.trailing_zeros();
                self.longest = self.longest.max(free.trailing_ones());
                free >>= free.trailing_ones();
            }
        }
    }
}

/// What the last sweep found: the longest run that the pool can offer even with every cursor
/// emptied. It holds until a page is released.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Verdict(pub u64);

impl Verdict {
    /// Set when a sweep starts, and cleared when a watched word gains a page.
    pub const CURRENT: u64 = 1 << 31;
    /// Set, with the longest run in the bits below, when the sweep ends.
    pub const COMPLETE: u64 = 1 << 30;

    /// The number of the sweep. It wraps.
    #[inline(always)]
    pub const fn sweep(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// A number that stays the same while the verdict stands, and is 0 once it does not.
    #[inline(always)]
    pub const fn stamp(self) -> u32 {
        match self.0 & Self::CURRENT {
            0 => 0,
            _ => self.sweep() << 1 | 1,
        }
    }

    /// The word that the next sweep starts with.
    #[inline(always)]
    pub const fn next(self) -> Self {
        Self((self.sweep().wrapping_add(1) as u64) << 32 | Self::CURRENT)
    }

    /// The longest run, once the sweep has ended.
    #[inline(always)]
    pub const fn longest(self) -> Option<u32> {
        if self.0 & Self::COMPLETE == 0 {
            None
        } else {
            Some((self.0 % Self::COMPLETE) as u32)
        }
    }

    /// Whether it is still certain that no run of `pages` can be had.
    #[inline(always)]
    pub fn rules_out(self, pages: u32) -> bool {
        self.0 & Self::CURRENT != 0 && self.longest().is_some_and(|longest| longest < pages)
    }
}
