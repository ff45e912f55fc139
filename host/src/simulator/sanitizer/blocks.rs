//! The blocks that watched kernels have allocated, live or freed. Like the heaps that they lie in,
//! they outlast launches and may be shared between devices.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Witness;

/// By the address of the first guard.
static BLOCKS: Mutex<BTreeMap<usize, Block>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Block {
    pub bytes: Range<usize>,
    /// So many bytes on each side are no other block's.
    pub guard: usize,
    pub allocation: Arc<Witness>,
    pub free: Option<Arc<Witness>>,
}

/// What is known of an address.
pub enum Known {
    /// It is in a block or its guards.
    Block(Block),
    /// No block is known in this range around it.
    Nothing(Range<usize>),
}

impl Block {
    fn extent(&self) -> Range<usize> {
        self.bytes.start - self.guard..self.bytes.end + self.guard
    }
}

fn remove_within(blocks: &mut BTreeMap<usize, Block>, range: Range<usize>) {
    while let Some((&start, block)) = blocks.range(..range.end).next_back()
        && block.extent().end > range.start
    {
        blocks.remove(&start);
    }
}

/// Forgets the blocks in memory that has been given back.
pub(crate) fn forget(range: Range<usize>) {
    remove_within(&mut BLOCKS.lock(), range);
}

/// Replaces those that lay there.
pub fn insert(block: Block) {
    let mut blocks = BLOCKS.lock();
    remove_within(&mut blocks, block.extent());
    blocks.insert(block.extent().start, block);
}

pub fn at(address: usize) -> Known {
    let blocks = BLOCKS.lock();
    match blocks.range(..=address).next_back() {
        Some((_, block)) if address < block.extent().end => Known::Block(block.clone()),
        before => {
            let next = blocks.range(address..).next().map(|(&start, _)| start);
            Known::Nothing(before.map_or(0, |(_, it)| it.extent().end)..next.unwrap_or(usize::MAX))
        }
    }
}

/// The live block that starts at `start`.
pub fn live(start: usize) -> Option<Block> {
    match at(start) {
        Known::Block(block) if block.bytes.start == start && block.free.is_none() => Some(block),
        _ => None,
    }
}
