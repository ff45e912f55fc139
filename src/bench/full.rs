//! The workloads that fill the heap: fill, sieve, holes, crowded and exhausted.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use slabheap_kernels::audit::Tally;

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::residents::Residents;
use super::row::{Measurement, Row, microseconds, ratio};
use super::settings::Workload;
use crate::Refusal;
use crate::blocks::{ensure_served, ensure_sound};
use crate::report::{Report, rounded};
use crate::size::SizeRange;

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
    /// Fill and sieve: fills the heap, frees all or most of it, and sees how much comes back.
    pub fn refill(&mut self, report: &mut Report) -> Result<()> {
        let settings = self.settings;
        let utilisation = |tally: Tally| rounded(tally.bytes as f64 / settings.heap as f64, 4);
        let mut residents = Residents::default();
        let mut found = Measurement::default();

        let (alloc_time, first) = self.fill(settings.size, &mut residents)?;
        let (freed, other) = if settings.workload == Workload::Sieve {
            let freed = self.thin(&mut residents, 900)?;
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
            let holes = self.thin(&mut residents, percent * 10)?.blocks;
            // New draws from a range do not match the holes one for one.
            let fitting = holes / if settings.size.is_fixed() { 1 } else { 2 };
            ensure!(
                fitting > 0,
                Refusal::new("the heap holds too few blocks of that size")
            );
            settings.threads = fitting.min(settings.threads.into()) as u32;
        }

        self.settings = settings;
        let mut found = self.allocate_and_free(Slabheap, residents.tables())?;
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
        let extra = Slowdown {
            fresh_us: fresh_time.map(microseconds),
            ratio: ratio(found.alloc.median(), fresh_time),
        };
        report.row(&Row::new(settings, Slabheap, &found, extra))?;
        let fresh_verdict = fresh.map_or(Ok(()), |fresh| ensure_served(fresh.tally));
        report.check(verdict.and(fresh_verdict).context(settings));
        self.check_empty(report);
        Ok(())
    }

    /// Checks that the heap is empty, resets it, and measures it.
    pub fn on_fresh_heap(&mut self) -> Result<Measurement> {
        self.renew_heap()?;
        self.allocate_and_free(Slabheap, [])
    }
}

/// A heap that gave null for a size, with no free since, must go on giving null for it.
fn ensure_refused(tally: Tally) -> Result<()> {
    ensure!(tally.blocks == 0, "the heap gave null before it was full");
    ensure_sound(tally)
}
