//! Times the write kernels on the device's clock.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use slabheap::{Grid, Space};
use slabheap_device::write::{Mismatches, Pattern, threads_for};
use slabheap_kernels::write;

use crate::bench::settings::Workload;
use crate::bench::timer::{Rounds, Timer};
use crate::blocks::Rig;
use crate::report::{Report, rounded};

#[derive(Serialize)]
struct Row {
    workload: Workload,
    operation: &'static str,
    size: usize,
    threads: Option<u64>,
    gb_per_s: f64,
    /// The bandwidth over the memset's.
    of_memset: f64,
}

pub fn run(rig: &Rig, rounds: u32, report: &mut Report) -> Result<()> {
    let size = if rig.is_simulated() {
        256 << 10
    } else {
        (1 << 30).min(rig.device.total_memory() / 4)
    };
    let mut words = rig
        .device
        .buffer::<u32>(Space::Device, size / size_of::<u32>())?;
    let mut mismatches = rig.device.buffer::<Mismatches>(Space::Device, 1)?;
    let (stream, len) = (&rig.stream, words.len() as u64);
    let (fill, verify) = (
        rig.kernel(write::write_fill)?,
        rig.kernel(write::write_verify)?,
    );

    let timer = Timer::new(rig)?;
    timer.wake_clocks()?;
    let mut memset = None;
    let mut measure =
        |operation, grid: Option<Grid>, queue: &mut dyn FnMut() -> slabheap::Result<()>| {
            let mut times = Rounds::default();
            for _ in 0..=rounds {
                times.push(timer.time(&mut *queue)?);
            }
            let bandwidth = size as f64 / times.median().context("no rounds")?.as_secs_f64();
            report.row(&Row {
                workload: Workload::Host,
                operation,
                size,
                threads: grid.map(|grid| grid.thread_count()),
                gb_per_s: rounded(bandwidth / 1e9, 1),
                of_memset: rounded(bandwidth / *memset.get_or_insert(bandwidth), 3),
            })
        };

    // A fill with words is one call of the driver's 32-bit memset.
    measure("memset", None, &mut || words.fill_on(stream, 0x0102_0304))?;
    // As many threads as are resident at once, and as many as the kernels ask for.
    for grid in [rig.grid_sharing(len), Grid::covering(threads_for(len), 256)] {
        for (operation, pattern) in [
            ("fill with a value", Pattern::value(0x0506_0708)),
            ("fill with a pattern", Pattern::positional(1)),
        ] {
            // SAFETY: the buffer has `len` words.
            measure(operation, Some(grid), &mut || unsafe {
                fill.launch(stream, grid, (&mut words, len, pattern))
            })?;
        }
        // SAFETY: the buffer has `len` words, and there is one report.
        measure("verify", Some(grid), &mut || unsafe {
            verify.launch(
                stream,
                grid,
                (&words, len, Pattern::positional(1), &mut mismatches),
            )
        })?;
    }
    let wrong = mismatches.to_vec()?[0].count();
    ensure!(wrong == 0, "verifying found {wrong} wrong words");
    Ok(())
}
