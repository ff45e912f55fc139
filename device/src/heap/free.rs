//! From a pointer back to its slot.

use core::hint::cold_path;

use super::Heap;
use crate::arch::opaque;
use crate::atomic::Order::{Relaxed, Release};
use crate::atomic::Word;
use crate::layout::{Class, Page, Role, Row, Tally, control};
use crate::{Warp, runtime};

/// Where a pointer leads.
#[derive(Clone, Copy)]
struct Slot {
    /// Whether it is the start of a slot, live or not. If not, the rest means nothing.
    exists: bool,
    /// The first page of the slab.
    page: u32,
    role: Role,
    number: u32,
}

impl Slot {
    #[inline(always)]
    fn row(self) -> u32 {
        self.number / Row::SLOTS
    }

    #[inline(always)]
    fn bit(self) -> u32 {
        self.number % Row::SLOTS
    }
}

impl Heap {
    /// Frees `block`, which any thread may have allocated. Null is ignored. Any other pointer that
    /// is not a live block leaves the heap as it was, and the host gets an error with its address.
    ///
    /// # Safety
    /// If `block` is a live block, the caller owns it and nothing uses it afterwards.
    #[inline(always)]
    pub unsafe fn free(&self, block: *mut u8) {
        if block.is_null() {
            return;
        }
        let role = self.role_at(block);
        // SAFETY: the lanes make the same calls throughout.
        unsafe {
            Warp::with_active(
                #[inline(always)]
                |warp| self.free_among(warp, block, role),
            )
        }
    }

    /// Frees `block`, whose page has `role`, while the other lanes of `warp` free theirs.
    #[inline(always)]
    fn free_among(&self, warp: Warp, block: *mut u8, role: Role) {
        // Every lane's writes must be out before any lane gives up a slot on its behalf.
        warp.sync();
        let slot = self.slot_at(block, role);

        // Lanes that free consecutive slots of a row leave it to the first of them.
        let row = self.row_of(slot).settled();
        let key = if slot.exists {
            row.as_ptr() as u64 * 4 + u64::from(slot.bit())
        } else {
            0
        };
        let adjoins = warp
            .shuffle64(key, Warp::lane().wrapping_sub(1))
            .wrapping_add(1)
            == key;
        let followers = warp
            .ballot(adjoins & (slot.bit() != 0))
            .and(warp.lanes().successors())
            .seen_from_here();
        let run = if followers & 1 == 0 { followers | 1 } else { 0 };
        let freed = opaque((run & !run.wrapping_add(1)) << slot.bit());
        let old = Row(if slot.exists & (freed != 0) {
            row.fetch_and(!Row::new(0, freed).0, Release)
        } else {
            0
        });

        let not_live = freed & !old.live();
        if not_live != 0 {
            cold_path();
            let skipped = u64::from(not_live.trailing_zeros() - slot.bit());
            let first =
                block.wrapping_add((skipped * self.layout.slot_size(slot.role.opaque())) as usize);
            self.record_bad_free(first, not_live.count_ones());
        }
        // Only a row's first hole and its last live block change the slab's tally.
        let live = old.live() & !freed;
        if warp
            .ballot((live != old.live()) & ((old.holes() == 0) | (live == 0)))
            .is_empty()
        {
            return;
        }
        let all_holes =
            (live == 0) & (old.issued() == Row::mask(slot.row(), self.layout.slots(slot.role)));
        let change = Tally::new((old.holes() == 0).into(), 0) - Tally::new(0, all_holes.into());
        let counts = (live != old.live()) & (change != Tally::ZERO);
        let before = if counts {
            self.count(slot.page, change)
        } else {
            Page(0)
        };

        let needs_relisting = counts & Self::needs_relisting(before, change);
        if !warp.ballot(needs_relisting).is_empty() {
            let retiring = if needs_relisting {
                self.react(slot.page, before, change)
            } else {
                Role::NONE
            };
            self.retire_together(warp, slot.page, retiring);
            // Or the warp would stay split for the rest of the kernel.
            warp.sync();
        }
    }

    /// How many bytes `block` can hold; 0 if it is not a live block.
    #[inline(always)]
    pub fn usable_size(&self, block: *const u8) -> usize {
        let slot = self.slot_at(block, self.role_at(block));
        let is_live =
            slot.exists && Row(self.row_of(slot).load(Relaxed)).live() >> slot.bit() & 1 == 1;
        if is_live {
            self.layout.slot_size(slot.role) as usize
        } else {
            0
        }
    }

    #[inline(always)]
    pub(super) fn record_bad_free(&self, first: *const u8, count: u32) {
        if self
            .word(control::BAD_FREES)
            .fetch_add(count.into(), Relaxed)
            == 0
        {
            self.word(control::FIRST_BAD_FREE)
                .store(first as u64, Relaxed);
        }
        runtime::report_bad_free(first as u64, count);
    }

    #[inline(always)]
    fn offset_of(&self, pointer: *const u8) -> u64 {
        pointer.addr().wrapping_sub(self.data.addr()) as u64
    }

    /// The role of the page that `pointer` is in; none outside the heap.
    #[inline(always)]
    fn role_at(&self, pointer: *const u8) -> Role {
        let offset = self.offset_of(pointer);
        let word = self
            .word(
                self.layout
                    .page((offset >> self.layout.page_shift()) as u32),
            )
            .settled();
        Page(if offset < self.layout.data_size() {
            word.load(Relaxed)
        } else {
            0
        })
        .role()
    }

    /// Where `pointer`, whose page has `role`, leads.
    #[inline(always)]
    fn slot_at(&self, pointer: *const u8, role: Role) -> Slot {
        let (offset, shift) = (self.offset_of(pointer), self.layout.page_shift());
        let page = ((offset >> shift) as u32).wrapping_sub(role.distance());
        let within = (offset as u32).wrapping_sub(page.wrapping_mul(self.layout.page_size()));
        // Any class will do for a large block. A number past the last slot still lies in the
        // slab's own rows, where it is never live.
        let class = role.class().unwrap_or(Class::SMALLEST);
        let number = class.slots_in(within);
        let exists = (number.wrapping_mul(class.size()) == within) & (role != Role::NONE);
        Slot {
            exists,
            page,
            role,
            number,
        }
    }

    #[inline(always)]
    fn row_of(&self, slot: Slot) -> Word {
        self.word(self.layout.row(slot.page, slot.row()))
    }
}
