//! Allocating a slot: draw a ticket from a cursor, and do what it says.

use core::ptr::null_mut;

use super::Heap;
use crate::arch::{self, divide_small};
use crate::atomic::Order::{Acquire, Relaxed};
use crate::bits::low32;
use crate::layout::{Class, Cursor, Recipe, Role, Row, Source, Verdict, WAYS, control};
use crate::{Lanes, Warp, thread};

/// A group of this many lanes empties a cursor so fast that its multiprocessor uses several.
pub(super) const CROWD: u32 = 16;

/// What is left to do for a lane whose ticket owned no slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    /// Its group took the cursor below zero.
    Refill,
    /// Another group did.
    Wait,
    /// Its ticket is for a hole.
    Hole { starved: bool },
}

impl Heap {
    /// Each turn of the loop ends everything that other threads could be waiting for before it
    /// waits itself, so lanes in lockstep cannot block each other.
    #[inline(always)]
    pub(super) fn malloc_small(&self, mut warp: Warp, class: Class) -> *mut u8 {
        loop {
            let group = warp.peers(class.granules());
            let shard = self.shard(warp, group);
            let word = self.word(self.layout.cursor(shard, class));
            let cursor = Cursor(warp.once_per(group, || {
                word.fetch_add(Cursor::draw(group.count()), Acquire)
            }));
            let ticket = cursor.left() - (group.count() - group.rank()) as i32;

            let mut block = null_mut();
            let errand = match cursor.source() {
                _ if cursor.left() < 0 => Some(Errand::Wait),
                _ if ticket < 0 => Some(Errand::Refill),
                Source::Holes { starved } => Some(Errand::Hole { starved }),
                Source::Slabs { first, pages } => {
                    block = self.issue(class, first, pages, ticket as u32, group);
                    None
                }
            };
            warp = warp.split(errand.is_some());
            let Some(errand) = errand else { return block };

            let alike = warp.split(errand == Errand::Refill);
            if errand == Errand::Refill {
                self.refill(alike, group.and(alike.lanes()), class, shard);
            }
            let alike = warp.split(matches!(errand, Errand::Hole { .. }));
            let outcome = match errand {
                Errand::Hole { starved } => self.take_hole_or_fail(alike, class, shard, starved),
                _ => None,
            };
            warp = warp.split(outcome.is_none());
            if let Some(block) = outcome {
                return block;
            }
            while Cursor(self.word(self.layout.cursor(shard, class)).load(Relaxed)).left() < 0 {
                arch::spin();
            }
        }
    }

    #[inline(always)]
    fn shard(&self, warp: Warp, group: Lanes) -> u32 {
        let way = if group.count() >= CROWD {
            arch::warp_slot() % WAYS
        } else {
            0
        };
        // The ids can change at any moment, and a group must agree on its shard.
        let own = (thread::multiprocessor() + way * self.layout.multiprocessors()) & 0xf_ffff;
        let id = warp.shuffle(own, group.leader());
        id - divide_small(id, self.layout.shards()) * self.layout.shards()
    }

    /// Makes the slot of `ticket` live. The group's tickets are consecutive, so the first lane in
    /// each row marks them all, and nobody waits for the result.
    #[inline(always)]
    fn issue(&self, class: Class, first: u32, pages: u32, ticket: u32, group: Lanes) -> *mut u8 {
        let slots = self.layout.slots(Role::Slab { class, pages });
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

        let pages = self.layout.pages_for(class.size().into());
        let mut no_pages = Verdict(self.word(control::VERDICT).load(Acquire)).rules_out(pages);
        let sweeps = starved && !no_pages;
        let warp = warp.split(sweeps);
        if sweeps {
            no_pages = self.longest_run_after_sweep(warp) < pages;
            if !no_pages {
                self.word(self.layout.recipe(class))
                    .or(Recipe::IRREGULAR, Relaxed);
            }
        }
        if no_pages {
            // The sweep may have made holes.
            return (!has_holes()).then_some(null_mut());
        }
        // There are pages to be had, so the remaining tickets for holes are a waste of time.
        let word = self.word(self.layout.cursor(shard, class));
        let cursor = Cursor(word.load(Relaxed));
        if matches!(cursor.source(), Source::Holes { .. }) && cursor.left() > 0 {
            word.compare_exchange(cursor.0, 0, Relaxed);
        }
        None
    }
}
