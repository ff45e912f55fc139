//! Giving an empty cursor new tickets: for fresh slabs, or for holes.

use core::hint::cold_path;

use super::Heap;
use super::pages::{ANYWHERE, WHOLE_POOL};
use super::pool::{Run, Search, round_down};
use super::request::Progress;
use crate::Lanes;
use crate::arch::{divide_small, opaque};
use crate::atomic::Order::{Relaxed, Release};
use crate::bits::{below, nth_set};
use crate::layout::{
    Class, Cursor, HOLE_COUNT_PARTS, Page, PoolWord, Role, Row, Tally, WAYS, control,
};

/// A refill aims to serve this many groups like the one that makes it...
const GROUPS_PER_REFILL: u32 = 1024;
/// ...within this many pages for each lane of the group.
const PAGES_PER_LANE: u32 = 4;
/// While the pool is roomy, each cursor may leave this many slabs with holes to drain by themselves.
const DRAINING_SLABS: u32 = 8;
/// Pages are grouped into slabs of up to about this many slots.
const GROUPED_SLOTS: u32 = 1024;
/// The first try that asks the pool's index where to look. Earlier ones ask the rover.
pub(super) const BY_INDEX: u32 = 3;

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
        round_down(most, pages).max(pages)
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

    /// Whether a refill for a group of `lanes` should reuse holes, given one part of the count of
    /// slabs that have some.
    ///
    /// Each cursor's own last slab may have holes, so there must be more slabs than that. While
    /// the pool is roomy there must be many more, and a random one must have holes in half of its
    /// rows: sparser holes take so long to find that they are better left to gather.
    #[inline(always)]
    pub(super) fn prefers_holes(
        &self,
        class: Class,
        lanes: u32,
        is_roomy: bool,
        part_of_count: i32,
    ) -> bool {
        let ways = if Self::is_torrent(class, lanes) {
            WAYS
        } else {
            1
        };
        let cursors = self
            .layout
            .shards()
            .min(self.layout.multiprocessors() * ways);
        if !is_roomy {
            cold_path();
            return self.slabs_with_holes(class) > cursors;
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

    /// Where to look for `len` pages for slabs of `pages` each: `depth` from the top of the heap,
    /// and after some misses where the index says.
    ///
    /// Regular slabs lie on multiples of their length, so that as many fit as in a new heap
    /// whatever was in the way. Only the last resort is a slab of any length in any place.
    #[inline(always)]
    pub(super) fn slab_search(
        &self,
        class: Class,
        pages: u32,
        len: u32,
        depth: u32,
        tries: u32,
    ) -> Search {
        let until = if tries < BY_INDEX {
            self.layout.pages().saturating_sub(depth)
        } else if tries < WHOLE_POOL {
            cold_path();
            self.end_of_high_run(tries - BY_INDEX)
        } else {
            self.layout.pages()
        };
        Search {
            from: if tries < WHOLE_POOL {
                until.saturating_sub(len)
            } else {
                0
            },
            until,
            stride: if tries == ANYWHERE { 1 } else { pages },
            phase: 0,
            unit: if tries == ANYWHERE {
                self.layout.pages_for(class.size().into())
            } else {
                pages
            },
        }
    }

    /// The page after the last free one of one of the highest pool words that have any, or 0.
    /// Each miss widens the choice, so that a herd spreads out.
    #[inline(always)]
    fn end_of_high_run(&self, misses: u32) -> u32 {
        let node = self.descend(
            self.layout.pool_index(),
            #[inline(always)]
            |bits, last| {
                let widest = if last || misses > 1 {
                    4 << (2 * opaque(misses))
                } else {
                    1
                };
                nth_set(
                    bits,
                    bits.count_ones() - 1 - below(Self::seed(), bits.count_ones().min(widest)),
                )
            },
        );
        if let Some(word) = Self::item(self.layout.pool_index(), node).get() {
            let free = PoolWord(self.word(self.layout.pool(word)).load(Relaxed)).free();
            if free != 0 {
                return word * PoolWord::PAGES + u64::BITS - free.leading_zeros();
            }
        }
        self.prune_pool(node);
        0
    }

    /// Sends the rover back to the top once it has passed a sixteenth of the heap plus three times
    /// what slabs take. That is far enough for it to meet mostly free pages, while a few
    /// long-lived slabs stay together. Call it after a claim, when earlier tickets count as taken.
    #[inline(always)]
    pub(super) fn wrap_slab_rover(&self) {
        let rover = self.word(control::SLAB_ROVER);
        let (depth, total) = (rover.load(Relaxed), self.layout.pages());
        let in_large_blocks = self.word(control::LARGE_CENSUS).load(Relaxed) as u32;
        let in_slabs = total
            .saturating_sub(self.free_pages().max(0) as u32)
            .saturating_sub(in_large_blocks);
        if depth >= (total / 16 + 3 * in_slabs).min(total).into() {
            rover.store(0, Relaxed);
        }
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
