//! The interface that every back end implements. Vendor names and status codes stay below it.
//!
//! Each `unsafe` method has the same contract: its handles came from this back end and device and
//! are not yet destroyed, and the memory it names is allocated, and free of conflicting use, until
//! the work is done.

pub(crate) mod cpu;
pub(crate) mod gpu;

use std::ffi::c_void;
use std::ops::Range;
use std::time::Duration;

use crate::{
    AddressInfo, Advice, Coherence, Fault, Grid, Image, Location, MemoryInfo, Properties, Result,
};

/// A driver's name for a context, stream, event, graph, module, kernel, pool or piece of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub *mut c_void);

// SAFETY: every back end accepts its handles from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// Queues something on the stream that it is given.
pub(crate) type Work = dyn Fn(&dyn Driver, Handle) -> Result<()> + Send + Sync;

/// One open device.
pub(crate) trait Driver: Execution + Memory + Send + Sync {}

impl<T: Execution + Memory + Send + Sync> Driver for T {}

/// Devices, streams, events, graphs and kernels.
pub(crate) trait Execution {
    /// Describes any device of this back end. `index` is in range.
    fn properties(&self, index: usize) -> Result<Properties>;
    /// The vendor's driver and the context, on a GPU.
    fn vendor_context(&self) -> Option<(&'static gpu::api::Api, Handle)>;
    fn synchronize(&self) -> Result<()>;
    /// Whether the streams that this crate has created for the device have no work.
    fn is_idle(&self) -> Result<bool>;
    fn set_vendor_heap_size(&self, bytes: usize) -> Result<()>;
    /// What a thread gets if the driver cannot work out its depth.
    fn stack_size(&self) -> Result<usize>;
    fn set_stack_size(&self, bytes: usize) -> Result<()>;
    /// What decides the interleaving of threads, if anything does.
    fn seed(&self) -> Option<u64> {
        None
    }
    /// What the simulator has found in a kernel that went on after its launch had returned.
    fn take_fault(&self) -> Option<Fault> {
        None
    }
    /// Lets this thread wait for streams and free things during another library's capture. Every
    /// `drop` that calls the driver holds the result meanwhile.
    fn relax_capture(&self) -> gpu::RelaxedCapture {
        gpu::RelaxedCapture::default()
    }

    fn create_stream(&self) -> Result<Handle>;
    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn stream_is_idle(&self, stream: Handle) -> Result<bool>;
    /// False only if its work is known to have ended. Unlike asking whether it is idle, this is free.
    unsafe fn may_be_running(&self, _stream: Handle) -> bool {
        true
    }
    /// Whether waiting for the stream, or asking if it is idle, would invalidate a capture.
    unsafe fn stream_is_capturing(&self, _stream: Handle) -> bool {
        false
    }
    /// Queued work still runs.
    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()>;

    fn create_event(&self) -> Result<Handle>;
    unsafe fn record_event(&self, stream: Handle, event: Handle) -> Result<()>;
    /// The event may belong to another device of this back end.
    unsafe fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()>;
    unsafe fn synchronize_event(&self, event: Handle) -> Result<()>;
    /// Both events have been recorded and reached.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration>;
    unsafe fn destroy_event(&self, event: Handle) -> Result<()>;

    /// Turns `steps` into one launchable object, or `None` if they are to be replayed one by one.
    fn create_graph(&self, steps: &[Box<Work>]) -> Result<Option<Handle>>;
    unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: Handle) -> Result<()>;

    fn load_module(&self, image: &Image) -> Result<Handle>;
    /// The address of an exported variable, for copies.
    unsafe fn find_variable(&self, module: Handle, name: &str) -> Result<u64>;
    /// Returns the kernel and the most threads that one of its blocks may have.
    unsafe fn find_kernel(&self, module: Handle, name: &'static str) -> Result<(Handle, u32)>;
    /// Lets launches give the kernel's blocks all the shared memory that its own arrays leave, and
    /// returns how many bytes that is.
    unsafe fn allow_shared_memory(&self, kernel: Handle) -> Result<u32>;
    /// `params` points to one pointer for each of the kernel's parameters.
    unsafe fn launch(
        &self,
        stream: Handle,
        kernel: Handle,
        grid: Grid,
        shared_bytes: u32,
        params: *const *const c_void,
    ) -> Result<()>;
    /// None of its kernels is queued.
    unsafe fn unload_module(&self, module: Handle) -> Result<()>;
}

/// Allocation, transfers and attributes. Sizes are never 0, and allocations are aligned to
/// [`ALIGNMENT`]. An allocation that does not fit gives `None`.
pub(crate) trait Memory {
    fn memory_info(&self) -> Result<MemoryInfo>;
    fn allocate(&self, kind: Kind, coherence: Coherence, bytes: usize) -> Result<Option<u64>>;
    /// On a GPU this waits for every kernel.
    unsafe fn free(&self, kind: Kind, address: u64) -> Result<()>;

    // These take multiples of [`GRANULARITY`].
    /// Addresses with no memory behind them.
    fn reserve(&self, bytes: u64) -> Result<Option<u64>>;
    /// Puts new device memory, which is not zeroed, behind reserved addresses that have none.
    unsafe fn map(&self, address: u64, bytes: u64) -> Result<Option<Handle>>;
    /// Undoes one whole `map`. It does not wait for kernels.
    unsafe fn unmap(&self, address: u64, bytes: u64, memory: Handle) -> Result<()>;
    unsafe fn unreserve(&self, address: u64, bytes: u64) -> Result<()>;

    /// Creates a pool that keeps its memory until it is trimmed, or the device runs out.
    fn create_pool(&self) -> Result<Handle>;
    unsafe fn allocate_on(&self, stream: Handle, pool: Handle, bytes: usize)
    -> Result<Option<u64>>;
    unsafe fn free_on(&self, stream: Handle, pool: Handle, address: u64) -> Result<()>;
    unsafe fn pool_reserved(&self, pool: Handle) -> Result<usize>;
    unsafe fn trim_pool(&self, pool: Handle) -> Result<()>;
    unsafe fn destroy_pool(&self, pool: Handle) -> Result<()>;

    unsafe fn copy(&self, stream: Handle, to: u64, from: u64, bytes: usize) -> Result<()>;
    /// `to` is aligned to the unit's size.
    unsafe fn fill(&self, stream: Handle, to: u64, unit: Unit, count: usize) -> Result<()>;

    fn address_info(&self, address: u64) -> Result<AddressInfo>;
    /// Whether the host and kernels reach the pinned memory at `address` by that same address.
    /// Memory that was registered after it was allocated may have one for each.
    fn is_identity_mapped(&self, address: u64) -> Result<bool>;
    fn coherence(&self, address: u64) -> Result<Option<Coherence>>;

    // These take ranges within one managed allocation, and devices that exist.
    fn advise(&self, range: Range<u64>, advice: Advice) -> Result<()>;
    unsafe fn prefetch(&self, stream: Handle, range: Range<u64>, to: Location) -> Result<()>;
    fn read_mostly(&self, range: Range<u64>) -> Result<bool>;
    fn preferred_location(&self, range: Range<u64>) -> Result<Option<Location>>;
    fn accessed_by(&self, range: Range<u64>) -> Result<Vec<Location>>;
    fn last_prefetch_location(&self, range: Range<u64>) -> Result<Option<Location>>;
}

/// The alignment of every allocation.
pub(crate) const ALIGNMENT: usize = 256;

/// The unit in which memory is mapped. Both vendors' GPUs have pages of this size.
pub(crate) const GRANULARITY: u64 = 2 << 20;

/// The kinds of memory that a driver allocates.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Pinned,
    Device,
    Managed,
}

/// A value that a driver can repeat through memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Byte(u8),
    Word(u32),
}
