//! Long-lived blocks, among which a workload runs.

use std::time::Duration;

use anyhow::{Context, Result};
use slabheap_kernels::audit::{GRANULE, Tally};

use super::Bench;
use super::allocator::Allocator::Slabheap;
use crate::blocks::{Blocks, Stamps};
use crate::size::SizeRange;

/// The threads in a launch once the heap is nearly full.
const LAST_BATCH: u32 = 2048;

/// The most threads in a launch that is not timed.
const LARGEST_BATCH: u64 = 1 << 22;

/// Live blocks, all stamped, in the batches that allocated them.
#[derive(Default)]
pub struct Residents {
    batches: Vec<Batch>,
    /// How often blocks have been added, and how often thinned. Each time has its own draws.
    admissions: u32,
    thinnings: u32,
}

struct Batch {
    blocks: Blocks,
    /// How many are still live, and the bytes that were asked for those.
    count: u64,
    bytes: u64,
}

impl Residents {
    pub fn count(&self) -> u64 {
        self.batches.iter().map(|batch| batch.count).sum()
    }

    /// The bytes that were asked for.
    pub fn bytes(&self) -> u64 {
        self.batches.iter().map(|batch| batch.bytes).sum()
    }

    pub fn tables(&self) -> impl Iterator<Item = &Blocks> {
        self.batches.iter().map(|batch| &batch.blocks)
    }

    pub fn absorb(&mut self, others: Self) {
        self.batches.extend(others.batches);
    }
}

impl Bench<'_> {
    /// Times a launch that asks for `len` more residents.
    pub fn admit(
        &self,
        size: SizeRange,
        len: u32,
        residents: &mut Residents,
    ) -> Result<(Duration, Tally)> {
        let mut blocks = self.rig.blocks(len, size.draw(!residents.admissions))?;
        residents.admissions += 1;
        let time = self.allocate(Slabheap, &mut blocks)?;
        // SAFETY: just allocated.
        let tally = unsafe { self.rig.stamp(&blocks, Stamps::FirstAndLast) }?;
        let (count, bytes) = (tally.blocks, tally.bytes);
        residents.batches.push(Batch {
            blocks,
            count,
            bytes,
        });
        Ok((time, tally))
    }

    /// Asks for `count` more residents, in as many launches as that takes.
    pub fn admit_many(
        &self,
        size: SizeRange,
        count: u64,
        residents: &mut Residents,
    ) -> Result<Tally> {
        let mut total = Tally::default();
        for done in (0..count).step_by(LARGEST_BATCH as usize) {
            let len = (count - done).min(LARGEST_BATCH) as u32;
            total += self.admit(size, len, residents)?.1;
        }
        Ok(total)
    }

    /// Allocates batches until over half of one gets null.
    pub fn fill(&self, size: SizeRange, residents: &mut Residents) -> Result<(Duration, Tally)> {
        let (heap, threads) = (self.settings.heap as u64, self.settings.threads);
        let (mut total_time, mut total) = (Duration::ZERO, Tally::default());
        loop {
            let room = heap.checked_sub(residents.bytes());
            let room = room.context("the heap gave more bytes than it has")?;
            let len = match total.nulls {
                0 => room / u64::from(size.max).max(GRANULE) / 32,
                _ => 0,
            };
            let len = len.max(LAST_BATCH.into()).min(threads.into()) as u32;
            let (time, tally) = self.admit(size, len, residents)?;
            total_time += time;
            total += tally;
            if tally.blocks * 2 < len.into() {
                return Ok((total_time, total));
            }
        }
    }

    /// Frees a random `per_mille` of the residents, and counts them.
    pub fn thin(&self, residents: &mut Residents, per_mille: u32) -> Result<Tally> {
        let (mut total, seed) = (Tally::default(), residents.thinnings);
        residents.thinnings += 1;
        for batch in &mut residents.batches {
            // SAFETY: residents are live.
            let freed = unsafe {
                self.rig
                    .thin(&self.heap, &mut batch.blocks, per_mille, seed)
            }?;
            batch.count = batch.count.saturating_sub(freed.blocks);
            batch.bytes = batch.bytes.saturating_sub(freed.bytes);
            total += freed;
        }
        residents.batches.retain(|batch| batch.count > 0);
        Ok(total)
    }

    /// Checks the residents and frees them all. Returns the time to free and what was found.
    pub fn evict(&self, residents: &mut Residents) -> Result<(Duration, Tally)> {
        let residents = std::mem::take(residents);
        let mut found = self.rig.overlaps(self.settings.heap, residents.tables())?;
        let mut time = Duration::ZERO;
        for blocks in residents.tables() {
            // SAFETY: residents are live, and these are not used again.
            unsafe {
                found += self.rig.verify(blocks, Stamps::FirstAndLast)?;
                time += self.free(Slabheap, &blocks.table)?;
            }
        }
        Ok((time, found))
    }
}
