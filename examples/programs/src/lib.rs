//! What the programs need around their kernels: reading a file, choosing an allocator, timing.

pub mod output;
mod rig;
mod stopwatch;
pub mod text;

pub use rig::{Allocator, Options, Program, Rig};
pub use stopwatch::{Stopwatch, compare};
