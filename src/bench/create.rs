//! Times the creation of a heap, beside the driver's plain allocation of as many bytes.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use slabheap::Space;

use super::row::microseconds;
use super::settings::{Settings, Workload};
use super::timer::Rounds;
use crate::blocks::Rig;
use crate::report::Report;

#[derive(Serialize)]
struct Row {
    workload: Workload,
    size: usize,
    allocator: &'static str,
    cold_us: Option<f64>,
    alloc_us: Option<f64>,
    free_us: Option<f64>,
}

/// Wall-clock times, until the device is idle.
#[derive(Default)]
struct Lifetimes {
    create: Rounds,
    destroy: Rounds,
}

impl Lifetimes {
    fn time<T>(&mut self, rig: &Rig, create: impl FnOnce() -> Result<T>) -> Result<()> {
        let start = Instant::now();
        let created = create()?;
        rig.device.synchronize()?;
        self.create.push(start.elapsed());

        let start = Instant::now();
        drop(created);
        rig.device.synchronize()?;
        self.destroy.push(start.elapsed());
        Ok(())
    }
}

pub fn run(rig: &Rig, settings: Settings, report: &mut Report) -> Result<()> {
    let size = settings.heap;
    // SAFETY: the memory is never read.
    let plain = || Ok(unsafe { rig.device.buffer_uninit::<u8>(Space::Device, size) }?);
    let (mut heaps, mut allocations) = (Lifetimes::default(), Lifetimes::default());
    // In turns, so that a drift in the driver's speed falls on both alike.
    for _ in 0..=settings.rounds {
        heaps.time(rig, || rig.heap(size))?;
        allocations.time(rig, plain)?;
    }
    for (allocator, times) in [("slabheap", heaps), ("driver", allocations)] {
        report.row(&Row {
            workload: settings.workload,
            size,
            allocator,
            cold_us: times.create.cold().map(microseconds),
            alloc_us: times.create.median().map(microseconds),
            free_us: times.destroy.median().map(microseconds),
        })?;
    }
    Ok(())
}
