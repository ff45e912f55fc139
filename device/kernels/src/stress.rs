//! The stress test: threads allocate, stamp, trade, verify and free blocks at random.
//!
//! Blocks change hands through a shared table. An entry says where a block lies and, through its
//! key, how large it is and what it holds, so a corrupted block cannot mislead its next holder.

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{Heap, Warp, kernel, thread};

use crate::audit::{GRANULE, accumulate};
use crate::random::{GOLDEN, Sizes, below, mix};

/// What the stress kernels have counted.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counts {
    /// Blocks allocated.
    pub allocations: u64,
    /// Blocks resized.
    pub reallocations: u64,
    /// Blocks freed.
    pub frees: u64,
    /// Requests that gave null.
    pub nulls: u64,
    /// Blocks that were misaligned, too small, not zeroed, or lost their stamp.
    pub mismatches: u64,
}

/// What one launch of [`stress_step`] does.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Plan {
    /// Decides every draw.
    pub seed: u32,
    /// The steps that each thread takes.
    pub steps: u32,
    /// The entries of the table in use. The more there are, the fuller the heap gets.
    pub entries: u32,
}

/// Decides a block's size and alignment by its high bits, and its stamp by all of them.
#[derive(Clone, Copy)]
struct Key(u32);

impl Key {
    const BITS: u32 = 28;
    /// The low bits, which tell apart the blocks of lanes that ask for the same size.
    const OWN_BITS: u32 = 8;

    fn new(shape: u32, own: u32) -> Self {
        let own_mask = (1 << Self::OWN_BITS) - 1;
        Self((shape & !own_mask | own & own_mask) & ((1 << Self::BITS) - 1))
    }

    fn shape(self) -> u32 {
        self.0 >> Self::OWN_BITS
    }

    fn size(self) -> u32 {
        let sizes = match self.shape() % 1024 {
            0 => const { Sizes::new(16 << 10, 1 << 20) },
            1..64 => const { Sizes::new(512, 16 << 10) },
            _ => const { Sizes::new(1, 512) },
        };
        sizes.of(self.shape())
    }

    /// Calls `visit` with the offset and value of each word of the stamp that starts below `end`:
    /// the first, the last, and one at each power of two from a granule up.
    #[inline(always)]
    fn for_each_word(self, end: u32, mut visit: impl FnMut(usize, u32)) {
        let last = (self.size() - 1) & !3;
        let mut offset = 0;
        while offset < end {
            visit(offset as usize, mix(self.0).wrapping_add(offset));
            if offset == last {
                return;
            }
            offset = (offset * 2).max(GRANULE as u32).min(last);
        }
    }
}

/// A stamped block, or none: its distance in granules from the heap's base plus one, then its key.
#[derive(Clone, Copy, PartialEq)]
struct Block(u64);

impl Block {
    const NONE: Self = Self(0);

    fn key(self) -> Key {
        Key(self.0 as u32 & ((1 << Key::BITS) - 1))
    }
}

/// One thread's use of the heap. It owns each block that it is given.
struct Client {
    heap: Heap,
    base: u64,
    counts: Counts,
}

impl Client {
    fn memory(&self, block: Block) -> *mut u8 {
        (self.base + ((block.0 >> Key::BITS) - 1) * GRANULE) as *mut u8
    }

    fn expect(&mut self, holds: bool) {
        self.counts.mismatches += u64::from(!holds);
    }

    /// Checks that the stamped words below `end` hold their value, masked by `mask`.
    ///
    /// # Safety
    /// `memory` is a block of this thread's with at least `end` bytes.
    unsafe fn verify(&mut self, memory: *mut u8, key: Key, end: u32, mask: u32) {
        let mut wrong = 0;
        key.for_each_word(end, |offset, value| {
            // SAFETY: the word starts inside the block, which ends on a granule.
            wrong |= unsafe { memory.add(offset).cast::<u32>().read_volatile() } ^ value & mask;
        });
        self.expect(wrong == 0);
    }

    /// # Safety
    /// `memory` is a block of this thread's, of the key's size.
    unsafe fn stamp(&mut self, memory: *mut u8, key: Key) -> Block {
        key.for_each_word(u32::MAX, |offset, value| {
            // SAFETY: the word starts inside the block, which ends on a granule.
            unsafe { memory.add(offset).cast::<u32>().write_volatile(value) }
        });
        let distance = (memory as u64 - self.base) / GRANULE;
        Block((distance + 1) << Key::BITS | u64::from(key.0))
    }

    /// Allocates a block for `key`, plainly or, as `manner` decides, aligned or zeroed.
    fn allocate(&mut self, key: Key, manner: u32) -> Block {
        let size = key.size();
        let aligned = manner.is_multiple_of(128);
        let zeroed = manner % 128 == 1 && size <= 1024;
        // Up to 64 KiB, and seldom that much.
        let steps = below(mix(manner), 13).min(below(mix(!manner), 13));
        let alignment = GRANULE << if aligned { steps } else { 0 };
        let memory = if zeroed {
            self.heap.malloc_zeroed(size as usize)
        } else {
            self.heap.malloc_aligned(size as usize, alignment as usize)
        };
        if memory.is_null() {
            self.counts.nulls += 1;
            return Block::NONE;
        }
        self.counts.allocations += 1;
        self.expect(memory as u64 & (alignment - 1) == 0);
        // SAFETY: just allocated.
        unsafe {
            if zeroed {
                self.verify(memory, key, size & !3, 0);
            }
            self.stamp(memory, key)
        }
    }

    /// Resizes `block` for `key`, or keeps it if the heap is full.
    ///
    /// # Safety
    /// `block` is this thread's, and not none.
    unsafe fn reallocate(&mut self, block: Block, key: Key) -> Block {
        let size = key.size();
        // SAFETY: the block is this thread's, and so is what it becomes.
        unsafe {
            let memory = self.heap.realloc(self.memory(block), size as usize);
            if memory.is_null() {
                self.counts.nulls += 1;
                return block;
            }
            self.counts.reallocations += 1;
            self.expect(self.heap.usable_size(memory) >= size as usize);
            let kept = size.min(block.key().size()) & !3;
            self.verify(memory, block.key(), kept, u32::MAX);
            self.stamp(memory, key)
        }
    }

    /// Verifies and frees `block`, unless it is none.
    ///
    /// # Safety
    /// `block` is this thread's.
    unsafe fn release(&mut self, block: Block) {
        if block == Block::NONE {
            return;
        }
        let (memory, key) = (self.memory(block), block.key());
        // SAFETY: the caller's contract.
        unsafe {
            self.verify(memory, key, key.size(), u32::MAX);
            self.heap.free(memory);
        }
        self.counts.frees += 1;
    }
}

/// A sequence of random words.
struct Draws(u32);

impl Draws {
    fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(GOLDEN);
        mix(self.0)
    }
}

/// Takes random steps. Each allocates or resizes a block, puts it in the table or keeps it for a
/// while, and verifies and frees the block that it displaces.
///
/// `base` is a multiple of a granule that no block lies below. `table` has `plan.entries` entries,
/// zeroed or left by this kernel, and other launches may be using it.
#[kernel(max_registers = 64)]
pub unsafe fn stress_step(heap: Heap, base: u64, table: *mut u64, plan: Plan, out: *mut Counts) {
    let counts = Counts::default();
    let mut client = Client { heap, base, counts };
    let thread = thread::index_1d();
    let mut own = Draws(mix(plan.seed ^ mix(thread)));
    let mut warp = Draws(mix(!plan.seed ^ mix(thread - Warp::lane())));
    let mut kept = Block::NONE;

    for _ in 0..plan.steps {
        // In some steps a warp's lanes all do the same, and in some up to three quarters sit out.
        let (mood, random) = (warp.next(), own.next());
        let draws = if mood % 4 == 0 { mood } else { random };
        if mood % 8 == 1 && random % 4 < mood >> 30 {
            continue;
        }
        let key = Key::new(mix(draws), random >> 8);
        let action = mix(!draws);
        // The lower an entry, the sooner it is drawn again: lifetimes differ widely.
        let entries = (plan.entries >> (random >> 30 << 1)).max(1);
        // SAFETY: the entry lies in the table.
        let entry = unsafe { Word::at(table.add(below(own.next(), entries) as usize)) };

        let block = if kept != Block::NONE && below(action, 32) == 0 {
            // SAFETY: this thread keeps the block.
            unsafe { client.reallocate(core::mem::replace(&mut kept, Block::NONE), key) }
        } else {
            client.allocate(key, action)
        };
        let mut displaced = block;
        if action & 3 << 8 != 0 {
            displaced = Block(entry.swap(displaced.0, Order::AcqRel));
        }
        if action & 1 << 10 != 0 {
            displaced = core::mem::replace(&mut kept, displaced);
        }
        // SAFETY: each block has one holder, and this thread holds the displaced one.
        unsafe { client.release(displaced) };
    }
    // SAFETY: this thread keeps the block, and the launch passes valid counts.
    unsafe {
        client.release(kept);
        accumulate(out, &client.counts);
    }
}

/// Verifies and frees the blocks in `len` entries that [`stress_step`] has done with.
#[kernel]
pub unsafe fn stress_drain(heap: Heap, base: u64, table: *mut u64, len: u32, out: *mut Counts) {
    let counts = Counts::default();
    let mut client = Client { heap, base, counts };
    // SAFETY: each entry is one thread's, and the launch passes valid counts.
    unsafe {
        for index in thread::share(len as usize) {
            client.release(Block(table.add(index).replace(0)));
        }
        accumulate(out, &client.counts);
    }
}
