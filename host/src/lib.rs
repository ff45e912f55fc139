//! Host side of slabheap: devices, streams, modules, buffers and heaps.
//!
//! Start from a [`Device`]. It [loads](Device::load) kernels, and creates [`Stream`]s to run them
//! on and [`Buffer`]s for their data. The GPU driver is opened at run time, so one binary also runs
//! on a machine without one, on the [CPU back end](Device::simulated).

mod arena;
mod args;
mod backing;
mod checked;
mod collections;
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
mod image;
mod interface;
mod kernel;
mod memory;
mod module;
mod postponed;
mod properties;
mod queue;
pub mod raw;
mod report;
mod safe_args;
mod simulator;
mod stack;
mod stream;

pub use arena::Arena;
#[doc(hidden)]
pub use args::Demand;
pub use args::{Arg, Args, Params};
pub use checked::CheckedHeap;
pub use collections::{BoxBuffer, Flat, VecBuffer};
pub use device::Device;
pub use error::{Error, Result};
pub use event::Event;
pub use graph::Graph;
pub use grid::Grid;
pub use heap::{Block, ClassStats, Heap, Obstacle, Stats};
pub use image::Image;
pub use kernel::Kernel;
pub use memory::{
    AddressInfo, Advice, Borrowed, BorrowedMut, Buffer, Coherence, Elements, Holder, HolderMut,
    Location, ManagedRange, MemoryUse, Owned, Owner, Placement, Pool, PoolUsage, RangeAttributes,
    Slice, SliceMut, Space, Usage,
};
pub use module::Module;
pub use properties::{Backend, Capabilities, MemoryInfo, Properties};
pub use report::{Cause, Failure, Misuse, Site};
pub use safe_args::{ChunksMut, SafeArg, SafeArgs, SharedLen};
pub use simulator::{Access, Fault, Memory, Scheduling, Simulation, WarpWidth};
pub use slabheap_device::checked::MisuseKind;
pub use slabheap_device::parameter::{BoxSpan, ChunkSpan, OutSpan, SharedSpan, VecSpan};
pub use slabheap_device::{Dim3, Instance, RawVec, Signature, Span};
pub use stream::Stream;
