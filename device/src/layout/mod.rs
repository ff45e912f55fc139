//! Where a heap's metadata lies and what it means. Kernels and the host both read it from here.
//!
//! ```text
//! | header | control | slab lengths | hole counts | pool | pool index | hole indexes |
//! | cursors | pages | rows | data |
//! ```
//!
//! All metadata is 64-bit words, named by their [`Offset`] from the start. It holds no addresses.

mod class;
mod words;

use core::ops::Range;

use crate::arch::opaque;
use crate::bits::below;
use bytemuck::{Pod, Zeroable};
pub use class::{Class, GRANULE};
pub use words::{Cursor, Page, PoolWord, Role, Row, Runs, Tally, Verdict};

/// The index of a metadata word.
pub type Offset = u32;

/// The first word of a heap: "slabhp" and the version of this layout.
pub const HEADER: u64 = u64::from_le_bytes(*b"slabhp\x00\x01");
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

/// Words in a cache line. Words that many threads update each get their own.
const LINE: u32 = 16;
/// A heap needs this many pages for each page that it groups into a slab.
const PAGES_PER_GROUPING: u32 = 16384;
/// The most shards that a heap has.
const MAX_SHARDS: u32 = 2048;
/// Pages per shard. A shard keeps up to one partly used slab per class.
const PAGES_PER_SHARD: u32 = 192;

/// The words that exist once per heap.
pub mod control {
    use super::{Class, LINE, Offset};

    /// Keeps sweeps and the taking of pages apart.
    pub const GATE: Offset = LINE;
    /// The last sweep's [`Verdict`](super::Verdict).
    pub const VERDICT: Offset = 2 * LINE;
    /// A hint: how far down from the top of the heap the next short slab should go.
    pub const TOP_ROVER: Offset = 3 * LINE;
    /// A hint: the page at which the next long run should go.
    pub const BOTTOM_ROVER: Offset = 4 * LINE;
    /// The sum of [`census_entry`] over the large blocks.
    pub const LARGE_CENSUS: Offset = 5 * LINE;
    /// The pages in [long](super::Layout::is_long) runs.
    pub const LONG_PAGES: Offset = LARGE_CENSUS + 1;
    /// How many requests got null.
    pub const FAILED_REQUESTS: Offset = 6 * LINE;
    /// The largest size among them.
    pub const LARGEST_FAILED_REQUEST: Offset = 7 * LINE;
    /// How many frees named no live block.
    pub const BAD_FREES: Offset = 8 * LINE;
    /// The address that the first of them named.
    pub const FIRST_BAD_FREE: Offset = BAD_FREES + 1;
    /// The sum of the pool's [weights](super::PoolWord::weight).
    pub const POOL_WEIGHT: Offset = 9 * LINE;
    pub(super) const SLAB_LENGTHS: Offset = 10 * LINE;
    pub(super) const HOLE_COUNTS: Offset = SLAB_LENGTHS + Class::COUNT;
    pub(super) const POOL: Offset = HOLE_COUNTS + super::HOLE_COUNT_PARTS * Class::COUNT;

    /// A count of one and a sum of `pages`, in one word.
    #[inline(always)]
    pub const fn census_entry(pages: u32) -> u64 {
        1 << 40 | pages as u64
    }
}

/// A set of numbers, as a 64-way tree of bitmaps. Node `n` has the children `64 n + 1` to
/// `64 n + 64`, and the numbers themselves are the nodes from `first_item` on. Every member has
/// its bits set all the way up; a set bit may be stale.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    /// Where node 0 is. The others follow it.
    pub root: Offset,
    /// The node that stands for the number 0.
    pub first_item: u32,
}

impl Index {
    /// `first_item` for a tree of `items`, and the words that it takes.
    fn measure(items: u32) -> (u32, u32) {
        let (mut first_item, mut capacity) = (1, 64);
        while capacity < items {
            first_item += capacity;
            capacity *= 64;
        }
        (first_item, Self::parent(first_item + items - 1).0 + 1)
    }

    /// The parent of `node`, and the bit that stands for `node` there.
    #[inline(always)]
    pub const fn parent(node: u32) -> (u32, u64) {
        ((node - 1) / 64, 1 << ((node - 1) % 64))
    }

    /// The words and bits that are set if `item` is a member.
    pub fn path(self, item: u32) -> impl Iterator<Item = (Offset, u64)> {
        let up = |&(node, _): &(u32, u64)| (node != 0).then(|| Self::parent(node));
        core::iter::successors(Some(Self::parent(self.first_item + item)), up)
            .map(move |(node, bit)| (self.root + node, bit))
    }
}

/// The geometry of one heap.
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
    multiprocessors: u32,
    largest_class: u32,
    refill_pages: u32,
    pool_index: Offset,
    pool_first_item: u32,
    hole_indexes: Offset,
    hole_index_len: u32,
    hole_first_item: u32,
    cursors: Offset,
    page_words: Offset,
    rows: Offset,
    grouping: u32,
}

/// A heap's [`Layout`], and where its two parts lie in the memory that it was given.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The geometry.
    pub layout: Layout,
    /// Bytes before the first metadata word.
    pub metadata: u64,
    /// Bytes before the first page.
    pub data: u64,
}

impl Placement {
    /// Fits a heap into `size` bytes at `address`, for a GPU with that many multiprocessors.
    /// `None` if the size is below [`MIN_HEAP`] or above [`MAX_HEAP`].
    pub fn new(address: u64, size: u64, multiprocessors: u32) -> Option<Self> {
        if !(MIN_HEAP..=MAX_HEAP).contains(&size) {
            return None;
        }
        let page_shift = (size / 2048).ilog2().clamp(12, 16);
        let page_size = 1 << page_shift;
        let mut layout = Layout::new(size, page_shift, multiprocessors.max(1));
        let metadata = address.next_multiple_of(u64::from(LINE) * 8) - address;
        let data_after = |layout: &Layout| {
            (address + metadata + u64::from(layout.words()) * 8).next_multiple_of(page_size)
                - address
        };
        // The rows come last, so each page given up also shortens the metadata.
        let excess = data_after(&layout) / (page_size + page_size / 64);
        layout.pages -= excess as u32 - u32::from(excess > 0);
        while data_after(&layout) + layout.bytes_in(layout.pages) > size {
            layout.pages -= 1;
        }
        layout.data_size = layout.bytes_in(layout.pages);
        layout.pool_words = layout.pages.div_ceil(PoolWord::PAGES);
        Some(Self {
            layout,
            metadata,
            data: data_after(&layout),
        })
    }
}

impl Layout {
    /// The most pages that one refill takes.
    pub const MAX_REFILL_PAGES: u32 = 128;
    /// Words per shard: its cursors, then a line for its flags.
    const SHARD_LEN: u32 = Class::COUNT + LINE;

    /// The layout for as many pages as `size` would hold with no metadata.
    fn new(size: u64, page_shift: u32, multiprocessors: u32) -> Self {
        let pages = (size >> page_shift) as u32;
        let pool_words = pages.div_ceil(PoolWord::PAGES);
        let useful = (multiprocessors.min(MAX_SHARDS / WAYS) * WAYS).next_power_of_two();
        let shards = 1 << (pages / PAGES_PER_SHARD).clamp(1, useful).ilog2();
        let (pool_first_item, pool_index_len) = Index::measure(pool_words);
        let (hole_first_item, hole_index_len) = Index::measure(pages);
        let pool_index = control::POOL + pool_words * LINE;
        let hole_indexes = (pool_index + pool_index_len).next_multiple_of(LINE);
        let cursors = hole_indexes + Class::COUNT * hole_index_len;
        let page_words = cursors + shards * Self::SHARD_LEN;
        Self {
            data_size: size,
            page_shift,
            page_size: 1 << page_shift,
            rows_per_page: (1 << page_shift) / (GRANULE as u32 * Row::SLOTS),
            pages,
            pool_words,
            shards,
            multiprocessors,
            // A small heap cannot spare long slabs, so there whole pages serve smaller sizes.
            largest_class: (pages / 256).clamp(1, MAX_SLAB_PAGES / 2) << page_shift,
            refill_pages: (pages / shards / 4).min((pages / 256).clamp(8, Self::MAX_REFILL_PAGES)),
            pool_index,
            pool_first_item,
            hole_indexes,
            hole_index_len,
            hole_first_item,
            cursors,
            page_words,
            rows: (page_words + pages).next_multiple_of(LINE),
            grouping: 1
                << (pages / PAGES_PER_GROUPING)
                    .clamp(1, MAX_SLAB_PAGES / 2)
                    .ilog2(),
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

    /// Pages of data.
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

    /// The most pages that one refill takes ahead of demand: a quarter of a shard's share of the
    /// heap, and less where shards are few, since every class has a cursor in each.
    #[inline(always)]
    pub fn refill_pages(&self) -> u32 {
        opaque(self.refill_pages)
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

    /// The word that holds [`slab_pages`](Self::slab_pages) for the class.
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
            first_item: opaque(self.pool_first_item),
        }
    }

    /// The set of the first pages of the class's slabs that have holes.
    #[inline(always)]
    pub fn hole_index(&self, class: Class) -> Index {
        let root = opaque(self.hole_indexes) + class.number() * opaque(self.hole_index_len);
        Index {
            root,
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

    /// The shard's [`Cursor`] for the class.
    #[inline(always)]
    pub fn cursor(&self, shard: u32, class: Class) -> Offset {
        self.numbered_cursor(shard, class.number())
    }

    #[inline(always)]
    pub(crate) fn numbered_cursor(&self, shard: u32, class_number: u32) -> Offset {
        opaque(self.cursors) + shard * Self::SHARD_LEN + class_number
    }

    /// The shard's flags for 32 classes from number `32 * part`: which of their cursors have been
    /// given slabs since the last sweep.
    #[inline(always)]
    pub fn opened(&self, shard: u32, part: u32) -> Offset {
        opaque(self.cursors) + shard * Self::SHARD_LEN + Class::COUNT + part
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

    /// How many words [`initialise`](Self::initialise) writes. An empty heap has zeros after them.
    pub fn initial_words(&self) -> u32 {
        opaque(self.hole_indexes)
    }

    /// The initial words that are all ones, so that a fill can write them: the pool, up to its last
    /// word. That marks those words watched, which costs each one's first release two atomics.
    pub fn initial_ones(&self) -> Range<Offset> {
        self.pool(0)..self.pool(self.pool_words - 1)
    }

    /// Writes the start of an empty heap into `words`, which are zero.
    pub fn initialise(&self, words: &mut [u64]) {
        words[0] = HEADER;
        for class in self.classes() {
            words[self.slab_length(class) as usize] = self.slab_pages(class).into();
        }
        for word in 0..opaque(self.pool_words) {
            let free = PoolWord(PoolWord::span(0, self.pages - word * PoolWord::PAGES));
            words[self.pool(word) as usize] = free.0;
            words[control::POOL_WEIGHT as usize] += u64::from(free.weight());
            self.pool_index()
                .path(word)
                .for_each(|(node, bit)| words[node as usize] |= bit);
        }
        let ones = self.initial_ones();
        words[ones.start as usize..ones.end as usize].fill(u64::MAX);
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
