//! The cursors, from which lanes draw tickets. Drawing is the fast path, and every instruction of
//! it shows in the benchmarks.

use core::ptr::null_mut;

use super::index::Tree;
use super::memory::Memory;
use super::order::CONSUME;
use super::policy::Group;
use super::pool::{PagePool, Run};
use super::progress::{Flag, Progress, Step};
use super::slab::{Slab, Slabs};
use crate::arch::{self, divide_small, opaque, opaque_pointer};
use crate::atomic::Order::{Acquire, Relaxed, Release};
use crate::atomic::Word;
use crate::bits::span32;
use crate::layout::{Class, Cursor, Layout, Row, Tickets, WAYS};
use crate::{Warp, thread};

/// Shards between the ways of a multiprocessor: about as many as a large GPU has multiprocessors.
const WAY_SPACING: u32 = 128;

/// One lane's ticket.
#[derive(Clone, Copy)]
pub struct Draw {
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
        let (cursor, has_ticket) = (self.cursor, self.ticket() >= 0);
        let (step, shard) = if self.owns_slot {
            (Step::Finish, self.shard)
        } else if has_ticket & cursor.is(Tickets::Sibling) {
            (Step::Draw, cursor.sibling())
        } else if has_ticket {
            (Step::Hole, self.shard)
        } else if cursor.left() < 0 {
            (Step::Wait, self.shard)
        } else {
            (Step::Pages, self.shard)
        };
        Progress::new(step, shard, self.peak_lanes)
            .with_if(self.lanes_from_here == self.lanes, Flag::TakesPages)
            .with_if(has_ticket & cursor.is(Tickets::Starved), Flag::Starved)
            .with_if(cursor.is(Tickets::Unused), Flag::Cold)
            .with_if(cursor.is(Tickets::Fruitless), Flag::SkipHoles)
    }
}

#[derive(Clone, Copy)]
pub struct Cursors<'a>(pub &'a Memory);

impl<'a> Cursors<'a> {
    #[inline(always)]
    fn numbered(self, number: u32) -> Word {
        self.0.word(self.0.layout.cursor(number))
    }

    #[inline(always)]
    fn word(self, shard: u32, class: Class) -> Word {
        self.numbered(Layout::cursor_number(shard, class.number()))
    }

    /// Those that may hold slots. Only a sweep removes any.
    #[inline(always)]
    pub fn index(self) -> Tree<'a> {
        Tree(self.0, self.0.layout.cursor_index())
    }

    /// Draws, for the lanes that `want` to, with one atomic for each group of them with the same
    /// heap and cursor. `last` is the number of the last granule that the block needs. A request
    /// that has drawn before names its shard in `earlier`.
    ///
    /// All lanes compute everything and only the atomics are conditional, since after a real
    /// branch `ptxas` checks for convergence before each warp operation. The addresses are settled
    /// beforehand for the same reason.
    #[inline(always)]
    pub fn draw(self, warp: Warp, last: u32, want: bool, earlier: Option<Progress>) -> Draw {
        let (memory, (class, number)) = (self.0, Class::with_number(last));
        let key = earlier.map_or(number, |it| Layout::cursor_number(it.shard(), number));
        // Matching takes time for each distinct key and each half of it, so the keys go apart.
        let group = warp
            .peers(if want { key } else { Class::COUNT })
            .and(warp.peers64(memory.key()));
        let (lanes, rank) = (group.count(), group.rank());
        let (shard, peak_lanes) = match earlier {
            Some(progress) => (progress.shard(), lanes.max(progress.lanes())),
            None => (self.own_shard(Group { class, lanes }), lanes),
        };
        let (word, tickets) = (
            self.numbered(Layout::cursor_number(shard, number))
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
            Slab { memory, page }.row(slot / Row::SLOTS).settled(),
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
        let block = opaque_pointer(memory.address(page, slot.wrapping_mul(class.size())));
        draw.block = if draw.owns_slot { block } else { null_mut() };
        draw
    }

    /// The multiprocessor's own, or one of its several, or one that it shares.
    #[inline(always)]
    fn own_shard(self, group: Group) -> u32 {
        let way = if group.drains_fast() {
            opaque(thread::thread_idx().x) & ((WAYS - 1) * 32)
        } else {
            0
        };
        let own = thread::multiprocessor().wrapping_add(way * (WAY_SPACING / 32));
        own & group.shard_mask(&self.0.layout)
    }

    /// How many lanes wait for the cursor that the caller is to refill.
    #[inline(always)]
    pub fn waiting(self, shard: u32, class: Class) -> u32 {
        Cursor(self.word(shard, class).load(Relaxed))
            .left()
            .unsigned_abs()
    }

    /// Polls the cursors that lanes are waiting for: until all are refilled, or just once if a
    /// lane has a refill to make. The lanes loop together, or the warp would fall apart.
    #[inline(always)]
    pub fn wait(self, warp: Warp, class: Class, mut progress: Progress) -> Progress {
        if warp.ballot(progress.is(Step::Wait)).is_empty() {
            return progress;
        }
        let cursor = self.word(progress.shard(), class);
        let may_block = warp.ballot(progress.is(Step::Pages)).is_empty();
        loop {
            if progress.is(Step::Wait) && Cursor(cursor.load(Relaxed)).left() >= 0 {
                progress = progress.then(Step::Draw);
            }
            if warp.ballot(progress.is(Step::Wait)).is_empty() || !may_block {
                return progress;
            }
            arch::spin();
        }
    }

    /// Ends a refill with new slabs. The caller is inside the gate.
    #[inline(always)]
    pub fn publish(self, shard: u32, Slabs { run, class, pages }: Slabs) {
        let slots = self.0.layout.slab_slots(class, pages);
        let cursor = Cursor::for_slabs(run.first, pages, slots, divide_small(run.len, pages));
        let number = Layout::cursor_number(shard, class.number());
        self.numbered(number).store(cursor.0, Release);
        self.index().insert_blindly(self.index().node_of(number));
    }

    /// Ends a refill with tickets that own no slots: that many, or one for each lane that waits.
    #[inline(always)]
    pub fn redirect(self, shard: u32, class: Class, cursor: Cursor, tickets: u32) {
        let tickets = tickets.max(self.waiting(shard, class));
        (self.word(shard, class)).store(cursor.with_left(tickets).0, Relaxed);
    }

    /// Cancels the tickets for holes that are left, so that the next refill takes pages.
    #[inline(always)]
    pub fn skip_holes(self, shard: u32, class: Class) {
        let word = self.word(shard, class);
        let cursor = Cursor(word.load(Relaxed));
        if cursor.is(Tickets::Holes) && cursor.left() > 0 {
            word.compare_exchange(cursor.0, Cursor::of(Tickets::Fruitless).0, Relaxed);
        }
    }

    /// Takes all the slots of the cursor with this number. Unused slabs go to the pool, and the
    /// rest become holes.
    #[inline(always)]
    pub fn empty(self, number: u32) {
        let mut cursor = Cursor(self.numbered(number).load(Relaxed));
        loop {
            if !cursor.holds_slots() {
                return;
            }
            let unused = Cursor::of(Tickets::Unused).0;
            let found = self
                .numbered(number)
                .compare_exchange(cursor.0, unused, Acquire);
            if found == cursor.0 {
                break;
            }
            cursor = Cursor(found);
        }
        // Derived anew at each use, or they would stay in registers and spill.
        let cursor = || {
            Cursor(
                u64::from(opaque((cursor.0 >> 32) as u32)) << 32
                    | u64::from(opaque(cursor.0 as u32)),
            )
        };
        let whole = || divide_small(cursor().left() as u32, cursor().slots());
        let unused = || Run {
            first: cursor().page(0),
            len: whole() * cursor().pages(),
        };
        let slabs = Slabs {
            run: unused(),
            class: Class::numbered(number % Class::COUNT),
            pages: cursor().pages(),
        };
        slabs.unmake(self.0);
        PagePool(self.0).release(unused());
        let held = cursor().left() as u32 - whole() * cursor().slots();
        if held != 0 {
            let (memory, page) = (self.0, unused().end());
            Slab { memory, page }.give_up_held(held, cursor().slots());
        }
    }
}
