//! The fast path: drawing a ticket from a cursor. Every instruction here shows in the benchmarks.

use core::ptr::null_mut;

use super::Heap;
use super::request::{Progress, Step};
use crate::arch::{divide_small, opaque, opaque_pointer};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::span32;
use crate::layout::{Class, Cursor, GRANULE, Row, WAYS};
use crate::{Warp, thread};

/// A group of this many lanes is a crowd...
const CROWD: u32 = 16;
/// ...and a torrent if each asks for more than this many bytes.
const TORRENT_SIZE: u32 = 512;
/// Shards between the ways of a multiprocessor: about as many as a large GPU has multiprocessors.
const WAY_SPACING: u32 = 128;

/// One lane's ticket.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub owns_slot: bool,
    /// Null unless it does.
    pub block: *mut u8,
    /// The cursor before the lane's group drew from it.
    cursor: Cursor,
    shard: u32,
    /// The lanes of the group.
    lanes: u32,
    /// The most that it has had. What is left of a crowd goes on as one, or the leftovers of a
    /// burst would queue for small refills.
    peak_lanes: u32,
    /// Those of its lanes that are not below this one.
    lanes_from_here: u32,
}

impl Draw {
    /// Negative if the cursor had too few.
    #[inline(always)]
    fn ticket(self) -> i32 {
        self.cursor.left() - self.lanes_from_here as i32
    }

    /// What the lane is to do next.
    #[inline(always)]
    pub fn errand(self) -> Progress {
        let (step, flag) = if self.owns_slot {
            (Step::Finish, 0)
        } else if self.ticket() >= 0 {
            (
                Step::Hole,
                if self.cursor.is_starved() {
                    Progress::STARVED
                } else {
                    0
                },
            )
        } else if self.cursor.left() < 0 {
            (Step::Wait, 0)
        } else {
            // Multiprocessor ids can change, so only the lane that drew is sure of the shard.
            (
                Step::Pages,
                if self.lanes_from_here == self.lanes {
                    Progress::TAKES_PAGES
                } else {
                    0
                },
            )
        };
        let spurned = if self.cursor.is_spurned() {
            Progress::SPURNED
        } else {
            0
        };
        Progress::new(step, self.shard, self.peak_lanes).with(flag | spurned)
    }
}

impl Heap {
    /// Draws, for the lanes that `want` to, with one atomic for each group of them with the same
    /// heap and class. `last` is the number of the last granule that the block needs, and
    /// `earlier_lanes` the size of the group in the request's earlier draws.
    ///
    /// All lanes compute everything and only the atomics are conditional, since after a real
    /// branch `ptxas` checks for convergence before each warp operation.
    #[inline(always)]
    pub(super) fn draw(&self, warp: Warp, last: u32, want: bool, earlier_lanes: u32) -> Draw {
        let (class, number) = Class::with_number(last);
        // Matching takes time for each distinct key and each half of it, so the keys go apart.
        let group = warp
            .peers(if want { number } else { Class::COUNT })
            .and(warp.peers64(self.metadata as u64));
        let (lanes, rank) = (group.count(), group.rank());
        let peak_lanes = lanes.max(earlier_lanes);
        let shard = self.shard(class, peak_lanes);
        let (word, tickets) = (
            self.word(self.layout.numbered_cursor(shard, number))
                .settled(),
            Cursor::draw(lanes),
        );
        let drawn = if want & (rank == 0) {
            word.fetch_add(tickets, Acquire)
        } else {
            0
        };
        warp.sync();
        let cursor = Cursor(warp.shuffle64(drawn, group.leader()));
        let mut draw = Draw {
            owns_slot: false,
            block: null_mut(),
            cursor,
            shard,
            lanes,
            peak_lanes,
            lanes_from_here: lanes - rank,
        };
        draw.owns_slot = (draw.ticket() >= 0) & (cursor.slots() != 0);

        let ticket = draw.ticket() as u32;
        let slab = divide_small(ticket, cursor.slots());
        let (page, slot) = (
            cursor.page(slab),
            ticket.wrapping_sub(slab.wrapping_mul(cursor.slots())),
        );
        // The group's tickets are consecutive, so the first lane in each row marks them all live,
        // and nobody waits for the result.
        let (row, bit) = (
            self.word(self.layout.row(page, slot / Row::SLOTS))
                .settled(),
            slot % Row::SLOTS,
        );
        let marked = opaque(span32(
            bit,
            draw.lanes_from_here.min(cursor.slots().wrapping_sub(slot)),
        ));
        if draw.owns_slot & ((bit == 0) | (rank == 0)) {
            row.or(Row::new(marked, opaque(marked)).0, Relaxed);
        }
        // The marks must precede the other lanes' frees.
        warp.sync();
        let block = opaque_pointer(self.address(page, slot.wrapping_mul(class.size())));
        draw.block = if draw.owns_slot { block } else { null_mut() };
        draw
    }

    /// A multiprocessor has one cursor per class, but several for a torrent, and it shares those
    /// of the long slabs, which would otherwise strand much of the heap.
    #[inline(always)]
    fn shard(&self, class: Class, lanes: u32) -> u32 {
        let way = if Self::is_torrent(class, lanes) {
            opaque(thread::thread_idx().x) & ((WAYS - 1) * 32)
        } else {
            0
        };
        let own = thread::multiprocessor().wrapping_add(way * (WAY_SPACING / 32))
            & (self.layout.shards() - 1);
        own >> self.sharing_shift(class, lanes)
    }

    /// How many cursors such groups spread over.
    #[inline(always)]
    pub(super) fn cursors_in_use(&self, class: Class, lanes: u32) -> u32 {
        let ways = if Self::is_torrent(class, lanes) {
            WAYS
        } else {
            1
        };
        (self
            .layout
            .shards()
            .min(self.layout.multiprocessors() * ways)
            >> self.sharing_shift(class, lanes))
        .max(1)
    }

    /// Whether such a group empties a cursor very fast.
    #[inline(always)]
    fn is_torrent(class: Class, lanes: u32) -> bool {
        (lanes >= CROWD) & (class.granules() > TORRENT_SIZE / GRANULE as u32)
    }

    #[inline(always)]
    fn sharing_shift(&self, class: Class, lanes: u32) -> u32 {
        if self.layout.fits_a_page(class) | (lanes >= CROWD) {
            0
        } else {
            4
        }
    }
}
