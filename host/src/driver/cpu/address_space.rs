//! What a driver remembers of each allocation. Like a GPU's, this address space spans the process.

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use parking_lot::Mutex;

use super::{DEVICE_COUNT, TOTAL_MEMORY, pointer};
use crate::driver::Kind;
use crate::simulator::{Allocation, forget_blocks};
use crate::{Coherence, Location};

/// Fresh memory starts with this much rubbish, so that relying on zeros fails here too.
const SCRIBBLED_BYTES: usize = 256 << 10;

pub(super) static ADDRESS_SPACE: Mutex<AddressSpace> = Mutex::new(AddressSpace {
    regions: BTreeMap::new(),
    pages: BTreeMap::new(),
    device_bytes: [0; DEVICE_COUNT],
});

pub(super) struct AddressSpace {
    /// By first address.
    regions: BTreeMap<u64, Region>,
    /// By page number, for the managed pages that were ever advised, prefetched or queried.
    pages: BTreeMap<u64, Page>,
    device_bytes: [usize; DEVICE_COUNT],
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub kind: Kind,
    pub coherence: Coherence,
    pub device: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub(super) struct Page {
    pub read_mostly: bool,
    pub preferred_location: Option<Location>,
    pub accessed_by: BTreeSet<Location>,
    pub last_prefetch_location: Option<Location>,
}

/// The last allocation that starts at or before `address`, and the next one.
pub(super) fn neighbours(address: usize) -> [Option<Allocation>; 2] {
    let (space, address) = (ADDRESS_SPACE.lock(), address as u64);
    let before = space.regions.range(..=address).next_back();
    let after = space.regions.range((Excluded(address), Unbounded)).next();
    [before, after].map(|found| {
        found.map(|(&start, region)| Allocation {
            bytes: start as usize..start as usize + region.bytes,
            is_shared_with_host: region.device_bytes() == 0,
        })
    })
}

impl Region {
    fn layout(&self) -> Option<Layout> {
        Some(
            Layout::from_size_align(self.bytes, slabheap_device::layout::MAX_ALIGN)
                .ok()?
                .pad_to_align(),
        )
    }

    fn device_bytes(&self) -> usize {
        if matches!(self.kind, Kind::Device) {
            self.bytes
        } else {
            0
        }
    }
}

impl AddressSpace {
    pub fn free_bytes(&self, device: usize) -> usize {
        TOTAL_MEMORY - self.device_bytes[device]
    }

    /// Backs a region of at least one byte with host memory.
    pub fn allocate(&mut self, region: Region) -> Option<u64> {
        let allocate = || {
            // SAFETY: the size is not 0.
            let memory = unsafe { alloc::alloc(region.layout()?) };
            (!memory.is_null()).then(|| memory.expose_provenance() as u64)
        };
        // SAFETY: that gives the region's bytes.
        unsafe { self.add(region, allocate) }
    }

    /// Enters a region, if its device has room and `obtain` gives its address.
    ///
    /// # Safety
    /// The region's bytes at that address are new, and writable.
    pub unsafe fn add(
        &mut self,
        region: Region,
        obtain: impl FnOnce() -> Option<u64>,
    ) -> Option<u64> {
        if region.device_bytes() > self.free_bytes(region.device) {
            return None;
        }
        let address = obtain()?;
        // SAFETY: the caller's contract.
        unsafe { pointer::<u8>(address).write_bytes(0xCD, region.bytes.min(SCRIBBLED_BYTES)) };
        self.device_bytes[region.device] += region.device_bytes();
        self.regions.insert(address, region);
        Some(address)
    }

    /// Frees the region that [`allocate`](Self::allocate) put at `address`, and returns its size.
    ///
    /// # Safety
    /// Nothing uses the region any more.
    pub unsafe fn free(&mut self, address: u64) -> Option<usize> {
        let region = self.remove(address)?;
        // SAFETY: allocated above with this layout.
        unsafe { alloc::dealloc(pointer(address), region.layout()?) };
        Some(region.bytes)
    }

    /// Forgets the region that starts at `address`.
    pub fn remove(&mut self, address: u64) -> Option<Region> {
        let region = self.regions.remove(&address)?;
        self.device_bytes[region.device] -= region.device_bytes();
        forget_blocks(address as usize..address as usize + region.bytes);
        let pages = page_numbers(address..address + region.bytes as u64);
        self.pages.extract_if(pages, |_, _| true).for_each(drop);
        Some(region)
    }

    /// The region that holds `address`, and its addresses.
    pub fn find(&self, address: u64) -> Option<(Range<u64>, Region)> {
        let (&start, &region) = self.regions.range(..=address).next_back()?;
        let addresses = start..start + region.bytes as u64;
        addresses.contains(&address).then_some((addresses, region))
    }

    /// Every page that `range` touches.
    pub fn pages(&mut self, range: Range<u64>) -> impl Iterator<Item = &mut Page> {
        let numbers = page_numbers(range);
        for number in numbers.clone() {
            self.pages.entry(number).or_default();
        }
        self.pages.range_mut(numbers).map(|(_, page)| page)
    }
}

fn page_numbers(range: Range<u64>) -> Range<u64> {
    let page = page_size::get() as u64;
    range.start / page..range.end.div_ceil(page)
}
