//! From a pointer back to its slot.

use super::Heap;
use crate::Warp;
use crate::atomic::Order::Relaxed;
use crate::atomic::{Word, fence};
use crate::bits::low32;
use crate::layout::{Page, Role, Row, Tally, control};

/// A slot that exists, whether or not it is live.
#[derive(Clone, Copy)]
struct Slot {
    /// The first page of its slab.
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
        // SAFETY: the lanes make the same calls up to the last ballot.
        let warp = unsafe { Warp::active() };
        // Every lane's writes must be out before any lane gives up a slot on its behalf.
        warp.sync();
        fence();
        let slot = self.slot_at(block, role);

        // Lanes that free consecutive slots of a row leave it to the first of them.
        let key = slot.map_or(0, |slot| {
            self.row_of(slot).as_ptr() as u64 * 4 + u64::from(slot.bit())
        });
        let neighbour = Warp::lane().wrapping_sub(1);
        let adjoins = warp.shuffle64(key, neighbour).wrapping_add(1) == key;
        let follows =
            adjoins && warp.lanes().contains(neighbour) && slot.is_some_and(|slot| slot.bit() != 0);
        let followers = warp.ballot(follows);
        match slot {
            None => self.record_bad_free(block, 1),
            Some(slot) if !follows => self.free_slots(block, slot, followers.run_above() + 1),
            Some(_) => {}
        }
    }

    /// Frees `count` slots of one row, of which `slot` at `block` is the first.
    #[inline(always)]
    fn free_slots(&self, block: *mut u8, slot: Slot, count: u32) {
        let freed = low32(count) << slot.bit();
        let old = Row(self.row_of(slot).fetch_and(!Row::new(0, freed).0, Relaxed));
        let not_live = freed & !old.live();
        if not_live != 0 {
            let skipped = u64::from(not_live.trailing_zeros() - slot.bit());
            let first = block.wrapping_add((skipped * self.layout.slot_size(slot.role)) as usize);
            self.record_bad_free(first, not_live.count_ones());
        }
        let mask = Row::mask(slot.row(), self.layout.slots(slot.role));
        let change = Row::new(old.issued(), old.live() & !freed).tally(mask) - old.tally(mask);
        if change != Tally::ZERO {
            self.settle(slot.page, change);
        }
    }

    /// How many bytes `block` can hold; 0 if it is not a live block.
    #[inline(always)]
    pub fn usable_size(&self, block: *const u8) -> usize {
        match self.slot_at(block, self.role_at(block)) {
            Some(slot) if Row(self.row_of(slot).load(Relaxed)).live() >> slot.bit() & 1 == 1 => {
                self.layout.slot_size(slot.role) as usize
            }
            _ => 0,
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
    }

    #[inline(always)]
    fn offset_of(&self, pointer: *const u8) -> u64 {
        pointer.addr().wrapping_sub(self.data.addr()) as u64
    }

    /// The word of the page that `pointer` is in; zero outside the heap.
    #[inline(always)]
    fn role_at(&self, pointer: *const u8) -> Page {
        let page = self.offset_of(pointer) >> self.layout.page_shift();
        let inside = page < self.layout.pages().into();
        Page(if inside {
            self.word(self.layout.page(page as u32)).load(Relaxed)
        } else {
            0
        })
    }

    /// The slot that starts at `pointer`, whose page has `word`.
    #[inline(always)]
    fn slot_at(&self, pointer: *const u8, mut word: Page) -> Option<Slot> {
        let offset = self.offset_of(pointer);
        let mut page = (offset >> self.layout.page_shift()) as u32;
        if let Role::Tail { distance } = word.role() {
            page -= distance;
            word = Page(self.word(self.layout.page(page)).load(Relaxed));
        }
        let (role, within) = (word.role(), (offset - self.layout.bytes_in(page)) as u32);
        let number = match role {
            Role::Slab { class, pages } => {
                let number = class.slots_in(within);
                let fits = within + class.size() <= pages << self.layout.page_shift();
                (fits && number * class.size() == within).then_some(number)
            }
            Role::Large { .. } => (within == 0).then_some(0),
            Role::None | Role::Tail { .. } => None,
        };
        number.map(|number| Slot { page, role, number })
    }

    #[inline(always)]
    fn row_of(&self, slot: Slot) -> Word {
        self.word(self.layout.row(slot.page, slot.row()))
    }
}
