//! From a pointer back to its slot.

use core::hint::cold_path;

use super::counts::Counts;
use super::memory::Memory;
use super::slab::Slab;
use crate::Warp;
use crate::arch::opaque;
use crate::atomic::Order::{Relaxed, Release};
use crate::atomic::Word;
use crate::layout::{Class, Page, Role, Row, Tally};

/// Where a pointer leads.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    /// Whether it is the start of a slot, live or not. If not, the rest means nothing.
    exists: bool,
    pub slab: Slab<'a>,
    pub role: Role,
    number: u32,
}

impl<'a> Slot<'a> {
    /// The slot of `block`, if that is live.
    #[inline(always)]
    pub fn of_live(memory: &'a Memory, block: *const u8) -> Option<Self> {
        let slot = Self::at(memory, block, role_at(memory, block));
        let is_live = || Row(slot.row_word().load(Relaxed)).live() >> slot.bit() & 1 == 1;
        (slot.exists && is_live()).then_some(slot)
    }

    /// Where `pointer`, whose page has `role`, leads.
    #[inline(always)]
    fn at(memory: &'a Memory, pointer: *const u8, role: Role) -> Self {
        let (offset, layout) = (memory.offset_of(pointer), &memory.layout);
        let page = ((offset >> layout.page_shift()) as u32).wrapping_sub(role.distance());
        let within = (offset as u32).wrapping_sub(page.wrapping_mul(layout.page_size()));
        // Any class will do for a large block. A number past the last slot still lies in the
        // slab's own rows, where it is never live.
        let class = role.class().unwrap_or(Class::SMALLEST);
        let number = class.slots_in(within);
        Self {
            exists: (number.wrapping_mul(class.size()) == within) & (role != Role::NONE),
            slab: Slab { memory, page },
            role,
            number,
        }
    }

    #[inline(always)]
    fn row(self) -> u32 {
        self.number / Row::SLOTS
    }

    #[inline(always)]
    fn bit(self) -> u32 {
        self.number % Row::SLOTS
    }

    #[inline(always)]
    fn row_word(self) -> Word {
        self.slab.row(self.row())
    }
}

/// The role of the page that `pointer` is in; none outside the heap.
#[inline(always)]
pub fn role_at(memory: &Memory, pointer: *const u8) -> Role {
    let (offset, layout) = (memory.offset_of(pointer), &memory.layout);
    let word = (memory.word(layout.page((offset >> layout.page_shift()) as u32))).settled();
    Page(match offset < layout.data_size() {
        true => word.load(Relaxed),
        false => 0,
    })
    .role()
}

/// Frees `block`, whose page has `role`, while the other lanes of `warp` free theirs.
#[inline(always)]
pub fn free(memory: &Memory, warp: Warp, block: *mut u8, role: Role) {
    // Every lane's writes must be out before any lane gives up a slot on its behalf.
    warp.sync();
    let slot = Slot::at(memory, block, role);

    // Lanes that free consecutive slots of a row leave it to the first of them.
    let row = slot.row_word().settled();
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
            block.wrapping_add((skipped * memory.layout.slot_size(slot.role.opaque())) as usize);
        Counts(memory).record_bad_free(first, not_live.count_ones());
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
        (live == 0) & (old.issued() == Row::mask(slot.row(), memory.layout.slots(slot.role)));
    let change = Tally::new((old.holes() == 0).into(), 0) - Tally::new(0, all_holes.into());
    let counts = (live != old.live()) & (change != Tally::ZERO);
    let before = if counts {
        slot.slab.count(change)
    } else {
        Page(0)
    };

    let needs_relisting = counts & Slab::needs_relisting(before, change);
    if !warp.ballot(needs_relisting).is_empty() {
        let retiring = if needs_relisting {
            slot.slab.relist(before, change)
        } else {
            Role::NONE
        };
        slot.slab.retire(warp, retiring);
        // Or the warp would stay split for the rest of the kernel.
        warp.sync();
    }
}
