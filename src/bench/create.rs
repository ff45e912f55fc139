//! Times the creation of a heap, beside the driver's plain allocation of as many bytes.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use slabheap::{Buffer, Space};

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
    // The driver may finish an allocation only when it is first used.
    let written = || {
        let mut buffer: Buffer<u8> = plain()?;
        buffer.slice_mut(..1)?.fill(0)?;
        Ok(buffer)
    };
    let [mut heaps, mut allocations, mut used] = <[Lifetimes; 3]>::default();
    // In turns, so that a drift in the driver's speed falls on all alike.
    for _ in 0..=settings.rounds {
        heaps.time(rig, || rig.heap(size))?;
        allocations.time(rig, plain)?;
        used.time(rig, written)?;
    }
    for (allocator, times) in [
        ("slabheap", heaps),
        ("driver", allocations),
        ("driver, one byte written", used),
    ] {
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
