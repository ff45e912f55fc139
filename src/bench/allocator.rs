//! The allocators that are timed, and their kernels.

use serde::Serialize;
use slabheap_device::{Heap, Signature};
use slabheap_kernels::audit::Tally;
use slabheap_kernels::bench::{self, list, scratch};
use slabheap_kernels::random::Sizes;

use super::settings::{Settings, Workload};

pub type Alloc = Signature<(Heap, *mut u64, u32, Sizes, u32)>;
pub type Free = Signature<(Heap, *const u64, u32, u32)>;
pub type Churn = Signature<(Heap, u32, Sizes, *mut Tally)>;
pub type BuildList = Signature<(Heap, *mut u64, u32, u32, *mut u8, *mut Tally)>;
pub type FreeList = Signature<(Heap, *const u64, u32)>;
pub type Scratch = Signature<(
    Heap,
    *const u32,
    *mut u32,
    u32,
    Sizes,
    *mut u8,
    u64,
    *mut Tally,
)>;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Allocator {
    Slabheap,
    /// The same heap through `Vec`, or `Box` for the nodes of a list.
    Vec,
    /// The same kernels with no allocator.
    Floor,
    /// CUDA's own `malloc`.
    Cuda,
}

impl Allocator {
    pub fn uses_our_heap(self) -> bool {
        matches!(self, Self::Slabheap | Self::Vec)
    }

    pub fn table_kernels(self) -> (Alloc, Free) {
        match self {
            Self::Slabheap => (bench::bench_alloc, bench::bench_free),
            Self::Vec => (bench::vec_alloc, bench::vec_free),
            Self::Floor => (bench::floor_alloc, bench::floor_free),
            Self::Cuda => (bench::vendor_alloc, bench::vendor_free),
        }
    }

    /// The timed churn kernel and the checked one. The floor has none: it gives no memory to write.
    pub fn churn_kernels(self) -> Option<(Churn, Churn)> {
        match self {
            Self::Slabheap => Some((bench::bench_churn, bench::bench_churn_checked)),
            Self::Vec => Some((bench::vec_churn, bench::vec_churn_checked)),
            Self::Floor => None,
            Self::Cuda => Some((bench::vendor_churn, bench::vendor_churn_checked)),
        }
    }

    pub fn list_kernels(self) -> (BuildList, FreeList) {
        match self {
            Self::Slabheap => (list::bench_list_build, list::bench_list_free),
            Self::Vec => (list::box_list_build, list::box_list_free),
            Self::Floor => (list::floor_list_build, list::floor_list_free),
            Self::Cuda => (list::vendor_list_build, list::vendor_list_free),
        }
    }

    pub fn scratch_kernel(self) -> Scratch {
        match self {
            Self::Slabheap => scratch::bench_scratch,
            Self::Vec => scratch::vec_scratch,
            Self::Floor => scratch::floor_scratch,
            Self::Cuda => scratch::vendor_scratch,
        }
    }

    /// Cuts `settings` down for CUDA's `malloc`, which takes seconds a round at 2^20 threads.
    pub fn affordable(self, mut settings: Settings) -> Settings {
        if self == Self::Cuda {
            let most = match settings.workload {
                Workload::Churn | Workload::Large | Workload::List | Workload::Scratch => 1 << 10,
                Workload::Lane => 1 << 18,
                _ => 1 << 14,
            };
            settings.threads = settings.threads.min(most);
            settings.rounds = settings.rounds.min(2);
        }
        settings
    }
}
