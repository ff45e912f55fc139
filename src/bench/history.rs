//! The workloads that ask what a heap's past costs it: history in time, and aged in space.

use anyhow::{Context, Result};
use serde::Serialize;

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::residents::Residents;
use super::row::{Measurement, Row, microseconds, ratio};
use crate::blocks::ensure_served;
use crate::report::{Report, rounded};
use crate::size::SizeRange;

/// The size of each phase before the timed one.
const PHASES: [u32; 5] = [1024, 64, 4096, 256, 65_536];

/// The most blocks in a phase, for each timed thread.
const PHASE_BLOCKS: u64 = 64;

#[derive(Serialize)]
struct Slowdown {
    survivors: u64,
    fresh_us: Option<f64>,
    ratio: Option<f64>,
    /// The first round meets the heap as the phases left it, and may tidy it for the others.
    cold_ratio: Option<f64>,
}

#[derive(Serialize)]
struct Room {
    rounds: u32,
    live_share: f64,
    largest_block: u32,
    largest_share: f64,
}

impl Bench<'_> {
    /// Times requests after phases of other sizes that each leave one block in 1,000, beside the
    /// same requests to a new heap.
    pub fn history(&mut self, report: &mut Report) -> Result<()> {
        let settings = self.settings;
        let mut survivors = Residents::default();
        for size in PHASES {
            let len = settings.heap as u64 * 3 / 4 / u64::from(size);
            let len = len.min(u64::from(settings.threads) * PHASE_BLOCKS);
            let mut phase = Residents::default();
            // A phase needs only to spread over the heap, so its nulls are no failure.
            self.admit(SizeRange::fixed(size), len.min(1 << 30) as u32, &mut phase)?;
            self.thin(&mut phase, 999)?;
            survivors.absorb(phase);
        }
        self.map("after the phases", report)?;

        let count = survivors.count();
        let mut found = self.allocate_and_free(Slabheap, survivors.tables())?;
        found.tally += self.evict(&mut survivors)?.1;
        let fresh = self.on_fresh_heap()?;
        let extra = Slowdown {
            survivors: count,
            fresh_us: fresh.alloc.median().map(microseconds),
            ratio: ratio(found.alloc.median(), fresh.alloc.median()),
            cold_ratio: ratio(found.alloc.cold(), fresh.alloc.cold()),
        };
        report.row(&Row::new(settings, Slabheap, &found, extra))?;
        let verdict = ensure_served(found.tally).and(ensure_served(fresh.tally));
        report.check(verdict.context(settings));
        self.check_empty(report);
        Ok(())
    }

    /// Replaces a random quarter of the blocks in each round, then finds the largest block that the
    /// heap will give.
    pub fn aged(&mut self, report: &mut Report) -> Result<()> {
        let settings = self.settings;
        let (mut residents, mut found) = (Residents::default(), Measurement::default());
        found.tally += self
            .admit(settings.size, settings.threads, &mut residents)?
            .1;
        for _ in 0..settings.rounds {
            let freed = self.thin(&mut residents, 250)?.blocks as u32;
            found.tally += self.admit(settings.size, freed, &mut residents)?.1;
        }
        self.map("after the last round", report)?;

        let share = |bytes: u64| rounded(bytes as f64 / settings.heap as f64, 4);
        let largest_block = self.largest_block()?;
        let extra = Room {
            rounds: settings.rounds,
            live_share: share(residents.bytes()),
            largest_block,
            largest_share: share(largest_block.into()),
        };
        found.tally += self.evict(&mut residents)?.1;
        report.row(&Row::new(settings, Slabheap, &found, extra))?;
        report.check(ensure_served(found.tally).context(settings));
        self.check_empty(report);
        Ok(())
    }

    /// The largest size under 4 GiB that a lone thread gets, by bisection. The heap's statistics
    /// would say only what it ought to get.
    fn largest_block(&self) -> Result<u32> {
        let (mut served, mut refused) = (0, (self.settings.heap as u64).min(1 << 32));
        while served + 1 < refused {
            let size = served.midpoint(refused);
            let mut block = self.rig.blocks(1, SizeRange::fixed(size as u32).draw(0))?;
            self.allocate(Slabheap, &mut block)?;
            match block.table.to_vec()?[0] {
                0 => refused = size,
                _ => served = size,
            }
            // SAFETY: just allocated.
            unsafe { self.free(Slabheap, &block.table) }?;
        }
        Ok(served as u32)
    }
}
