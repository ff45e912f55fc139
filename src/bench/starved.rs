//! Times churn beside one thread that keeps getting null, and without it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use slabheap::{Grid, Space, Stream};
use slabheap_device::write::Pattern;
use slabheap_kernels::audit::Tally;
use slabheap_kernels::bench::bench_churn;
use slabheap_kernels::bench::starved::{Requests, keep_asking};
use slabheap_kernels::write::write_fill;

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::residents::Residents;
use super::row::{Measurement, Row, microseconds, ratio};
use super::settings::Settings;
use super::timer::Rounds;
use crate::blocks::ensure_served;
use crate::report::Report;
use crate::size::SizeRange;

/// The heap is filled with this many blocks, of which a random half is freed.
const PARTS: usize = 256;

/// The thread asks for this many parts: far less than is free, but more than lies together. So no
/// count of free bytes can refuse it.
const PARTS_ASKED: usize = 32;

/// About 2 s on a GPU.
const PATIENCE_CYCLES: u64 = 4_000_000_000;

/// The CPU back end runs one kernel at a time, so there the thread always uses up its time.
const SIMULATED_PATIENCE_CYCLES: u64 = 1000;

#[derive(Serialize)]
struct Slowdown {
    alone_us: Option<f64>,
    ratio: Option<f64>,
    /// The nulls that the one thread got, over all rounds.
    refused: u64,
}

impl Bench<'_> {
    pub fn starved(&mut self, report: &mut Report) -> Result<()> {
        let settings = self.settings;
        let mut residents = Residents::default();
        let part = SizeRange::fixed((settings.heap / PARTS) as u32);
        self.admit(part, PARTS as u32, &mut residents)?;
        self.thin(&mut residents, 500)?;
        self.map("full, then 50% freed", report)?;

        let (mut alone, mut found, mut refused) = (Rounds::default(), Measurement::default(), 0);
        for round in 0..=settings.rounds {
            let (time, tally) = self.churn_once(bench_churn, settings.threads, round)?;
            alone.push(time);
            found.tally += tally;
        }
        let side_stream = self.rig.device.stream()?;
        for round in 0..=settings.rounds {
            let (time, tally, requests) = self.churn_beside_nulls(&side_stream, round)?;
            ensure!(
                requests.served == 0,
                "{settings}: the starved thread got a block"
            );
            ensure!(
                requests.was_stopped != 0 || self.rig.is_simulated(),
                "{settings}: the starved thread's time ran out before churn ended"
            );
            found.alloc.push(time);
            found.tally += tally;
            refused += requests.refused;
        }

        found.tally += self.evict(&mut residents)?.1;
        let extra = Slowdown {
            alone_us: alone.median().map(microseconds),
            ratio: ratio(found.alloc.median(), alone.median()),
            refused,
        };
        report.row(&Row::new(settings, Slabheap, &found, extra))?;
        report.check(ensure_served(found.tally).context(settings));
        self.check_empty(report);
        Ok(())
    }

    /// One round. The thread has a kernel and a stream of its own, so that its last null is not timed.
    fn churn_beside_nulls(&self, side: &Stream, round: u32) -> Result<(Duration, Tally, Requests)> {
        let (rig, Settings { heap, threads, .. }) = (self.rig, self.settings);
        // Loading a kernel and freeing a buffer wait for the device, so neither is done meanwhile.
        let (ask, set) = (rig.kernel(keep_asking)?, rig.kernel(write_fill)?);
        let stop_word = rig.device.buffer::<u64>(Space::Device, 1)?;
        let mut requests = rig.device.buffer(Space::Device, 1)?;
        // By address, or the two streams would be made to take turns.
        let (stop, one) = (stop_word.address() as *mut u64, Grid::new(1, 1));
        let size = (heap / PARTS * PARTS_ASKED) as u64;
        let cycles = match rig.is_simulated() {
            true => SIMULATED_PATIENCE_CYCLES,
            false => PATIENCE_CYCLES,
        };

        let mut time = Duration::ZERO;
        let tally = rig.collect(|out| {
            rig.device.synchronize()?;
            // SAFETY: the stop word outlives the wait below, which no error skips.
            unsafe { ask.launch(side, one, (&self.heap, size, stop, cycles, &mut requests)) }?;
            let timed = self.time_churn(bench_churn, threads, round, out);
            let arguments = (stop.cast::<u32>(), 1, Pattern::value(1));
            // SAFETY: as above.
            let stopped = unsafe { set.launch(&rig.stream, one, arguments) };
            rig.device.synchronize().and(stopped)?;
            time = timed?;
            Ok(())
        })?;
        Ok((time, tally, requests.to_vec()?[0]))
    }
}
