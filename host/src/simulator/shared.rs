//! A simulated block's shared memory.

use std::collections::BTreeMap;
use std::ops::Range;

/// Keeps an access just outside an array from landing in anything else.
const MARGIN: usize = 1024;

/// The arrays that the block's threads have asked for, by their places in the source.
#[derive(Default)]
pub(super) struct SharedMemory(BTreeMap<usize, (Vec<u8>, Range<usize>)>);

impl SharedMemory {
    /// The address of the array for `site`. It starts as rubbish, as on a GPU.
    pub fn array(&mut self, site: usize, size: usize, align: usize) -> u64 {
        let (_, array) = self.0.entry(site).or_insert_with(|| {
            let mut bytes = vec![0xcd; MARGIN + align + size + MARGIN];
            let start = (bytes.as_mut_ptr().expose_provenance() + MARGIN).next_multiple_of(align);
            (bytes, start..start + size)
        });
        array.start as u64
    }

    pub fn arrays(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.values().map(|(_, array)| array.clone())
    }
}
