//! Allocating a slot: draw a ticket from a cursor, and do what it says.

use core::ptr::null_mut;

use super::Heap;
use crate::arch::{self, divide_small, opaque};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::low32;
use crate::layout::{Class, Cursor, Recipe, Row, Source, Verdict, WAYS, control};
use crate::{Lanes, Warp, thread};

/// A group of this many lanes empties a cursor so fast that its multiprocessor uses several.
pub(super) const CROWD: u32 = 16;

/// A lane's ticket.
#[derive(Clone, Copy)]
struct Draw {
    shard: u32,
    /// The cursor before the lane's group drew from it.
    cursor: Cursor,
    /// Negative if the cursor had too few.
    ticket: i32,
    /// Null unless the ticket owned a slot.
    block: *mut u8,
}

impl Heap {
    #[inline(always)]
    pub(super) fn malloc_small(&self, class: Class) -> *mut u8 {
        // SAFETY: the lanes make the same calls, and part only where `split` says so.
        let warp = unsafe { Warp::active() };
        let draw = self.draw(warp, class);
        let mut block = draw.block;
        if !warp.ballot(block.is_null()).is_empty() {
            let alike = warp.split(block.is_null());
            if block.is_null() {
                block = self.persist(self.own(alike), class, draw);
            }
            warp.sync();
        }
        block
    }

    /// The fast path: one atomic for each group of lanes with the same heap and class.
    #[inline(always)]
    fn draw(&self, warp: Warp, class: Class) -> Draw {
        // Heaps lie further apart than any class has granules.
        let group = warp.peers64(self.metadata as u64 + u64::from(class.granules()));
        let way = if group.count() >= CROWD {
            arch::warp_slot() % WAYS
        } else {
            0
        };
        // The ids can change at any moment, and a group must agree on its shard.
        let shard = warp.shuffle(self.shard(way), group.leader());
        let word = self.word(self.layout.cursor(shard, class));
        let cursor = Cursor(warp.once_per(group, || {
            word.fetch_add(Cursor::draw(group.count()), Acquire)
        }));
        let ticket = cursor.left() - (group.count() - group.rank()) as i32;
        let block = match cursor.source() {
            Source::Slabs { first, pages } if ticket >= 0 => {
                self.issue(class, first, pages, ticket as u32, group)
            }
            _ => null_mut(),
        };
        // One lane may have marked the others' blocks live, and that must precede their frees.
        warp.sync();
        Draw {
            shard,
            cursor,
            ticket,
            block,
        }
    }

    /// The slow path. Each turn ends everything that other threads could be waiting for before
    /// it waits itself, so lanes in lockstep cannot block each other.
    #[inline(always)]
    fn persist(&self, mut warp: Warp, class: Class, mut draw: Draw) -> *mut u8 {
        let mut made_irregular = false;
        let block = loop {
            let (shard, wants_hole) = (draw.shard, draw.ticket >= 0);
            let starved = draw.cursor.source() == Source::Holes { starved: true };
            let refills = !wants_hole && draw.cursor.left() >= 0;
            let alike = warp.split(refills);
            if refills {
                made_irregular |= self.refill(alike, class, shard, draw.ticket == -1);
            }
            let alike = warp.split(wants_hole);
            let outcome = if wants_hole {
                self.take_hole_or_fail(alike, class, shard, starved)
            } else {
                None
            };
            warp = warp.split(outcome.is_none());
            if let Some(block) = outcome {
                break block;
            }
            while !wants_hole
                && Cursor(
                    self.word(self.layout.cursor(opaque(shard), class))
                        .load(Relaxed),
                )
                .left()
                    < 0
            {
                arch::spin();
            }
            draw = self.draw(warp, class);
            warp = warp.split(draw.block.is_null());
            if !draw.block.is_null() {
                break draw.block;
            }
        };
        if made_irregular {
            self.close_cursor(draw.shard, class);
        }
        block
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

    /// A hole, or null if the heap is full for this class. `None` to draw again.
    #[inline(always)]
    fn take_hole_or_fail(
        &self,
        warp: Warp,
        class: Class,
        shard: u32,
        starved: bool,
    ) -> Option<*mut u8> {
        let hole = self.take_hole(warp, class);
        let has_holes = || self.count(self.layout.hole_index(class)) > 0;
        let none_left = hole.is_none() && !has_holes();
        let warp = warp.split(none_left);
        if !none_left {
            if hole.is_none() {
                arch::spin();
            }
            return hole;
        }

        let pages = || self.layout.pages_for(class.size().into());
        let mut no_pages = Verdict(self.word(control::VERDICT).load(Acquire)).rules_out(pages());
        if !no_pages && !starved {
            // There may be pages, so the remaining tickets for holes are a waste of time.
            let word = self.word(self.layout.cursor(shard, class));
            let cursor = Cursor(word.load(Relaxed));
            if matches!(cursor.source(), Source::Holes { .. }) && cursor.left() > 0 {
                word.compare_exchange(cursor.0, 0, Relaxed);
            }
        }
        let sweeps = starved && !no_pages;
        let warp = warp.split(sweeps);
        if sweeps {
            no_pages = self.longest_run_after_sweep(warp) < pages();
            if !no_pages {
                self.word(self.layout.recipe(class))
                    .or(Recipe::IRREGULAR, Relaxed);
            }
        }
        // A sweep may have made holes.
        (no_pages && !has_holes()).then_some(null_mut())
    }
}
