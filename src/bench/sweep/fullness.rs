//! Runs ranges of sizes in small heaps, ever fuller, and compares each with a roomy heap.

use std::collections::HashMap;
use std::iter::successors;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Axis, Start, Worst};
use crate::bench::Bench;
use crate::bench::allocator::Allocator::Slabheap;
use crate::bench::residents::Residents;
use crate::bench::row::{Measurement, Row, microseconds, ratio};
use crate::bench::settings::Settings;
use crate::blocks::{ensure_served, ensure_sound};
use crate::report::Report;
use crate::size::{KIB, MIB, SizeRange};

/// The bytes asked for the live blocks, over the heap's.
const FULLNESS: [f64; 4] = [0.25, 0.5, 0.7, 0.85];

const RANGES: [SizeRange; 6] = [
    SizeRange::fixed(64),
    SizeRange::fixed(1050),
    SizeRange::SMALL,
    SizeRange::MIXED,
    SizeRange {
        min: 16,
        max: 64 << 10,
    },
    SizeRange::LARGE,
];

/// A heap gets the ranges of which it has room for this many of the largest blocks. With fewer,
/// chance would decide how full it is.
const FEWEST_BLOCKS: usize = 64;

/// A roomy heap has at least this many times the bytes that are timed in it.
const ROOM: f64 = 8.0;

#[derive(Serialize)]
struct Slowdown {
    axis: Axis,
    start: Start,
    fullness: f64,
    roomy_us: f64,
    /// The time to allocate and free, over that in the roomy heap.
    ratio: Option<f64>,
}

struct Point {
    settings: Settings,
    fullness: f64,
    /// The long-lived blocks that bring the timed ones up to that fullness.
    residents: u64,
}

/// The points in a heap of `heap` bytes. Each follows one of other sizes.
fn points(heap: usize, roomy: Settings) -> Vec<Point> {
    let fitting = RANGES
        .into_iter()
        .filter(|size| size.max as usize <= heap / FEWEST_BLOCKS);
    let ranges: Vec<_> = fitting.map(|size| (size, size.mean())).collect();
    let point = |fullness: f64, (size, mean): (SizeRange, f64)| {
        let live = (heap as f64 * fullness / mean) as u64;
        let most_timed = (roomy.heap as f64 / ROOM / mean) as u64;
        let threads = live.min(most_timed).min(roomy.threads.into());
        Point {
            settings: Settings {
                size,
                threads: threads as u32,
                heap,
                ..roomy
            },
            fullness,
            residents: live - threads,
        }
    };
    let at = |fullness| ranges.iter().map(move |&range| point(fullness, range));
    FULLNESS.into_iter().flat_map(at).collect()
}

impl Bench<'_> {
    /// Reports each point, with this heap as the roomy one. Returns their ratios.
    pub(super) fn sweep_fullness(&mut self, report: &mut Report) -> Result<Vec<Worst>> {
        let (axis, roomy) = (Axis::Fullness, self.settings);
        let (smallest, largest) = match self.rig.is_simulated() {
            true => (256 * KIB, MIB.min(roomy.heap / 2)),
            false => (16 * MIB, roomy.heap / 2),
        };
        let (mut ratios, mut roomy_times) = (Vec::new(), HashMap::new());
        let heaps = successors(Some(smallest), |heap| Some(heap * 4));
        for heap in heaps.take_while(|&heap| heap <= largest) {
            let mut tight = Bench::new(self.rig, Settings { heap, ..roomy }, &[Slabheap], None)?;
            let points = points(heap, roomy);
            for (start, point) in Start::BOTH
                .into_iter()
                .flat_map(|start| points.iter().map(move |point| (start, point)))
            {
                let Point {
                    settings, fullness, ..
                } = *point;
                let key = (settings.size, settings.threads);
                let roomy_time = match roomy_times.get(&key) {
                    Some(&time) => time,
                    None => self.roomy_time(settings)?,
                };
                roomy_times.insert(key, roomy_time);

                let found = tight.among_residents(point)?;
                let ratio = ratio(Some(found.time()), Some(roomy_time));
                let roomy_us = microseconds(roomy_time);
                let slowdown = Slowdown {
                    axis,
                    start,
                    fullness,
                    roomy_us,
                    ratio,
                };
                report.row(&Row::new(settings, Slabheap, &found, slowdown))?;
                report.check(ensure_sound(found.tally).context(settings));
                ratios.extend(ratio.map(|ratio| Worst {
                    fullness: Some(fullness),
                    points_with_nulls: (found.tally.nulls > 0).into(),
                    ..Worst::new(ratio, axis, start, settings)
                }));
                tight.end_point(start)?;
            }
        }
        Ok(ratios)
    }

    /// The time of a point's timed blocks alone in this heap, which is new before and after.
    fn roomy_time(&mut self, point: Settings) -> Result<Duration> {
        let heap = self.settings.heap;
        self.settings = Settings { heap, ..point };
        let found = self.allocate_and_free(Slabheap, [])?;
        ensure_served(found.tally).context(self.settings)?;
        self.renew_heap()?;
        Ok(found.time())
    }

    fn among_residents(&mut self, point: &Point) -> Result<Measurement> {
        self.settings = point.settings;
        let mut residents = Residents::default();
        let admitted = self.admit_many(point.settings.size, point.residents, &mut residents)?;
        let mut found = self.allocate_and_free(Slabheap, residents.tables())?;
        found.tally += admitted;
        found.tally += self.evict(&mut residents)?.1;
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::settings::Workload;
    use crate::size::GIB;

    #[test]
    fn a_point_is_as_full_as_it_says_and_its_roomy_heap_is_roomy() {
        let roomy = Settings {
            workload: Workload::Sweep,
            size: SizeRange::fixed(64),
            threads: 1 << 20,
            block: 256,
            heap: 8 * GIB,
            rounds: 7,
        };
        for heap in [16 * MIB, 4 * GIB] {
            let points = points(heap, roomy);
            assert_eq!(points.len(), FULLNESS.len() * RANGES.len());
            for point in points {
                let (threads, mean) = (
                    f64::from(point.settings.threads),
                    point.settings.size.mean(),
                );
                let live = (threads + point.residents as f64) * mean;
                assert!((live / heap as f64 - point.fullness).abs() < 0.01);
                assert!(threads * mean <= GIB as f64);
            }
        }
    }
}
