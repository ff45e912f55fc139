//! Looks for cliffs: changes one thing at a time, on a new heap and on one that is carried over.

mod doubling;
mod fullness;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

use super::Bench;
use super::settings::{Settings, Workload};
use crate::Refusal;
use crate::blocks::ensure_live;
use crate::report::Report;
use crate::size::{self, SizeRange};

/// What a sweep varies.
#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Size,
    Threads,
    Block,
    Fullness,
}

/// The heap that a point starts with.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Start {
    New,
    /// Empty, but as the points before have left it.
    Carried,
}

impl Start {
    const BOTH: [Self; 2] = [Self::New, Self::Carried];
}

/// A point and its ratio. The highest of each series is reported again at the end.
#[derive(Clone, Serialize)]
struct Worst {
    workload: Workload,
    worst_ratio: f64,
    axis: Axis,
    start: Start,
    size: SizeRange,
    heap: String,
    threads: u32,
    block: u32,
    fullness: Option<f64>,
    /// The points that got null. They are passed over, since a null's time says nothing about a block's.
    points_with_nulls: usize,
}

impl Worst {
    fn new(ratio: f64, axis: Axis, start: Start, point: Settings) -> Self {
        Self {
            workload: point.workload,
            worst_ratio: ratio,
            axis,
            start,
            size: point.size,
            heap: size::spell(point.heap),
            threads: point.threads,
            block: point.block,
            fullness: None,
            points_with_nulls: 0,
        }
    }
}

impl Bench<'_> {
    /// Sweeps `only` that axis, or else all of them.
    pub fn sweep(&mut self, only: Option<Axis>, report: &mut Report) -> Result<()> {
        let settings = self.settings;
        let mut ratios = Vec::new();
        let axes = only
            .as_ref()
            .map_or(Axis::value_variants(), std::slice::from_ref);
        for &axis in axes {
            ratios.extend(match axis {
                Axis::Fullness => self.sweep_fullness(report)?,
                _ => self.sweep_doubling(axis, report)?,
            });
            report.end_table()?;
            self.settings = settings;
        }
        ensure!(
            !ratios.is_empty(),
            Refusal::new("too few points fit the heap to give a ratio")
        );
        self.map_another_round(report)?;

        report.text("The worst ratio on each axis, and the point that has it")?;
        for &axis in axes {
            for start in Start::BOTH {
                let series = ratios
                    .iter()
                    .filter(|it| (it.axis, it.start) == (axis, start));
                let (served, refused): (Vec<_>, Vec<_>) =
                    series.partition(|it| it.points_with_nulls == 0);
                if let Some(worst) = served
                    .into_iter()
                    .max_by(|a, b| a.worst_ratio.total_cmp(&b.worst_ratio))
                {
                    report.row(&Worst {
                        points_with_nulls: refused.len(),
                        ..worst.clone()
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Checks that a point has left the heap empty and sound, and readies it for the next.
    fn end_point(&mut self, start: Start) -> Result<()> {
        match start {
            Start::New => self.renew_heap(),
            Start::Carried => ensure_live(&self.heap, 0).context(self.settings),
        }
    }
}
