//! Host side of slabheap: devices, streams, modules, buffers and heaps.
//!
//! Start from a [`Device`]. It [loads](Device::load) kernels, and creates [`Stream`]s to run them
//! on and [`Buffer`]s for their data. The GPU driver is opened at run time, so one binary also runs
//! on a machine without one, on the [CPU back end](Device::simulated).

mod arena;
mod args;
mod backing;
#[cfg(feature = "cust")]
pub mod cust;
mod device;
mod driver;
mod error;
mod event;
mod foreign;
mod graph;
mod grid;
mod heap;
mod memory;
mod module;
mod properties;
mod queue;
pub mod raw;
mod simulator;
mod stream;

pub use arena::Arena;
pub use args::{Arg, Args, Params};
pub use device::Device;
pub use error::{Error, Result};
pub use event::Event;
pub use graph::Graph;
pub use grid::Grid;
pub use heap::{Block, ClassStats, Heap, Stats};
pub use memory::{
    AddressInfo, Advice, Borrowed, BorrowedMut, Buffer, Coherence, Elements, Holder, HolderMut,
    Location, ManagedRange, MemoryUse, Owned, Owner, Placement, Pool, PoolUsage, RangeAttributes,
    Slice, SliceMut, Space, Usage,
};
pub use module::{Image, Kernel, Module};
pub use properties::{Backend, Capabilities, MemoryInfo, Properties};
pub use simulator::{Fault, Scheduling, Simulation, WarpWidth};
pub use slabheap_device::{Dim3, Signature};
pub use stream::Stream;
