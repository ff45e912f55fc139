//! Times the request that finds a heap full, which must first rule out free memory anywhere in it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::residents::Residents;
use super::row::{Measurement, Row, microseconds};
use super::settings::Settings;
use super::timer::Rounds;
use crate::blocks::ensure_sound;
use crate::report::Report;

/// The last blocks that fit, which are asked for one launch at a time.
const LAST_BLOCKS: u64 = 256;

/// Bounds those launches, should the heap hold more than it did the first time.
const MOST_LAUNCHES: u64 = 16 * LAST_BLOCKS;

#[derive(Serialize)]
struct Times {
    blocks: u64,
    /// The search for free memory may also fall on a request that it then serves.
    slowest_served_us: f64,
    first_null_us: Option<f64>,
    next_null_us: Option<f64>,
}

impl Bench<'_> {
    pub fn first_null(&mut self, report: &mut Report) -> Result<()> {
        let Settings { size, rounds, .. } = self.settings;
        let (mut residents, mut found) = (Residents::default(), Measurement::default());
        // Only a null tells how many blocks fit, so that takes a fill of its own.
        let capacity = self.fill(size, &mut residents)?.1.blocks;
        found.tally += self.evict(&mut residents)?.1;
        self.renew_heap()?;
        found.tally +=
            self.admit_many(size, capacity.saturating_sub(LAST_BLOCKS), &mut residents)?;
        ensure!(
            found.tally.nulls == 0,
            "{}: a null came over {LAST_BLOCKS} blocks before the heap was full",
            self.settings
        );

        let (mut slowest_served, mut nulls) = (Duration::ZERO, Rounds::default());
        while found.tally.nulls <= rounds.into() {
            ensure!(
                residents.count() < capacity + MOST_LAUNCHES,
                "{}: the second fill got far more than the first",
                self.settings
            );
            let (time, tally) = self.admit(size, 1, &mut residents)?;
            match tally.nulls {
                0 => slowest_served = slowest_served.max(time),
                _ => nulls.push(time),
            }
            found.tally += tally;
            ensure_sound(tally).context(self.settings)?;
        }
        self.map("full", report)?;

        let extra = Times {
            blocks: residents.count(),
            slowest_served_us: microseconds(slowest_served),
            first_null_us: nulls.cold().map(microseconds),
            next_null_us: nulls.median().map(microseconds),
        };
        found.tally += self.evict(&mut residents)?.1;
        report.row(&Row::new(self.settings, Slabheap, &found, extra))?;
        report.check(ensure_sound(found.tally).context(self.settings));
        self.check_empty(report);
        Ok(())
    }
}
