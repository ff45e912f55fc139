//! The fast path: drawing a ticket from a cursor.

use core::ptr::null_mut;

use super::Heap;
use super::request::{Need, Progress, Step, Turn};
use crate::arch::{self, divide_small};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::low32;
use crate::layout::{Class, Cursor, Row, Source, WAYS};
use crate::{Lanes, Warp, thread};

/// A group of this many lanes empties a cursor so fast that its multiprocessor uses several.
pub(super) const CROWD: u32 = 16;

impl Heap {
    /// Draws with one atomic for each group of lanes with the same heap and class. A large
    /// request has no cursor, and finds it as if empty.
    #[inline(always)]
    pub(super) fn draw(&self, warp: Warp, need: Need, progress: Progress) -> Turn {
        let (class, is_large) = (need.role.slab_class(), need.role.opaque().is_large());
        // Heaps lie further apart than any class has granules.
        let group = warp
            .peers64(self.metadata as u64 + u64::from(if is_large { 0 } else { class.granules() }));
        let way = if group.count() >= CROWD {
            arch::warp_slot() % WAYS
        } else {
            0
        };
        // The ids can change at any moment, and a group must agree on its shard.
        let shard = warp.shuffle(self.shard(way), group.leader());
        let cursor = Cursor(warp.once_per(
            group,
            #[inline(always)]
            || {
                if is_large {
                    0
                } else {
                    self.word(self.layout.cursor(shard, class))
                        .fetch_add(Cursor::draw(group.count()), Acquire)
                }
            },
        ));
        let ticket = cursor.left() - (group.count() - group.rank()) as i32;

        let mut turn = (Progress::START.then(Step::Finish), null_mut());
        if let (Source::Slabs { first, pages }, 0..) = (cursor.source(), ticket) {
            turn.1 = self.issue(class, first, pages, ticket as u32, group);
        } else {
            let empty = if cursor.left() < 0 {
                Step::Wait
            } else {
                Step::Pages
            };
            let refills = if (ticket == -1 && cursor.left() >= 0) || is_large {
                Progress::REFILLS
            } else {
                0
            };
            let starved = if cursor.source() == (Source::Holes { starved: true }) {
                Progress::STARVED
            } else {
                0
            };
            turn.0 = progress.drawn(
                shard,
                if ticket < 0 { empty } else { Step::Hole },
                refills | starved,
            );
        }
        // One lane may have marked the others' blocks live, and that must precede their frees.
        warp.sync();
        turn
    }

    #[inline(always)]
    fn shard(&self, way: u32) -> u32 {
        let id =
            thread::multiprocessor().wrapping_add(way * self.layout.multiprocessors()) & 0xf_ffff;
        id - divide_small(id, self.layout.shards()) * self.layout.shards()
    }

    /// Makes the slot of `ticket` live. The group's tickets are consecutive, so the first lane in
    /// each row marks them all, and nobody waits for the result.
    #[inline(always)]
    fn issue(&self, class: Class, first: u32, pages: u32, ticket: u32, group: Lanes) -> *mut u8 {
        let slots = self.layout.slab_slots(class, pages);
        let slab = divide_small(ticket, slots);
        let (page, slot) = (first + slab * pages, ticket - slab * slots);
        let bit = slot % Row::SLOTS;
        if bit == 0 || group.rank() == 0 {
            let count = (group.count() - group.rank())
                .min(slots - slot)
                .min(Row::SLOTS);
            let marked = low32(count) << bit;
            self.word(self.layout.row(page, slot / Row::SLOTS))
                .or(Row::new(marked, marked).0, Relaxed);
        }
        self.address(page, slot * class.size())
    }
}
