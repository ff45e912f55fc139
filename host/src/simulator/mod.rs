//! Runs a kernel's CPU image as a GPU would. Each thread is a coroutine, and a seeded scheduler
//! switches between them at every atomic, warp operation and barrier.

mod fault;
mod frames;
mod idleness;
mod parameters;
mod program;
mod sanitizer;
mod scheduler;
mod shared;
#[cfg(feature = "source-lines")]
mod source;
mod stack;
mod thread;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_trap.rs"
)]
mod trap;
mod warp;

use fault::Target;
pub use fault::{Access, Fault, Memory};
pub(crate) use idleness::Idleness;
pub(crate) use program::{Entry, Program};
pub(crate) use sanitizer::{Allocation, Cut, Sanitizer, Timeline, forget_blocks};
pub(crate) use scheduler::{Host, Launch};
pub(crate) use stack::StackSize;

/// The GPU that the CPU back end plays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Simulation {
    /// Lanes in a warp.
    pub warp_width: WarpWidth,
    /// How the lanes of a warp take turns.
    pub scheduling: Scheduling,
    /// Chooses the interleaving. The same launches with the same seed replay exactly.
    pub seed: u64,
    /// How many multiprocessors there are.
    pub multiprocessors: u32,
    /// Whether multiprocessor ids are sparse and change under a running thread, as NVIDIA allows.
    pub erratic_ids: bool,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            warp_width: WarpWidth::Lanes32,
            scheduling: Scheduling::Independent,
            seed: 0,
            multiprocessors: 4,
            erratic_ids: false,
        }
    }
}

/// Lanes in a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarpWidth {
    /// As on NVIDIA and RDNA.
    Lanes32,
    /// As on CDNA.
    Lanes64,
}

impl WarpWidth {
    /// The number of lanes.
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Lanes32 => 32,
            Self::Lanes64 => 64,
        }
    }
}

/// How the lanes of a warp take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduling {
    /// As on NVIDIA: any lane may run next, and lanes that could have stayed together sometimes
    /// part.
    Independent,
    /// As on AMD: a lane that waits does not let another lane of its warp run, so a wait within
    /// a warp is a deadlock.
    Lockstep,
}
