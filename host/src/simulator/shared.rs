//! A simulated block's shared memory.

use std::collections::BTreeMap;

/// The arrays that the block's threads have asked for, by their places in the source.
#[derive(Default)]
pub(super) struct SharedMemory(BTreeMap<usize, Vec<u8>>);

impl SharedMemory {
    /// The address of the array for `site`. It starts as rubbish, as on a GPU.
    pub fn array(&mut self, site: usize, size: usize, align: usize) -> u64 {
        let bytes = self
            .0
            .entry(site)
            .or_insert_with(|| vec![0xcd; size + align]);
        let start = bytes.as_mut_ptr().expose_provenance();
        start.next_multiple_of(align) as u64
    }
}
