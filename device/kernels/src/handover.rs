//! Passes blocks between multiprocessors through the heap alone, and checks that each owner sees
//! only its own writes.
//!
//! Nothing here fences or acquires, so all ordering between owners is the allocator's. The loads of
//! memory that other threads own race on purpose: they leave stale lines in L1, and decide nothing.

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Heap, kernel, thread};

use crate::audit::{GRANULE, accumulate};
use crate::outlined::{free, malloc};

/// The blocks that a thread holds at once.
pub const HELD: usize = 2;

/// An owner stamps at most this many words, from the start of its block.
const STAMPED_WORDS: usize = 8;

/// The steps after which a thread changes to its next size.
const STEPS_PER_SIZE: u32 = 4;

const LINE_BYTES: usize = 128;
const SECTOR_BYTES: usize = 32;

/// What the threads of a launch do.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Plan {
    /// How long each thread goes on.
    pub cycles: u64,
    /// The smallest size, a multiple of 8.
    pub size: u32,
    /// How many multiples of that size take turns: 1 to 16.
    pub multiples: u32,
    /// If not 0, owners write to a block after freeing it, which the checks must catch.
    pub writes_late: u32,
    /// Must be 0. No compiler can know that, so a load at this offset is not forwarded from a store.
    pub zero: u32,
}

/// What the owners have counted.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counts {
    /// Blocks whose first word was last owned on another multiprocessor.
    pub handovers: u64,
    /// Those that were then part of a block of another size, so that a slab has been retired since.
    pub resized: u64,
    /// Blocks in which another's write landed after the owner's.
    pub overwritten: u64,
    /// Times that a cached load gave the owner anything but its own write.
    pub misread: u64,
    /// Requests that gave null.
    pub nulls: u64,
    /// Keeps the loads that only fill the cache from being optimised away.
    noise: u64,
}

/// What an owner writes to each word: from the top, a mark, its multiprocessor, the multiple of
/// the size, whether it is leaving, and a serial number.
#[derive(Clone, Copy)]
struct Stamp(u64);

impl Stamp {
    const MARK: u64 = 0xb5;
    const LEAVING: u64 = 1 << 35;

    fn new(multiple: u32, step: u32) -> Self {
        let serial = (thread::index() << 14 ^ u64::from(step)) % Self::LEAVING;
        let multiprocessor = u64::from(thread::multiprocessor() as u16);
        Self(Self::MARK << 56 | multiprocessor << 40 | u64::from(multiple - 1) << 36 | serial)
    }

    /// Whether an owner wrote this as it left, so that it is not just what new memory held.
    fn is_parting(self) -> bool {
        self.0 >> 56 == Self::MARK && self.0 & Self::LEAVING != 0
    }

    fn multiprocessor(self) -> u16 {
        (self.0 >> 40) as u16
    }

    fn multiple(self) -> u32 {
        (self.0 >> 36 & 0xf) as u32 + 1
    }
}

/// How a new owner meets its block. The steps take these in turn.
#[derive(Clone, Copy, PartialEq)]
enum Approach {
    /// It writes at once, which races hardest with the last owner and keeps any old line in L1.
    /// So it cannot learn who that was, and the hand-over is checked but not counted.
    Blind,
    /// It writes while it is reading the last owner's stamp from L2.
    Direct,
    /// It also has the whole line on its way to L1, as after a prefetch.
    Prefetching,
    /// It waits for the whole line to be in L1.
    Cached,
}

impl Approach {
    fn of(step: u32) -> Self {
        match step % 4 {
            0 => Self::Blind,
            1 => Self::Direct,
            2 => Self::Prefetching,
            _ => Self::Cached,
        }
    }
}

/// A live block, of which this thread has stamped `words` words.
struct Owned {
    block: *mut u64,
    words: usize,
    stamp: Stamp,
}

impl Owned {
    /// Allocates a block, stamps it and reads it back.
    fn take(heap: &Heap, plan: Plan, step: u32, counts: &mut Counts) -> Option<Self> {
        let turn = (step / STEPS_PER_SIZE).wrapping_add(thread::block_index() as u32);
        let multiple = turn % plan.multiples.max(1) + 1;
        let size = u64::from(plan.size) * u64::from(multiple);
        let (stamp, approach) = (Stamp::new(multiple, step), Approach::of(step));
        let mut block = malloc(heap, size, GRANULE) as *mut u64;
        if block.is_null() {
            counts.nulls += 1;
            return None;
        }

        let (mut last, mut line) = (Stamp(0), [0; _]);
        // SAFETY: the block is this thread's, in a heap.
        unsafe {
            if approach != Approach::Blind {
                last = Stamp(Word::at(block).load(Order::Relaxed));
            }
            if matches!(approach, Approach::Prefetching | Approach::Cached) {
                line = load_line(block);
            }
        }
        if approach == Approach::Cached {
            block = block.wrapping_add((fold(line) as u32 & plan.zero) as usize);
        }
        let words = (size as usize / size_of::<u64>()).min(STAMPED_WORDS);
        let owned = Self {
            block,
            words,
            stamp,
        };
        owned.write(stamp);
        counts.misread += u64::from(!owned.reads_back(plan));

        counts.noise ^= fold(line);
        if last.is_parting() && last.multiprocessor() != stamp.multiprocessor() {
            counts.handovers += 1;
            counts.resized += u64::from(last.multiple() != multiple);
        }
        Some(owned)
    }

    /// Checks the block, and frees it with stores to it still on their way.
    fn give_up(self, heap: &Heap, plan: Plan, counts: &mut Counts) {
        counts.misread += u64::from(!self.reads_back(plan));
        counts.overwritten += u64::from(!self.is_intact());
        let parting = Stamp(self.stamp.0 | Stamp::LEAVING);
        self.write(parting);
        // SAFETY: the block is this thread's. Afterwards it is still memory of the heap's that
        // holds no metadata.
        unsafe {
            free(heap, self.block as u64);
            if plan.writes_late != 0 {
                thread::pause();
                self.write(parting);
            }
            // For the line to be stale when the block or a neighbour comes back here.
            counts.noise ^= fold(load_line(self.block));
        }
    }

    fn write(&self, stamp: Stamp) {
        for word in 0..self.words {
            // SAFETY: the word lies in the block.
            unsafe { self.block.add(word).write(stamp.0) };
        }
    }

    /// Whether plain loads, which L1 may serve, give the stamp. Volatile ones would go to L2.
    fn reads_back(&self, plan: Plan) -> bool {
        let block = self.block.wrapping_add(plan.zero as usize);
        // SAFETY: the word lies in the block.
        self.holds_stamp(|word| unsafe { block.add(word).read() })
    }

    /// Whether L2 holds the stamp, where the owner's own copy in L1 could hide another's write.
    fn is_intact(&self) -> bool {
        // SAFETY: the word lies in the block.
        self.holds_stamp(|word| unsafe { Word::at(self.block.add(word)) }.load(Order::Relaxed))
    }

    fn holds_stamp(&self, load: impl Fn(usize) -> u64) -> bool {
        (0..self.words).fold(0, |wrong, word| wrong | (load(word) ^ self.stamp.0)) == 0
    }
}

/// Loads a word from each sector of the cache line that `block` starts in.
///
/// # Safety
/// `block` lies in a heap's pages, which are whole lines.
unsafe fn load_line(block: *mut u64) -> [u64; LINE_BYTES / SECTOR_BYTES] {
    let line = block.map_addr(|address| address & !(LINE_BYTES - 1));
    // SAFETY: the caller's contract.
    core::array::from_fn(|sector| unsafe { line.byte_add(sector * SECTOR_BYTES).read() })
}

fn fold(line: [u64; LINE_BYTES / SECTOR_BYTES]) -> u64 {
    line.into_iter().fold(0, |all, word| all ^ word)
}

/// Each thread takes a block and gives up the one before, until its time is over.
// The limit keeps 1,024 threads resident on each multiprocessor, as the host expects.
#[kernel(max_registers = 64)]
pub unsafe fn hand_over(heap: Heap, plan: Plan, out: *mut Counts) {
    let (mut counts, mut held) = (Counts::default(), None);
    let start = thread::clock();
    // Warps of one multiprocessor start at different approaches.
    let mut step = thread::index_1d() / 64;
    loop {
        let is_over = thread::clock().wrapping_sub(start) > plan.cycles;
        let taken = match is_over {
            true => None,
            false => Owned::take(&heap, plan, step, &mut counts),
        };
        if let Some(older) = core::mem::replace(&mut held, taken) {
            older.give_up(&heap, plan, &mut counts);
        }
        if is_over {
            break;
        }
        step = step.wrapping_add(1);
    }
    // SAFETY: the launch passes the counts, and every field is a `u64`.
    unsafe { accumulate(out, &counts) }
}
