//! The workloads that fill the heap: fill, sieve, holes, crowded and exhausted.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use slabheap_kernels::audit::{GRANULE, Tally};

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::row::{Measurement, Row, microseconds};
use super::settings::Workload;
use crate::Refusal;
use crate::blocks::{Blocks, Stamps, ensure_live, ensure_served, ensure_sound};
use crate::report::{Report, rounded};
use crate::size::SizeRange;

/// The threads in a launch once the heap is nearly full.
const LAST_BATCH: u32 = 2048;

/// Long-lived blocks, all stamped, in the batches that allocated them.
#[derive(Default)]
struct Residents {
    batches: Vec<Blocks>,
    /// The bytes asked for the blocks that are still live.
    bytes: u64,
}

#[derive(Serialize)]
struct Yield {
    blocks: u64,
    utilisation: f64,
    /// Of the fill with another size.
    other_utilisation: Option<f64>,
    recovered: f64,
}

#[derive(Serialize)]
struct Slowdown {
    fresh_us: Option<f64>,
    ratio: Option<f64>,
}

impl Bench<'_> {
    /// Allocates batches until over half of one gets null.
    fn fill(&self, size: SizeRange, residents: &mut Residents) -> Result<(Duration, Tally)> {
        let (heap, threads) = (self.settings.heap as u64, self.settings.threads);
        let (mut time, mut total) = (Duration::ZERO, Tally::default());
        loop {
            let room = heap.checked_sub(residents.bytes);
            let room = room.context("the heap gave more bytes than it has")?;
            let len = match total.nulls {
                0 => room / u64::from(size.max).max(GRANULE) / 32,
                _ => 0,
            };
            let len = len.max(LAST_BATCH.into()).min(threads.into()) as u32;
            let sizes = size.draw(!(residents.batches.len() as u32));
            let mut blocks = self.rig.blocks(len, sizes)?;
            time += self.allocate(Slabheap, &mut blocks)?;
            // SAFETY: just allocated.
            let tally = unsafe { self.rig.stamp(&blocks, Stamps::FirstAndLast) }?;
            residents.batches.push(blocks);
            residents.bytes += tally.bytes;
            total += tally;
            if tally.blocks * 2 < len.into() {
                return Ok((time, total));
            }
        }
    }

    /// Frees a random `percent` of the residents, and counts them.
    fn thin(&self, residents: &mut Residents, percent: u32) -> Result<Tally> {
        let mut freed = Tally::default();
        for blocks in &mut residents.batches {
            // SAFETY: residents are live.
            freed += unsafe { self.rig.thin(&self.heap, blocks, percent) }?;
        }
        residents.bytes -= freed.bytes;
        Ok(freed)
    }

    /// Checks the residents and frees them all. Returns the time to free and what was found.
    fn evict(&self, residents: &mut Residents) -> Result<(Duration, Tally)> {
        let batches = std::mem::take(residents).batches;
        let mut found = self.rig.overlaps(self.settings.heap, &batches)?;
        let mut time = Duration::ZERO;
        for blocks in &batches {
            // SAFETY: residents are live, and these are not used again.
            unsafe {
                found += self.rig.verify(blocks, Stamps::FirstAndLast)?;
                time += self.free(Slabheap, &blocks.table)?;
            }
        }
        Ok((time, found))
    }

    /// Fill and sieve: fills the heap, frees all or most of it, and sees how much comes back.
    pub fn refill(&mut self, report: &mut Report) -> Result<()> {
        let settings = self.settings;
        let utilisation = |tally: Tally| rounded(tally.bytes as f64 / settings.heap as f64, 4);
        let mut residents = Residents::default();
        let mut found = Measurement::default();

        let (alloc_time, first) = self.fill(settings.size, &mut residents)?;
        let (freed, other) = if settings.workload == Workload::Sieve {
            let freed = self.thin(&mut residents, 90)?;
            self.map("full, then 90% freed", report)?;
            (freed, None)
        } else {
            self.map("full", report)?;
            found.tally += self.evict(&mut residents)?.1;
            let other_size = if settings.size.max < 1024 { 1050 } else { 64 };
            let (_, other) = self.fill(SizeRange::fixed(other_size), &mut residents)?;
            found.tally += self.evict(&mut residents)?.1;
            (first, Some(other))
        };
        let (_, again) = self.fill(settings.size, &mut residents)?;
        let (free_time, last) = self.evict(&mut residents)?;
        for tally in [first, other.unwrap_or_default(), again, last] {
            found.tally += tally;
        }

        let extra = Yield {
            blocks: first.blocks,
            utilisation: utilisation(first),
            other_utilisation: other.map(utilisation),
            recovered: rounded(again.bytes as f64 / freed.bytes as f64, 4),
        };
        report.row(&Row {
            alloc_us: Some(microseconds(alloc_time)),
            free_us: Some(microseconds(free_time)),
            ..Row::new(settings, Slabheap, &found, extra)
        })?;
        report.check(ensure_sound(found.tally).context(settings));
        self.check_empty(report);
        Ok(())
    }

    /// Holes, crowded and exhausted: times requests to a full heap with some share of it freed,
    /// beside the same requests to a fresh one.
    pub fn used_heap(&mut self, report: &mut Report) -> Result<()> {
        let mut settings = self.settings;
        let mut residents = Residents::default();
        let (_, filled) = self.fill(settings.size, &mut residents)?;
        let percent_freed = match settings.workload {
            Workload::Holes => Some(50),
            Workload::Crowded => Some(10),
            _ => None,
        };
        if let Some(percent) = percent_freed {
            let holes = self.thin(&mut residents, percent)?.blocks;
            // New draws from a range do not match the holes one for one.
            let fitting = holes / if settings.size.is_fixed() { 1 } else { 2 };
            ensure!(
                fitting > 0,
                Refusal::new("the heap holds too few blocks of that size")
            );
            settings.threads = fitting.min(settings.threads.into()) as u32;
        }

        self.settings = settings;
        let mut found = self.allocate_and_free(Slabheap, &residents.batches)?;
        let freed = percent_freed.map(|percent| format!("full, then {percent}% freed"));
        self.map(freed.as_deref().unwrap_or("full"), report)?;
        found.tally += self.evict(&mut residents)?.1;
        found.tally.misaligned += filled.misaligned;
        let verdict = match percent_freed {
            // Which draws from a range find a hole is a matter of luck.
            _ if !settings.size.is_fixed() => ensure_sound(found.tally),
            Some(_) => ensure_served(found.tally),
            None => ensure_refused(found.tally),
        };
        let fresh = percent_freed.map(|_| self.on_fresh_heap()).transpose()?;

        let fresh_time = fresh.as_ref().and_then(|fresh| fresh.alloc.median());
        let times = found.alloc.median().zip(fresh_time);
        let extra = Slowdown {
            fresh_us: fresh_time.map(microseconds),
            ratio: times.map(|(used, fresh)| rounded(used.div_duration_f64(fresh), 2)),
        };
        report.row(&Row::new(settings, Slabheap, &found, extra))?;
        let fresh_verdict = fresh.map_or(Ok(()), |fresh| ensure_served(fresh.tally));
        report.check(verdict.and(fresh_verdict).context(settings));
        self.check_empty(report);
        Ok(())
    }

    fn check_empty(&self, report: &mut Report) {
        let empty = ensure_live(&self.heap, 0);
        report.check(empty.with_context(|| format!("after {}", self.settings)));
    }

    /// Checks that the heap is empty, resets it, and measures it.
    fn on_fresh_heap(&mut self) -> Result<Measurement> {
        self.renew_heap()?;
        self.allocate_and_free(Slabheap, &[])
    }
}

/// A heap that gave null for a size, with no free since, must go on giving null for it.
fn ensure_refused(tally: Tally) -> Result<()> {
    ensure!(tally.blocks == 0, "the heap gave null before it was full");
    ensure_sound(tally)
}
