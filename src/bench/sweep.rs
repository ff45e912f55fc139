//! Looks for cliffs: doubles the size, the threads or the block, and compares the cost.

use std::iter::successors;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use slabheap_kernels::audit::GRANULE;

use super::Bench;
use super::allocator::Allocator::Slabheap;
use super::row::Row;
use super::settings::{Settings, Workload};
use crate::Refusal;
use crate::blocks::ensure_served;
use crate::report::{Report, rounded};
use crate::size::SizeRange;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Axis {
    Size,
    Threads,
    Block,
}

impl Axis {
    /// The points of the line through `anchor`, by doublings from 1, that ask for half the heap at
    /// most.
    fn line(self, anchor: Settings, most_threads: u32) -> impl Iterator<Item = Settings> {
        let last = match self {
            Self::Size => 64 << 20,
            Self::Threads => most_threads,
            Self::Block => 1024,
        };
        let point = move |value| {
            let mut point = anchor;
            match self {
                Self::Size => point.size = SizeRange::fixed(value),
                Self::Threads => point.threads = value,
                Self::Block => point.block = value,
            }
            point
        };
        let fits = |point: &Settings| {
            let bytes = u64::from(point.size.max).max(GRANULE) * u64::from(point.threads);
            bytes <= point.heap as u64 / 2
        };
        successors(Some(1u32), |value| value.checked_mul(2))
            .take_while(move |&value| value <= last)
            .map(point)
            .take_while(fits)
    }
}

#[derive(Serialize)]
struct Step {
    block: u32,
    axis: Axis,
    ns_per_block: f64,
    /// The cost per block over that of the point before.
    ratio: Option<f64>,
}

#[derive(Serialize)]
struct Worst {
    workload: Workload,
    worst_ratio: f64,
    axis: Axis,
    size: SizeRange,
    threads: u32,
    block: u32,
}

impl Bench<'_> {
    /// The settings, and from them a point with fewer and larger blocks, then another.
    fn anchors(&self) -> [Settings; 3] {
        let anchor = |size, fewer: u32, block| Settings {
            size: SizeRange::fixed(size),
            threads: self.settings.threads.div_ceil(fewer),
            block,
            ..self.settings
        };
        let (medium, large) = (anchor(4096, 1 << 6, 256), anchor(1 << 20, 1 << 14, 32));
        [self.settings, medium, large]
    }

    pub fn sweep(&mut self, report: &mut Report) -> Result<()> {
        let most_threads = self.settings.threads.min(1 << 26) * 16;
        let anchors = self.anchors();
        let mut worst: Option<Worst> = None;
        for axis in [Axis::Size, Axis::Threads, Axis::Block] {
            for anchor in anchors {
                let mut previous = None;
                for point in axis.line(anchor, most_threads) {
                    self.settings = point;
                    let found = self.allocate_and_free(Slabheap, &[])?;
                    let cost = found.cost();
                    let ratio = previous
                        .replace(cost)
                        .map(|before| rounded(cost / before, 2));
                    let step = Step {
                        block: point.block,
                        axis,
                        ns_per_block: rounded(cost, 4),
                        ratio,
                    };
                    report.row(&Row::new(point, Slabheap, &found, step))?;
                    let alone = Settings {
                        workload: Workload::Fixed,
                        ..point
                    };
                    report.check(ensure_served(found.tally).context(alone));

                    if ratio > worst.as_ref().map(|worst| worst.worst_ratio) {
                        worst = ratio.map(|worst_ratio| Worst {
                            workload: point.workload,
                            worst_ratio,
                            axis,
                            size: point.size,
                            threads: point.threads,
                            block: point.block,
                        });
                    }
                    // Or the last points of a line would find the heap full of idle cursors' pages.
                    self.renew_heap()?;
                }
            }
        }
        ensure!(worst.is_some(), Refusal::new("no two points fit the heap"));
        self.settings = anchors[0];
        self.map_another_round(report)?;
        report.text("The doubling that costs most per block, and the point that it leads to")?;
        report.row(&worst)
    }
}
