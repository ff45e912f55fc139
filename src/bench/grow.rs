//! Times one kernel that takes a growing heap from empty, beside the same kernel on a fixed heap.

use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::row::{Measurement, Row, microseconds};
use super::timer::Rounds;
use crate::blocks::{Stamps, ensure_served};
use crate::report::{Report, rounded};
use crate::size;

#[derive(Serialize)]
struct Growth {
    fixed_us: Option<f64>,
    /// Device memory, at first and after trimming.
    new: String,
    trimmed: String,
    /// The most of any round.
    mapped_over_live: f64,
    create_us: Option<f64>,
    trim_us: Option<f64>,
}

impl Bench<'_> {
    /// Each round has a new growing heap.
    pub fn grow(&mut self, report: &mut Report) -> Result<()> {
        let (rig, settings) = (self.rig, self.settings);
        let fixed = self.on_fresh_heap()?;
        let mut blocks = rig.blocks(settings.threads, settings.size.draw(0))?;
        let (mut found, mut create, mut trim) =
            (Measurement::default(), Rounds::default(), Rounds::default());
        let (mut new, mut trimmed, mut mapped_over_live) = (0, 0, 0_f64);
        for _ in 0..=settings.rounds {
            let start = Instant::now();
            let heap = rig.device.growing_heap()?;
            create.push(start.elapsed());
            self.heap = heap;
            new = self.heap.stats()?.mapped_bytes;

            found.alloc.push(self.allocate(Slabheap, &mut blocks)?);
            // SAFETY: just allocated.
            unsafe {
                found.tally += rig.stamp(&blocks, Stamps::FirstAndLast)?;
                found.tally += rig.verify(&blocks, Stamps::FirstAndLast)?;
            }
            let stats = self.heap.stats()?;
            mapped_over_live =
                mapped_over_live.max(stats.mapped_bytes as f64 / stats.live_bytes as f64);
            self.map("grown", report)?;
            // SAFETY: as above.
            found
                .free
                .push(unsafe { self.free(Slabheap, &blocks.table) }?);

            let start = Instant::now();
            self.heap.trim()?;
            trim.push(start.elapsed());
            trimmed = self.heap.stats()?.mapped_bytes;
            self.check_empty(report);
        }
        let extra = Growth {
            fixed_us: fixed.alloc.median().map(microseconds),
            new: size::spell(new as usize),
            trimmed: size::spell(trimmed as usize),
            mapped_over_live: rounded(mapped_over_live, 3),
            create_us: create.median().map(microseconds),
            trim_us: trim.median().map(microseconds),
        };
        report.row(&Row {
            heap: None,
            ..Row::new(settings, Slabheap, &found, extra)
        })?;
        report.check(ensure_served(found.tally).context(settings));
        Ok(())
    }
}
