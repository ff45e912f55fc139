//! Where a heap's metadata lies and what it means. Kernels and the host both read it from here.
//!
//! ```text
//! | header | control | slab lengths | hole counts | pool | pool index | cursor index |
//! | cursors | pages | hole indexes | rows | data |
//! ```
//!
//! All metadata is 64-bit words, named by their [`Offset`] from the start. It holds no addresses.

mod class;
pub mod control;
mod growth;
mod index;
mod placement;
mod words;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
pub use class::{Class, GRANULE};
pub use growth::{Capacity, Grant, Link, Refusal, Request, SEGMENT_PAGES};
pub use index::Index;
pub use placement::Placement;
pub use words::{Cursor, Page, PoolWord, Role, Row, Runs, Tally, Tickets, Usage, Verdict};

use crate::arch::opaque;
use crate::bits::below;

/// The index of a metadata word.
pub type Offset = u32;

/// The first word of a heap: "slabhp" and the version of this layout.
pub const HEADER: u64 = u64::from_le_bytes(*b"slabhp\x00\x02");
/// The largest alignment that a block can ask for.
pub const MAX_ALIGN: usize = 64 << 10;
/// The smallest heap, in bytes.
pub const MIN_HEAP: u64 = 64 << 10;
/// The largest heap, in bytes.
pub const MAX_HEAP: u64 = 512 << 30;
/// The longest slab, in pages.
pub const MAX_SLAB_PAGES: u32 = 16;
/// A class with this many slots in a page has slabs of one page.
const ONE_PAGE_SLOTS: u32 = 16;
/// Cursors per class on each multiprocessor, where the heap can afford them.
pub const WAYS: u32 = 4;

/// A class counts its slabs with holes in this many words, so that none of them is hot.
pub const HOLE_COUNT_PARTS: u32 = 8;

/// Words in a cache line.
const LINE: u32 = 16;
/// A heap needs this many pages for each page that it groups into a slab.
const PAGES_PER_GROUPING: u32 = 16384;
/// The most shards that a heap has.
const MAX_SHARDS: u32 = 1024;
/// A heap has a shard for this many bytes, which bounds what their cursors add to its metadata.
const BYTES_PER_SHARD: u64 = 1 << 20;
/// Groups of a few lanes have a shard for this many pages, since they come in many classes at once.
const PAGES_PER_COMMON_SHARD: u32 = 192;

/// The geometry of one heap.
///
/// Its figures are read through `opaque`. Otherwise LLVM would load them once, and keep each in a
/// register throughout the slow path.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    data_size: u64,
    page_shift: u32,
    page_size: u32,
    rows_per_page: u32,
    pages: u32,
    pool_words: u32,
    shards: u32,
    common_shards: u32,
    multiprocessors: u32,
    largest_class: u32,
    grouping: u32,
    reserve_shift: u32,
    pool_index: Offset,
    pool_first_item: u32,
    cursor_index: Offset,
    cursor_first_item: u32,
    cursors: Offset,
    page_words: Offset,
    hole_indexes: Offset,
    hole_first_item: u32,
    rows: Offset,
}

impl Layout {
    const MAX_PAGE_SHIFT: u32 = 16;

    fn new(pages: u32, page_shift: u32, multiprocessors: u32) -> Self {
        let (data_size, multiprocessors) = (u64::from(pages) << page_shift, multiprocessors.max(1));
        let pool_words = pages.div_ceil(PoolWord::PAGES);
        let useful = (multiprocessors.min(MAX_SHARDS / WAYS) * WAYS).next_power_of_two();
        let power_within = |count: u32, most: u32| 1 << count.clamp(1, most).ilog2();
        let shards = power_within((data_size / BYTES_PER_SHARD) as u32, useful);
        let (pool_first_item, pool_nodes) = Index::measure(pool_words);
        let (cursor_first_item, cursor_nodes) = Index::measure(shards * Class::COUNT);
        let (hole_first_item, hole_nodes) = Index::measure(pages);
        let pool_index = control::POOL + pool_words * LINE;
        let cursor_index = (pool_index + pool_nodes).next_multiple_of(LINE);
        let cursors = (cursor_index + cursor_nodes).next_multiple_of(LINE);
        let page_words = cursors + shards * Class::COUNT;
        let hole_indexes = (page_words + pages).next_multiple_of(LINE);
        Self {
            data_size,
            page_shift,
            page_size: 1 << page_shift,
            rows_per_page: (1 << page_shift) / (GRANULE as u32 * Row::SLOTS),
            pages,
            pool_words,
            shards,
            common_shards: power_within(pages / PAGES_PER_COMMON_SHARD, shards),
            multiprocessors,
            // A small heap cannot spare long slabs, so there whole pages serve smaller sizes.
            largest_class: (pages / 256).clamp(1, MAX_SLAB_PAGES / 2) << page_shift,
            grouping: power_within(pages / PAGES_PER_GROUPING, MAX_SLAB_PAGES / 2),
            reserve_shift: 0,
            pool_index,
            pool_first_item,
            cursor_index,
            cursor_first_item,
            cursors,
            page_words,
            hole_indexes,
            hole_first_item,
            rows: hole_indexes + hole_nodes * Class::COUNT,
        }
    }

    /// The base-2 logarithm of the page size.
    #[inline(always)]
    pub fn page_shift(&self) -> u32 {
        opaque(self.page_shift)
    }

    /// Bytes in a page.
    #[inline(always)]
    pub fn page_size(&self) -> u32 {
        opaque(self.page_size)
    }

    /// Pages of data. A growing heap has only its [`Capacity`] of them.
    #[inline(always)]
    pub fn pages(&self) -> u32 {
        opaque(self.pages)
    }

    /// Bytes of data.
    #[inline(always)]
    pub fn data_size(&self) -> u64 {
        self.data_size
    }

    /// Bytes in that many pages.
    #[inline(always)]
    pub fn bytes_in(&self, pages: u32) -> u64 {
        u64::from(pages) * u64::from(self.page_size())
    }

    /// The pages that it takes to hold `size` bytes, from 1 to [`data_size`](Self::data_size).
    #[inline(always)]
    pub fn pages_for(&self, size: u64) -> u32 {
        ((size.wrapping_sub(1) >> self.page_shift()) as u32).wrapping_add(1)
    }

    /// Words in the pool.
    #[inline(always)]
    pub fn pool_words(&self) -> u32 {
        opaque(self.pool_words)
    }

    /// Cursors per class: a power of two.
    #[inline(always)]
    pub fn shards(&self) -> u32 {
        opaque(self.shards)
    }

    /// Those that groups of a few lanes use: the first ones, and a power of two.
    #[inline(always)]
    pub fn common_shards(&self) -> u32 {
        opaque(self.common_shards)
    }

    /// The multiprocessors that the heap was laid out for.
    #[inline(always)]
    pub fn multiprocessors(&self) -> u32 {
        opaque(self.multiprocessors)
    }

    /// The largest size that slabs serve. Larger blocks take whole pages.
    #[inline(always)]
    pub fn largest_class(&self) -> u32 {
        opaque(self.largest_class)
    }

    /// The free pages that a heap of `capacity` keeps ahead of demand, if it can grow.
    #[inline(always)]
    pub fn reserve(&self, capacity: u32) -> u32 {
        capacity >> opaque(self.reserve_shift)
    }

    /// Slots in the slab or large block that starts with a page of this role.
    #[inline(always)]
    pub fn slots(&self, role: Role) -> u32 {
        let in_slab = self.slab_slots(role.slab_class(), role.slab_pages());
        if role.class().is_some() {
            in_slab
        } else {
            role.is_large().into()
        }
    }

    /// Whether one page makes a good slab of `class`.
    #[inline(always)]
    pub fn fits_a_page(&self, class: Class) -> bool {
        class.granules() <= self.page_size() / (ONE_PAGE_SLOTS * GRANULE as u32)
    }

    /// Whether `role` is that of a large block or of a slab that does not fit a page.
    #[inline(always)]
    pub fn is_long(&self, role: Role) -> bool {
        role.is_large() || !self.fits_a_page(role.slab_class())
    }

    /// Slots in a slab of this class and length. A class that fits a page gains nothing from a
    /// longer slab, so that what a heap can hold does not depend on how its pages were grouped.
    #[inline(always)]
    pub fn slab_slots(&self, class: Class, pages: u32) -> u32 {
        let (unit, units) = if self.fits_a_page(class) {
            (1, pages)
        } else {
            (pages, 1)
        };
        class
            .slots_in(unit.wrapping_mul(self.page_size()))
            .wrapping_mul(units)
    }

    /// The most pages that are grouped into one slab of a class that fits a page.
    #[inline(always)]
    pub fn grouping(&self) -> u32 {
        opaque(self.grouping)
    }

    /// The size of the slots of the slab or large block, in bytes.
    #[inline(always)]
    pub fn slot_size(&self, role: Role) -> u64 {
        role.class()
            .map_or(self.bytes_in(role.pages()), |class| class.size().into())
    }

    /// The rows that its slots take.
    #[inline(always)]
    pub fn rows(&self, role: Role) -> u32 {
        self.slots(role).wrapping_add(Row::SLOTS - 1) / Row::SLOTS
    }

    /// The word whose low half is [`slab_pages`](Self::slab_pages) for the class. Its high half is
    /// the last [`Verdict::stamp`] under which the pool had no place for such a slab.
    #[inline(always)]
    pub fn slab_length(&self, class: Class) -> Offset {
        control::SLAB_LENGTHS + class.number()
    }

    /// [`PoolWord`] number `word`.
    #[inline(always)]
    pub fn pool(&self, word: u32) -> Offset {
        control::POOL + word * LINE
    }

    /// The set of the pool's words that have a free page.
    #[inline(always)]
    pub fn pool_index(&self) -> Index {
        Index {
            root: opaque(self.pool_index),
            stride: 1,
            first_item: opaque(self.pool_first_item),
        }
    }

    /// The set of the [numbers](Self::cursor_number) of the cursors that may hold slots.
    #[inline(always)]
    pub fn cursor_index(&self) -> Index {
        Index {
            root: opaque(self.cursor_index),
            stride: 1,
            first_item: opaque(self.cursor_first_item),
        }
    }

    /// The set of the first pages of the class's slabs that have holes. The classes' trees are
    /// interleaved, so that a segment's leaves lie together.
    #[inline(always)]
    pub fn hole_index(&self, class: Class) -> Index {
        Index {
            root: opaque(self.hole_indexes) + class.number(),
            stride: Class::COUNT,
            first_item: opaque(self.hole_first_item),
        }
    }

    /// One of the [`HOLE_COUNT_PARTS`] words that count the class's slabs with holes.
    #[inline(always)]
    pub fn hole_count_part(&self, class: Class, part: u32) -> Offset {
        control::HOLE_COUNTS + part * Class::COUNT + class.number()
    }

    /// The part that counts the slab at `page`. It is hashed, so that any part is a fair sample.
    #[inline(always)]
    pub fn hole_count(&self, class: Class, page: u32) -> Offset {
        self.hole_count_part(
            class,
            below(page.wrapping_mul(0x9e37_79b1), HOLE_COUNT_PARTS),
        )
    }

    /// The place among all cursors of the shard's one for the class with this number.
    #[inline(always)]
    pub const fn cursor_number(shard: u32, class_number: u32) -> u32 {
        shard * Class::COUNT + class_number
    }

    /// The [`Cursor`] with this number.
    #[inline(always)]
    pub fn cursor(&self, number: u32) -> Offset {
        opaque(self.cursors) + number
    }

    /// The page's [`Page`] word.
    #[inline(always)]
    pub fn page(&self, page: u32) -> Offset {
        opaque(self.page_words).wrapping_add(page)
    }

    /// [`Row`] number `row` of the slab that starts at `page`.
    #[inline(always)]
    pub fn row(&self, page: u32, row: u32) -> Offset {
        opaque(self.rows)
            .wrapping_add(page.wrapping_mul(opaque(self.rows_per_page)))
            .wrapping_add(row)
    }

    /// Words of metadata.
    pub fn words(&self) -> u32 {
        self.row(opaque(self.pages), 0)
    }

    /// The words that a growing heap needs however few pages it has: all before the leaves of the
    /// hole indexes.
    pub fn permanent_words(&self) -> u32 {
        let mut path = self.hole_index(Class::SMALLEST).path(self.pages - 1);
        (path.nth(1)).map_or(self.hole_indexes, |(last, _)| last + Class::COUNT)
    }

    /// The other words that these `pages` need: their leaves in the hole indexes, and their rows.
    #[inline(always)]
    pub fn words_of(&self, pages: Range<u32>) -> [Range<Offset>; 2] {
        let index = self.hole_index(Class::SMALLEST);
        [
            index.leaf(pages.start)..index.leaf(pages.end - 1) + Class::COUNT,
            self.row(pages.start, 0)..self.row(pages.end, 0),
        ]
    }

    /// How many words [`initialise`](Self::initialise) and [`stock`](Self::stock) write. An empty
    /// heap has zeros after them.
    pub fn initial_words(&self) -> u32 {
        opaque(self.cursor_index)
    }

    /// Writes the start of a heap with no pages into `words`, which are zero.
    pub fn initialise(&self, words: &mut [u64]) {
        words[0] = HEADER;
        for class in self.classes() {
            words[self.slab_length(class) as usize] = self.slab_pages(class).into();
        }
    }

    /// Writes into `words` that the heap has these `pages` too, and that they are free.
    pub fn stock(&self, words: &mut [u64], pages: Range<u32>) {
        let old = Capacity(words[control::CAPACITY as usize]);
        let (count, extent) = (
            old.pages() + pages.len() as u32,
            old.extent().max(pages.end),
        );
        words[control::CAPACITY as usize] = Capacity::new(count, extent).0;
        self.mark_free(words, pages);
    }

    /// [`stock`](Self::stock) for a heap of a fixed size.
    pub fn stock_all(&self, words: &mut [u64]) {
        self.stock(words, 0..self.pages);
        let ones = self.initial_ones();
        words[ones.start as usize..ones.end as usize].fill(u64::MAX);
    }

    /// The words that this makes all ones, so that a fill can write them: the pool, up to its last
    /// word. That marks those words watched, which costs each one's first release one more atomic.
    pub fn initial_ones(&self) -> Range<Offset> {
        self.pool(0)..self.pool(self.pool_words - 1)
    }

    /// Writes into the pool of `words` that these `pages` are free.
    pub fn mark_free(&self, words: &mut [u64], pages: Range<u32>) {
        PoolWord::for_each(pages, |word, bits| {
            words[self.pool(word) as usize] |= bits;
            let path = self.pool_index().path(word);
            path.for_each(|(node, bit)| words[node as usize] |= bit);
        });
    }

    /// The classes that this heap uses.
    pub fn classes(&self) -> impl Iterator<Item = Class> + use<> {
        (0..=Class::of(opaque(self.largest_class)).number()).map(Class::numbered)
    }

    /// Pages in a regular slab of `class`: the fewest that even the class's smallest size fills
    /// to seven eighths, or else the number that it fills best.
    pub fn slab_pages(&self, class: Class) -> u32 {
        let slots = |pages| self.slab_slots(class, pages);
        if self.fits_a_page(class) {
            return 1;
        }
        let smallest = u64::from(Class::numbered(class.number() - 1).size() + 1);
        let filled =
            |pages| (smallest * u64::from(slots(pages)) * 1000 / self.bytes_in(pages)).min(875);
        let longest = (2 * opaque(self.largest_class)) >> opaque(self.page_shift);
        (1..=longest)
            .rev()
            .max_by_key(|&pages| filled(pages))
            .unwrap_or(1)
    }
}
