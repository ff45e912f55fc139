//! The runs behind `--plot`: one workload at doubling sizes, beside the baselines.

use std::iter::successors;

use anyhow::{Result, ensure};

use super::Bench;
use super::allocator::Allocator::{self, Cuda, Floor, Slabheap};
use super::plot::Point;
use super::settings::Settings;
use crate::Refusal;
use crate::report::Report;
use crate::size::SizeRange;

/// The smallest size of `range`, its doublings, and the largest.
pub fn sizes(range: SizeRange) -> Result<Vec<u32>> {
    ensure!(
        !range.is_fixed(),
        Refusal::new("--plot needs a range of sizes, as in `--size 16..4096`")
    );
    let doubled = |&size: &u32| (size < range.max).then(|| size.saturating_mul(2).min(range.max));
    Ok(successors(Some(range.min), doubled).collect())
}

/// What to time at one size. CUDA's `malloc` cannot afford all the threads, and a cost per block
/// would flatter the others, which spread a launch over more. So they also run on as few as it does.
fn runs(settings: Settings, allocators: &[Allocator]) -> Vec<(Allocator, Settings)> {
    let mut runs = vec![(Slabheap, settings), (Floor, settings)];
    if allocators.contains(&Cuda) {
        let afforded = Cuda.affordable(settings);
        if afforded.threads < settings.threads {
            let threads = afforded.threads;
            runs.extend([Slabheap, Floor].map(|ours| {
                (
                    ours,
                    Settings {
                        threads,
                        ..settings
                    },
                )
            }));
        }
        runs.push((Cuda, afforded));
    }
    runs
}

impl Bench<'_> {
    /// Measures and reports the points of the plot at this size.
    pub fn points(&mut self, allocators: &[Allocator], report: &mut Report) -> Result<Vec<Point>> {
        let mut points = Vec::new();
        for (allocator, settings) in runs(self.settings, allocators) {
            let found = self.speed(allocator, settings, report)?;
            // A null takes less time than a block, so it would be no fair point.
            let served = found.filter(|found| found.tally.nulls == 0);
            points.extend(served.map(|found| Point {
                allocator,
                threads: settings.threads,
                size: settings.size.max,
                time: found.time(),
            }));
        }
        Ok(points)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::settings::Workload;

    #[test]
    fn cuda_is_never_alone_at_its_number_of_threads() {
        let threads_of = |threads| {
            let settings = Settings {
                workload: Workload::Fixed,
                size: SizeRange::fixed(64),
                threads,
                block: 256,
                heap: 1 << 30,
                rounds: 7,
            };
            let runs = runs(settings, &[Slabheap, Floor, Cuda]);
            [Slabheap, Floor, Cuda].map(|wanted| {
                let runs = runs.iter().filter(|(allocator, _)| *allocator == wanted);
                runs.map(|(_, run)| run.threads).collect::<Vec<_>>()
            })
        };
        let (all, few) = (1 << 20, 1 << 14);
        assert_eq!(threads_of(all), [vec![all, few], vec![all, few], vec![few]]);
        assert_eq!(threads_of(100), [[100]; 3]);
    }
}
