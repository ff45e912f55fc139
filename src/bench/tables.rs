//! What `bench` alone runs.

use super::settings::Workload::{self, *};
use crate::size::{GIB, KIB, MIB, SizeRange};

/// One row of a table, before its baselines.
#[derive(Clone, Copy)]
pub struct Entry {
    pub workload: Workload,
    /// The size, if not the workload's default.
    pub size: Option<SizeRange>,
    pub tight_heap: Option<TightHeap>,
}

/// A heap with little more room than the workload needs on its default number of threads.
#[derive(Clone, Copy)]
pub struct TightHeap {
    pub on_gpu: usize,
    pub simulated: usize,
}

impl Entry {
    pub const fn of(workload: Workload) -> Self {
        Self {
            workload,
            size: None,
            tight_heap: None,
        }
    }

    const fn sized(mut self, size: SizeRange) -> Self {
        self.size = Some(size);
        self
    }

    pub const fn bytes(self, size: u32) -> Self {
        self.sized(SizeRange::fixed(size))
    }

    const fn within(mut self, on_gpu: usize, simulated: usize) -> Self {
        self.tight_heap = Some(TightHeap { on_gpu, simulated });
        self
    }
}

pub const TABLES: [(&str, &[Entry]); 3] = [
    (
        "Time to allocate and free",
        &[
            Entry::of(Fixed).bytes(16),
            Entry::of(Fixed),
            Entry::of(Fixed).bytes(256),
            Entry::of(Fixed).bytes(1024),
            Entry::of(Fixed).bytes(4096),
            Entry::of(Mixed),
            Entry::of(Perm),
            Entry::of(Lane),
            Entry::of(Churn),
            Entry::of(Mixed).within(GIB, 6 * MIB),
            Entry::of(Fixed).within(96 * MIB, 384 * KIB),
            Entry::of(Churn).within(256 * MIB, MIB),
            Entry::of(Large),
            Entry::of(Scratch),
            Entry::of(List),
        ],
    ),
    (
        "Time in a used heap",
        &[Entry::of(Holes), Entry::of(Crowded)],
    ),
    (
        "Memory",
        &[
            Entry::of(Fill),
            Entry::of(Fill).bytes(1050),
            Entry::of(Fill).sized(SizeRange::MIXED),
            Entry::of(Sieve),
        ],
    ),
];
