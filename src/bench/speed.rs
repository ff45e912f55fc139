//! The workloads that time a fresh heap: those that have baselines.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use slabheap::{Buffer, Grid, Space};
use slabheap_kernels::audit::{self, Tally};
use slabheap_kernels::bench::CHURN_BLOCKS;

use super::Bench;
use super::allocator::{Allocator, Churn};
use super::row::{Measurement, Row};
use super::settings::{Settings, Workload};
use crate::Refusal;
use crate::blocks::{Blocks, Stamps, ensure_served};
use crate::report::{Report, rounded};

#[derive(Serialize)]
struct Cost {
    /// Compares rows with different numbers of threads.
    ns_per_block: f64,
}

impl Bench<'_> {
    /// Launches each timed kernel with no work, so that loading it stays out of the cold round.
    pub fn warm_up(&self, allocators: &[Allocator]) -> Result<()> {
        let mut none = self.rig.blocks(0, self.settings.size.draw(0))?;
        for &allocator in allocators {
            self.allocate(allocator, &mut none)?;
            // SAFETY: there are no blocks.
            unsafe { self.free(allocator, &none.table) }?;
            if let Some((churn, _)) = allocator.churn_kernels() {
                self.churn_once(churn, 0, 0)?;
            }
            match self.settings.workload {
                Workload::List => drop(self.list(allocator, 0, 0)?),
                Workload::Scratch => drop(self.scratch(allocator, 0, 0)?),
                _ => {}
            }
        }
        self.timer.wake_clocks()
    }

    /// Measures and reports the workload for one allocator, if it can run it. The heap is left as new.
    pub fn speed(
        &mut self,
        allocator: Allocator,
        settings: Settings,
        report: &mut Report,
    ) -> Result<Option<Measurement>> {
        self.settings = settings;
        let Settings {
            threads, rounds, ..
        } = settings;
        let found = match (settings.workload, allocator.churn_kernels()) {
            (Workload::Churn, None) => return Ok(None),
            (Workload::Churn, Some(kernels)) => self.churn(kernels)?,
            (Workload::List, _) => self.list(allocator, threads, rounds)?,
            (Workload::Scratch, _) => self.scratch(allocator, threads, rounds)?,
            _ => self.allocate_and_free(allocator, [])?,
        };
        let ns_per_block = rounded(found.cost(), 4);
        report.row(&Row::new(
            settings,
            allocator,
            &found,
            Cost { ns_per_block },
        ))?;
        if allocator == Allocator::Slabheap {
            report.check(ensure_served(found.tally).context(settings));
            self.map_another_round(report)?;
        }
        if allocator.uses_our_heap() {
            self.renew_heap()?;
        }
        Ok(Some(found))
    }

    /// Draws the map, if one is due, in a round of its own, so that no timed round waits for it.
    pub fn map_another_round(&mut self, report: &mut Report) -> Result<()> {
        if self.map.is_none() {
            return Ok(());
        }
        let (entries, sizes) = (self.entries(), self.settings.size.draw(0));
        let mut blocks = self.rig.blocks(entries, sizes)?;
        self.allocate(Allocator::Slabheap, &mut blocks)?;
        self.map("a block live for each active thread", report)?;
        // SAFETY: just allocated.
        unsafe { self.free(Allocator::Slabheap, &blocks.table) }.map(drop)
    }

    /// Every `1 << shift`th thread takes part.
    fn shift(&self) -> u32 {
        match self.settings.workload {
            Workload::Lane => self.rig.device.warp_width().ilog2(),
            _ => 0,
        }
    }

    /// The threads that take part.
    fn entries(&self) -> u32 {
        self.settings.threads.div_ceil(1 << self.shift())
    }

    pub fn grid(&self, entries: u32) -> Grid {
        let threads = u64::from(entries) << self.shift();
        Grid::covering(threads.max(1), self.settings.block)
    }

    /// Memory for the floor to hand out, and none for an allocator that has its own.
    pub fn floor_memory(&self, allocator: Allocator, bytes: usize) -> Result<Buffer<u8>> {
        let bytes = if allocator == Allocator::Floor {
            bytes
        } else {
            0
        };
        let memory = self.rig.device.buffer(Space::Device, bytes);
        memory.with_context(|| Refusal::new(format!("cannot give the floor {bytes} bytes")))
    }

    /// Times the allocation of a block for each entry.
    pub fn allocate(&self, allocator: Allocator, blocks: &mut Blocks) -> Result<Duration> {
        let (kernel, len) = (
            self.module.kernel(allocator.table_kernels().0)?,
            blocks.len(),
        );
        let arguments = (
            &self.heap,
            &mut blocks.table,
            len,
            blocks.sizes,
            self.shift(),
        );
        // SAFETY: the length is the table's.
        let launch = || unsafe { kernel.launch(&self.rig.stream, self.grid(len), arguments) };
        self.timer.time(launch)
    }

    /// Times the freeing of the blocks in `table`.
    ///
    /// # Safety
    /// They are live, and from `allocator`.
    pub unsafe fn free(&self, allocator: Allocator, table: &Buffer<u64>) -> Result<Duration> {
        let kernel = self.module.kernel(allocator.table_kernels().1)?;
        let len = table.len() as u32;
        let arguments = (&self.heap, table, len, self.shift());
        // SAFETY: the caller's contract.
        let launch = || unsafe { kernel.launch(&self.rig.stream, self.grid(len), arguments) };
        self.timer.time(launch)
    }

    /// Allocates and frees a block a thread, round after round, among the live `neighbours`.
    pub fn allocate_and_free<'a>(
        &self,
        allocator: Allocator,
        neighbours: impl IntoIterator<Item = &'a Blocks>,
    ) -> Result<Measurement> {
        let (rig, settings) = (self.rig, self.settings);
        let len = self.entries();
        let mut blocks = rig.blocks(len, settings.size.draw(0))?;
        let permutes = settings.workload == Workload::Perm;
        let mut shuffle = permutes.then(|| Shuffle::new(self, len)).transpose()?;
        let gives_memory = allocator != Allocator::Floor;
        let mut found = Measurement {
            requests: len.into(),
            ..Measurement::default()
        };

        for round in 0..=settings.rounds {
            blocks.sizes = settings.size.draw(round);
            found.alloc.push(self.allocate(allocator, &mut blocks)?);
            if gives_memory {
                // SAFETY: just allocated.
                unsafe {
                    found.tally += rig.stamp(&blocks, Stamps::FirstAndLast)?;
                    found.tally += rig.verify(&blocks, Stamps::FirstAndLast)?;
                }
            }
            let table = match &mut shuffle {
                Some(shuffle) => shuffle.apply(self, &blocks)?,
                None => &blocks.table,
            };
            // SAFETY: just allocated, and each is listed once.
            found.free.push(unsafe { self.free(allocator, table) }?);
        }
        // The exact check would flush the caches between rounds, so it sees only the last.
        if gives_memory {
            let mut tables = vec![&blocks];
            for table in neighbours {
                tables.push(table);
            }
            found.tally += rig.overlaps(settings.heap, tables)?;
        }
        Ok(found)
    }

    /// Times one launch of a churn kernel, which adds its faults to `out`.
    pub fn time_churn(
        &self,
        kernel: Churn,
        threads: u32,
        seed: u32,
        out: &mut Buffer<Tally>,
    ) -> Result<Duration> {
        let (kernel, sizes) = (self.module.kernel(kernel)?, self.settings.size.draw(seed));
        let (grid, arguments) = (self.grid(threads), (&self.heap, threads, sizes, out));
        // SAFETY: the kernel touches only the tally and the blocks that it allocates.
        let launch = || unsafe { kernel.launch(&self.rig.stream, grid, arguments) };
        self.timer.time(launch)
    }

    pub fn churn_once(&self, kernel: Churn, threads: u32, seed: u32) -> Result<(Duration, Tally)> {
        let mut time = Duration::ZERO;
        let tally = self.rig.collect(|out| {
            time = self.time_churn(kernel, threads, seed, out)?;
            Ok(())
        })?;
        Ok((time, tally))
    }

    /// The timed rounds, then one that reads each block back.
    fn churn(&self, (timed, checked): (Churn, Churn)) -> Result<Measurement> {
        let Settings {
            threads, rounds, ..
        } = self.settings;
        let mut found = Measurement {
            requests: u64::from(threads) * u64::from(CHURN_BLOCKS),
            ..Measurement::default()
        };
        for round in 0..=rounds {
            let (time, tally) = self.churn_once(timed, threads, round)?;
            found.alloc.push(time);
            found.tally += tally;
        }
        found.tally += self.churn_once(checked, threads, rounds + 1)?.1;
        Ok(found)
    }
}

/// One random order for a table, the same in each round.
struct Shuffle {
    order: Buffer<u32>,
    table: Buffer<u64>,
}

impl Shuffle {
    fn new(bench: &Bench, len: u32) -> Result<Self> {
        let mut order: Vec<_> = (0..len).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        let device = &bench.rig.device;
        Ok(Self {
            table: device.buffer(Space::Device, order.len())?,
            order: device.buffer_from(Space::Device, &order)?,
        })
    }

    fn apply(&mut self, bench: &Bench, blocks: &Blocks) -> Result<&Buffer<u64>> {
        let (rig, len) = (bench.rig, blocks.len());
        assert_eq!(blocks.table.len(), self.order.len());
        let kernel = rig.kernel(audit::audit_permute)?;
        let arguments = (&mut self.table, &blocks.table, &self.order, len);
        // SAFETY: all three have `len` entries, and the order is a permutation.
        unsafe { kernel.launch(&rig.stream, rig.grid_sharing(len.into()), arguments) }?;
        Ok(&self.table)
    }
}
