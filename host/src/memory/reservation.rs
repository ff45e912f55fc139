//! A range of device addresses, of which only parts have memory behind them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::driver::{GRANULARITY, Handle};
use crate::{Device, Error, Result, Space};

/// A driver unmaps only whole mappings, so a longer one would keep more from being trimmed.
const LONGEST_MAPPING: u64 = 128 << 20;

/// Its ranges are offsets from [`address`](Self::address).
pub(crate) struct Reservation {
    device: Device,
    /// What the driver reserved, which has room to align the rest.
    whole: Range<u64>,
    pub address: u64,
    /// The end and the memory of each mapping, by its start.
    mappings: BTreeMap<u64, (u64, Handle)>,
}

impl Reservation {
    pub fn new(device: &Device, bytes: u64, align: u64) -> Result<Self> {
        let start = device.driver().reserve(bytes + align)?;
        let start = start.ok_or(Error::device_full(bytes))?;
        Ok(Self {
            device: device.clone(),
            whole: start..start + bytes + align,
            address: start.next_multiple_of(align),
            mappings: BTreeMap::new(),
        })
    }

    /// In order of address.
    pub fn mappings(&self) -> impl Iterator<Item = Range<u64>> {
        self.mappings.iter().map(|(&start, &(end, _))| start..end)
    }

    pub fn mapped_bytes(&self) -> u64 {
        self.mappings().map(|it| it.end - it.start).sum()
    }

    /// The parts of `range` with no memory.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut start) = (Vec::new(), range.start);
        for mapping in self.mappings().chain(std::iter::once(range.end..range.end)) {
            let gap = start..mapping.start.min(range.end);
            gaps.extend((!gap.is_empty()).then_some(gap));
            start = start.max(mapping.end);
        }
        gaps
    }

    /// Maps what is missing of `ranges`: all of it, or none if the device has too little.
    pub fn map(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<bool> {
        let mut made = Vec::new();
        for range in ranges {
            let start = range.start / GRANULARITY * GRANULARITY;
            for gap in self.gaps(start..range.end.next_multiple_of(GRANULARITY)) {
                for start in gap.clone().step_by(LONGEST_MAPPING as usize) {
                    match self.map_one(start..gap.end.min(start + LONGEST_MAPPING)) {
                        Ok(true) => made.push(start),
                        failure => {
                            for start in made {
                                // SAFETY: nothing knows of it yet.
                                unsafe { self.unmap(start) }?;
                            }
                            return failure;
                        }
                    }
                }
            }
        }
        Ok(true)
    }

    fn map_one(&mut self, range: Range<u64>) -> Result<bool> {
        let bytes = range.end - range.start;
        // SAFETY: the range is reserved, and a gap.
        let memory = unsafe { self.device.driver().map(self.address + range.start, bytes) }?;
        if let Some(memory) = memory {
            self.mappings.insert(range.start, (range.end, memory));
            self.device
                .allocators()
                .counter(Space::Device)
                .add(bytes as usize);
        }
        Ok(memory.is_some())
    }

    /// Gives back the mapping at `start`.
    ///
    /// # Safety
    /// Nothing uses it any more.
    pub unsafe fn unmap(&mut self, start: u64) -> Result<()> {
        if let Some((end, memory)) = self.mappings.remove(&start) {
            // SAFETY: the caller's contract.
            unsafe { (self.device.driver()).unmap(self.address + start, end - start, memory) }?;
            (self.device.allocators().counter(Space::Device)).subtract((end - start) as usize);
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let _relaxed = self.device.driver().relax_capture();
        // SAFETY: the allocation that held this has waited for the work on it.
        unsafe {
            while let Some(start) = self.mappings.keys().next().copied() {
                let _ = self.unmap(start);
            }
            let bytes = self.whole.end - self.whole.start;
            let _ = self.device.driver().unreserve(self.whole.start, bytes);
        }
    }
}
