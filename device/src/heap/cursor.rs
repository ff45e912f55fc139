//! The fast path: drawing a ticket from a cursor. Every instruction here shows in the benchmarks.

use core::ptr::null_mut;

use super::Heap;
use super::order::CONSUME;
use super::policy::Group;
use super::request::{Progress, Step};
use crate::arch::{divide_small, opaque, opaque_pointer};
use crate::atomic::Order::Relaxed;
use crate::bits::span32;
use crate::layout::{Class, Cursor, Row, WAYS};
use crate::{Warp, thread};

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
    /// Keeps the first group's size on a retry, so that its refill stays large.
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
    pub fn next_step(self) -> Progress {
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
        let skip_holes = if self.cursor.skips_holes() {
            Progress::SKIP_HOLES
        } else {
            0
        };
        Progress::new(step, self.shard, self.peak_lanes).with(flag | skip_holes)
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
        let shard = self.shard(Group {
            class,
            lanes: peak_lanes,
        });
        let (word, tickets) = (
            self.word(self.layout.numbered_cursor(shard, number))
                .settled(),
            Cursor::draw(lanes),
        );
        let drawn = if want & (rank == 0) {
            word.fetch_add(tickets, CONSUME)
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

    /// The multiprocessor's own, or one of its several, or one that it shares.
    #[inline(always)]
    fn shard(&self, group: Group) -> u32 {
        let way = if group.drains_fast() {
            opaque(thread::thread_idx().x) & ((WAYS - 1) * 32)
        } else {
            0
        };
        let own = thread::multiprocessor().wrapping_add(way * (WAY_SPACING / 32));
        own & ((self.layout.shards() - 1) >> group.sharing(&self.layout))
    }
}
