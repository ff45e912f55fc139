//! The fast path: drawing a ticket from a cursor. Every instruction here shows in the benchmarks.

use core::ptr::null_mut;

use super::Heap;
use super::request::{Progress, Step};
use crate::arch::{self, divide_small};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::low32;
use crate::layout::{Class, Cursor, Row, WAYS};
use crate::{Warp, thread};

/// A group that asks for this many bytes empties a cursor so fast that its multiprocessor uses
/// several.
const TORRENT: u32 = 16 << 10;

/// One lane's ticket.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    /// Null unless the ticket owned a slot.
    pub block: *mut u8,
    /// The cursor before the lane's group drew from it.
    cursor: Cursor,
    shard: u32,
    /// The lanes of the group.
    lanes: u32,
    /// Those that are not below this one.
    lanes_from_here: u32,
}

impl Draw {
    /// Negative if the cursor had too few.
    #[inline(always)]
    fn ticket(self) -> i32 {
        self.cursor.left() - self.lanes_from_here as i32
    }

    /// What the lane is to do, if it has no block.
    #[inline(always)]
    pub fn errand(self) -> Progress {
        let (step, flag) = if self.ticket() >= 0 {
            (Step::Hole, if self.cursor.is_starved() { Progress::STARVED } else { 0 })
        } else if self.cursor.left() < 0 {
            (Step::Wait, 0)
        } else {
            // Multiprocessor ids can change, so only the lane that drew is sure of the shard.
            (Step::Pages, if self.lanes_from_here == self.lanes { Progress::TAKES_PAGES } else { 0 })
        };
        Progress::new(step, self.shard, self.lanes).with(flag)
    }
}

impl Heap {
    /// Draws with one atomic for each group of lanes with the same heap and class. `last` is the
    /// number of the last granule that the block needs.
    #[inline(always)]
    pub(super) fn draw(&self, warp: Warp, last: u32) -> Draw {
        let (class, number) = Class::with_number(last);
        // A heap's metadata starts on a cache line, which leaves room for the number.
        let group = warp.peers64(self.metadata as u64 | u64::from(number));
        let (lanes, rank) = (group.count(), group.rank());
        let way = if Self::is_torrent(class, lanes) { arch::warp_slot() % WAYS } else { 0 };
        let shard = thread::multiprocessor().wrapping_add(way * self.layout.multiprocessors()) & (self.layout.shards() - 1);
        let word = self.word(self.layout.numbered_cursor(shard, number));
        let cursor = Cursor(warp.once_per(group, || word.fetch_add(Cursor::draw(lanes), Acquire)));
        let mut draw = Draw { block: null_mut(), cursor, shard, lanes, lanes_from_here: lanes - rank };

        if (draw.ticket() >= 0) & (cursor.slots() != 0) {
            let slab = divide_small(draw.ticket() as u32, cursor.slots());
            let (page, slot) = (cursor.page(slab), draw.ticket() as u32 - slab * cursor.slots());
            let bit = slot % Row::SLOTS;
            // The group's tickets are consecutive, so the first lane in each row marks them all
            // live, and nobody waits for the result.
            if (bit == 0) | (rank == 0) {
                let marked = low32(draw.lanes_from_here.min(cursor.slots() - slot).min(Row::SLOTS)) << bit;
                self.word(self.layout.row(page, slot / Row::SLOTS)).or(Row::new(marked, marked).0, Relaxed);
            }
            draw.block = self.address(page, slot * class.size());
        }
        // The marks must precede the other lanes' frees.
        warp.sync();
        draw
    }

    #[inline(always)]
    pub(super) fn is_torrent(class: Class, lanes: u32) -> bool {
        class.size() * lanes >= TORRENT
    }
}
