//! The workloads, their defaults, and the options that override them.

use std::fmt;

use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;
use slabheap::{Backend, Device};
use slabheap_kernels::bench::list::{NODE_SIZE, NODE_STRIDE, NODES};

use super::tables::Entry;
use crate::size::{self, GIB, MIB, SizeRange};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Each thread allocates one block, and a second kernel frees them
    Fixed,
    /// The same, with log-uniform sizes drawn anew each round
    Mixed,
    /// As mixed, freed by other threads in random order
    Perm,
    /// As fixed, but only one lane of each warp takes part
    Lane,
    /// Each thread allocates 64 blocks, writes to each and frees it four steps later
    Churn,
    /// As mixed, with fewer threads and sizes from 4 KiB to 256 KiB
    Large,
    /// Each thread uses 16 blocks in turn, between loads from a table that fits L1
    Scratch,
    /// Each thread builds a list of 16 nodes, and a second kernel frees them
    List,
    /// Allocate until null; free all, and again with another size, then with the first
    Fill,
    /// Fill the heap, free a random 90%, and fill it again
    Sieve,
    /// Allocate in a full heap with a random half freed
    Holes,
    /// Allocate in a full heap with a random tenth freed
    Crowded,
    /// Ask a full heap for more
    Exhausted,
    /// Allocate after phases of other sizes that leave one block in 1,000, beside a new heap
    History,
    /// Replace a quarter of the blocks in each round, then find the largest block to be had
    Aged,
    /// Time the request that finds a large heap full
    FirstNull,
    /// Run churn beside one thread that keeps getting null, and without it
    Starved,
    /// Take a growing heap from empty in one kernel, beside a fixed heap
    Grow,
    /// Check that blocks pass cleanly between multiprocessors
    Handover,
    /// Create a heap, beside the driver's plain allocation
    Create,
    /// Vary the size, the threads, the block and the fullness in turn, and look for cliffs
    Sweep,
    /// Host allocations, launches, copies and the write kernels, beside the driver's own calls
    Host,
}

impl Workload {
    /// Whether other allocators can run it too.
    pub fn has_baselines(self) -> bool {
        use Workload::*;
        matches!(
            self,
            Fixed | Mixed | Perm | Lane | Churn | Large | Scratch | List
        )
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.to_possible_value().ok_or(fmt::Error)?;
        f.write_str(name.get_name())
    }
}

#[derive(Args, Clone, Copy)]
pub struct Overrides {
    /// The bytes that each request asks for, or a range to draw from
    #[arg(long, value_name = "A[..B]")]
    pub size: Option<SizeRange>,

    /// Threads in each launch
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 30))]
    pub threads: Option<u32>,

    /// Threads in each block
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=1024))]
    pub block: u32,

    /// The size of the heap, metadata included
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub heap: Option<usize>,

    /// Timed rounds after the cold one
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub rounds: Option<u32>,
}

/// Everything that decides one measurement.
#[derive(Clone, Copy)]
pub struct Settings {
    pub workload: Workload,
    pub size: SizeRange,
    pub threads: u32,
    pub block: u32,
    pub heap: usize,
    pub rounds: u32,
}

impl Settings {
    pub fn new(device: &Device, entry: Entry, overrides: Overrides) -> Self {
        use Workload::*;

        let workload = entry.workload;
        let size = match workload {
            Fixed | Fill | Create | Sweep | Host | Handover => SizeRange::fixed(64),
            Lane | Sieve | Holes | Crowded | Exhausted => SizeRange::fixed(256),
            Mixed | Perm | Aged => SizeRange::MIXED,
            Churn | Starved => SizeRange::SMALL,
            History => SizeRange::fixed(20_000),
            FirstNull | Grow => SizeRange::fixed(4096),
            Large => SizeRange::LARGE,
            Scratch => SizeRange { min: 32, max: 1024 },
            List => SizeRange::fixed(NODE_SIZE),
        };
        let simulated = device.backend() == Backend::Cpu;
        let (usual_threads, heap) = match (simulated, workload) {
            (false, Churn | Scratch | List | Starved) => (270_336, 8 * GIB),
            (false, Large) => (32_768, 8 * GIB),
            (false, Fill) => (32_768, 2 * GIB),
            (false, Sieve) => (32_768, GIB),
            (false, History) => (130_000, 8 * GIB),
            (false, Aged) => (100_000, GIB),
            (false, FirstNull) => (1 << 20, 60 * GIB),
            (false, _) => (1 << 20, 8 * GIB),
            (true, Churn | Scratch | List | Starved) => (256, 64 * MIB),
            (true, Large) => (128, 64 * MIB),
            (true, History) => (250, 16 * MIB),
            (true, Aged) => (1000, 10 * MIB),
            (true, Fill | Sieve | Holes | Crowded | Exhausted | FirstNull) => (1024, 4 * MIB),
            (true, Sweep) => (512, 64 * MIB),
            (true, _) => (4096, 64 * MIB),
        };
        let size = entry.size.or(overrides.size).unwrap_or(size);
        let threads = overrides.threads.unwrap_or(usual_threads);
        let needed = match workload {
            Fixed | Mixed | Perm | Churn | Scratch | Grow => {
                2 * threads as usize * size.max as usize
            }
            Large => 2 * threads as usize * size.mean() as usize,
            History => 3 * threads as usize * size.max as usize,
            List => 2 * threads as usize * NODES as usize * NODE_STRIDE,
            _ => 0,
        };
        let heap = match entry.tight_heap {
            Some(tight) => {
                let heap = if simulated {
                    tight.simulated
                } else {
                    tight.on_gpu
                };
                heap * threads.div_ceil(usual_threads) as usize
            }
            None => heap.max(needed),
        };
        // The card must also hold the tables and, for most workloads, a second heap.
        let heap = heap.min(match workload {
            FirstNull => device.total_memory() / 5 * 4,
            _ => device.total_memory() / 3,
        });
        let rounds = match (simulated, workload) {
            (false, Aged) => 200,
            (false, _) => 7,
            (true, Aged) => 20,
            (true, _) => 2,
        };
        Self {
            workload,
            size,
            threads,
            block: overrides.block,
            heap: overrides.heap.unwrap_or(heap),
            rounds: overrides.rounds.unwrap_or(rounds),
        }
    }
}

/// The arguments that repeat the measurement.
impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "bench {} --size {} --threads {} --block {} --heap {}",
            self.workload, self.size, self.threads, self.block, self.heap
        )
    }
}
