//! Doubles the size, the threads or the block, and compares each point's cost with the last.

use std::iter::successors;

use anyhow::{Context, Result};
use serde::Serialize;
use slabheap_kernels::audit::GRANULE;

use super::{Axis, Start, Worst};
use crate::bench::Bench;
use crate::bench::allocator::Allocator::Slabheap;
use crate::bench::row::Row;
use crate::bench::settings::{Settings, Workload};
use crate::blocks::ensure_served;
use crate::report::{Report, rounded};
use crate::size::SizeRange;

#[derive(Serialize)]
struct Step {
    block: u32,
    axis: Axis,
    start: Start,
    ns_per_block: f64,
    /// The cost per block over that of the point before.
    ratio: Option<f64>,
    /// On a carried heap, the cost over that of the same point on a new one.
    over_new: Option<f64>,
}

/// The settings, and from them a point with fewer and larger blocks, then another.
fn anchors(settings: Settings) -> [Settings; 3] {
    let anchor = |size, fewer: u32, block| Settings {
        size: SizeRange::fixed(size),
        threads: settings.threads.div_ceil(fewer),
        block,
        ..settings
    };
    [
        settings,
        anchor(4096, 1 << 6, 256),
        anchor(1 << 20, 1 << 14, 32),
    ]
}

/// The points of the line through `anchor`, by doublings from 1, that ask for half the heap at most.
fn line(axis: Axis, anchor: Settings, most_threads: u32) -> impl Iterator<Item = Settings> {
    let point = move |value| {
        let mut point = anchor;
        match axis {
            Axis::Size if value <= 64 << 20 => point.size = SizeRange::fixed(value),
            Axis::Threads if value <= most_threads => point.threads = value,
            Axis::Block if value <= 1024 => point.block = value,
            _ => return None,
        }
        let bytes = u64::from(point.size.max).max(GRANULE) * u64::from(point.threads);
        (bytes <= point.heap as u64 / 2).then_some(point)
    };
    successors(Some(1u32), |value| value.checked_mul(2)).map_while(point)
}

impl Bench<'_> {
    /// Reports the lines along `axis`, and returns their ratios. The heap is left as new.
    pub(super) fn sweep_doubling(&mut self, axis: Axis, report: &mut Report) -> Result<Vec<Worst>> {
        let most_threads = self.settings.threads.min(1 << 26) * 16;
        let anchors = anchors(self.settings);
        let (mut ratios, mut costs) = (Vec::new(), Vec::new());
        for start in Start::BOTH {
            let mut costs_when_new = std::mem::take(&mut costs).into_iter();
            for anchor in anchors {
                let mut previous = None;
                for point in line(axis, anchor, most_threads) {
                    self.settings = point;
                    let found = self.allocate_and_free(Slabheap, [])?;
                    let cost = found.cost();
                    let over = |other: f64| rounded(cost / other, 2);
                    let ratio = previous.replace(cost).map(over);
                    let step = Step {
                        block: point.block,
                        axis,
                        start,
                        ns_per_block: rounded(cost, 4),
                        ratio,
                        over_new: costs_when_new.next().map(over),
                    };
                    report.row(&Row::new(point, Slabheap, &found, step))?;
                    let alone = Settings {
                        workload: Workload::Fixed,
                        ..point
                    };
                    report.check(ensure_served(found.tally).context(alone));
                    costs.push(cost);
                    ratios.extend(ratio.map(|ratio| Worst::new(ratio, axis, start, point)));
                    self.end_point(start)?;
                }
            }
        }
        self.renew_heap()?;
        Ok(ratios)
    }
}
