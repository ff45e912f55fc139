//! The row that most workloads report.

use std::time::Duration;

use serde::Serialize;
use slabheap_kernels::audit::Tally;

use super::allocator::Allocator;
use super::settings::{Settings, Workload};
use super::timer::Rounds;
use crate::report::rounded;
use crate::size::{self, SizeRange};

/// The times of all rounds, and what the checks between them found.
#[derive(Default)]
pub struct Measurement {
    pub alloc: Rounds,
    pub free: Rounds,
    /// The blocks that a round asks for.
    pub requests: u64,
    pub tally: Tally,
}

impl Measurement {
    /// The time to allocate and free.
    pub fn time(&self) -> Duration {
        self.alloc
            .median()
            .into_iter()
            .chain(self.free.median())
            .sum()
    }

    /// That time in nanoseconds, per request.
    pub fn cost(&self) -> f64 {
        self.time().as_secs_f64() * 1e9 / self.requests as f64
    }
}

pub fn microseconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64() * 1e6, 1)
}

/// `time` over `base`, if both were measured.
pub fn ratio(time: Option<Duration>, base: Option<Duration>) -> Option<f64> {
    Some(rounded(time?.div_duration_f64(base?), 2))
}

/// The columns that every workload has, then the `Extra` ones of its own.
#[derive(Serialize)]
pub struct Row<Extra> {
    pub workload: Workload,
    pub size: SizeRange,
    pub heap: Option<String>,
    pub allocator: Allocator,
    pub threads: u32,
    pub cold_us: Option<f64>,
    pub alloc_us: Option<f64>,
    pub free_us: Option<f64>,
    #[serde(flatten)]
    pub extra: Extra,
    pub nulls: u64,
    pub overlaps: Option<u64>,
    pub misaligned: Option<u64>,
}

impl<Extra> Row<Extra> {
    pub fn new(
        settings: Settings,
        allocator: Allocator,
        found: &Measurement,
        extra: Extra,
    ) -> Self {
        let checked = allocator != Allocator::Floor;
        Self {
            workload: settings.workload,
            size: settings.size,
            heap: allocator
                .uses_our_heap()
                .then(|| size::spell(settings.heap)),
            allocator,
            threads: settings.threads,
            cold_us: found.alloc.cold().map(microseconds),
            alloc_us: found.alloc.median().map(microseconds),
            free_us: found.free.median().map(microseconds),
            extra,
            nulls: found.tally.nulls,
            overlaps: checked.then_some(found.tally.overlaps),
            misaligned: checked.then_some(found.tally.misaligned),
        }
    }
}
