//! Everything that can go wrong, with the call and the cause.

use std::ops::Range;

use crate::{Backend, Failure, Fault, Misuse, Space};

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// The machine has no such driver, or the driver has no device. Trying another back end is fair.
    #[error("the {backend} back end is not there: {reason}")]
    BackendAbsent { backend: Backend, reason: String },

    /// No GPU back end is there.
    #[error("no GPU found: {reasons}")]
    NoGpu { reasons: String },

    /// A driver is installed and does not start. Falling back would hide a fault of the machine.
    #[error("the {backend} driver is installed but does not work: {reason}")]
    BrokenDriver { backend: Backend, reason: String },

    /// A device index is out of range.
    #[error("there is no device {index}: the {backend} back end has {count}, numbered from 0")]
    NoSuchDevice {
        backend: Backend,
        index: usize,
        count: usize,
    },

    /// A driver call returned the vendor's status `code`.
    #[error("{call} failed: {cause}")]
    Driver {
        call: &'static str,
        code: i32,
        cause: String,
    },

    /// The device or the memory space lacks a feature.
    #[error("unsupported: {0}")]
    Unsupported(&'static str),

    /// Objects of two devices met in one call.
    #[error("the {0} belongs to another device than the stream")]
    WrongDevice(&'static str),

    /// The image was built for the CPU back end alone.
    #[error(
        "this build has no code for the GPU: run `slabheap setup`, check SLABHEAP_TARGETS, and \
         build or install it again"
    )]
    NoGpuCode,

    /// The image has no code object that this AMD processor can run under the installed ROCm.
    #[error("this build has no kernels for {0}: build again with SLABHEAP_TARGETS={0}")]
    NoCodeFor(String),

    /// The driver's compiler refused an image.
    #[error("{cause}\n{log}")]
    Compile { cause: Box<Error>, log: String },

    /// The program and the image were compiled with different types for a kernel's parameters.
    #[error("cannot use the kernel `{kernel}`: {difference}")]
    ParameterMismatch {
        kernel: &'static str,
        difference: String,
    },

    /// A module lacks a kernel.
    #[error("the module has no kernel named `{0}`")]
    NoSuchKernel(&'static str),

    /// A module was loaded with [only](crate::Image::only) other kernels.
    #[error("the kernel `{0}` is not among those that `Image::only` was given")]
    LeftOut(&'static str),

    /// A launch's block is empty, or its grid or block is past a limit.
    #[error("cannot launch `{kernel}` with {found} {what}: the device takes 1 to {limit}")]
    BadGrid {
        kernel: &'static str,
        what: &'static str,
        found: u64,
        limit: u32,
    },

    /// An empty buffer or a null pointer was passed for a `&T`. Positions count from 1.
    #[error(
        "cannot launch `{kernel}`: its parameter {position} is a reference, and the argument is empty or null"
    )]
    EmptyReference {
        kernel: &'static str,
        position: usize,
    },

    /// A launch asked for more shared memory than a block can have.
    #[error("cannot launch `{kernel}` with {bytes} bytes of shared memory: it can have {limit}")]
    SharedMemory {
        kernel: &'static str,
        bytes: usize,
        limit: u32,
    },

    /// An argument does not suit its parameter. Positions count from 1.
    #[error("cannot launch `{kernel}`: its argument {position} {problem}")]
    BadArgument {
        kernel: &'static str,
        position: usize,
        problem: &'static str,
    },

    /// [`Stream::launch`](crate::Stream::launch) cannot vouch for this kernel.
    #[error("`{kernel}` has no safe launch: {reason}")]
    NotSafe {
        kernel: &'static str,
        reason: &'static str,
    },

    /// A heap was to be reset while buffers own blocks of it.
    #[error("cannot reset the heap: drop its {0} buffers of collections first")]
    HeapInUse(usize),

    /// A heap has no room for the vectors that were to be copied to it.
    #[error("out of memory: the heap has no room for vectors of {bytes} bytes in all")]
    HeapFull { bytes: usize },

    /// The offsets of some vectors do not divide their values.
    #[error(
        "the offsets must rise from 0 to the number of values, {values}, and number {index} does not"
    )]
    BadOffsets { index: usize, values: usize },

    /// An image and this crate disagree on the versions of the heap's layout and of the runtime.
    #[error(
        "the image was built for another version of slabheap (layout and runtime {image:x?}, not {host:x?}): build it again"
    )]
    VersionMismatch { image: [u64; 2], host: [u64; 2] },

    /// An image without checks was loaded on a checked heap.
    #[error("a checked heap needs kernels built with the `checked` feature of slabheap-device")]
    UncheckedImage,

    /// A kernel's thread panicked, ran out of memory, made a bad free or found a misused block.
    #[error(transparent)]
    Kernel(Box<Failure>),

    /// The GPU itself stopped one of these kernels. Nothing on the device can be used again.
    #[error(
        "the GPU faulted in {}, and its context is lost until the process restarts: {cause}",
        suspects(kernels)
    )]
    ContextLost {
        kernels: Vec<&'static str>,
        cause: Box<Error>,
    },

    /// Blocks of a checked heap were misused.
    #[error("the checked heap found {}", first_few(.0))]
    Misuse(Vec<Misuse>),

    /// A kernel failed on the CPU back end.
    #[error(transparent)]
    Simulation(#[from] Fault),

    /// An event was timed before it was recorded.
    #[error("the event has not been recorded on a stream")]
    EventNotRecorded,

    /// A capturing stream was asked for something that a graph cannot replay.
    #[error("a graph cannot capture {0}")]
    NotCapturable(&'static str),

    /// An allocation does not fit.
    #[error("out of memory: cannot allocate {bytes} bytes of {space} memory")]
    OutOfMemory { space: Space, bytes: u128 },

    /// A range of elements runs backwards or past the end.
    #[error("the range {range:?} is not within the {len} elements of the buffer")]
    OutOfBounds { range: Range<usize>, len: usize },

    /// The two sides of a copy differ in length.
    #[error("cannot copy {from} elements into {to}")]
    LengthMismatch { from: usize, to: usize },

    /// Memory was handed to a processor that cannot address it.
    #[error("{from} cannot reach this {space} memory: copy it to another space")]
    Unreachable { space: Space, from: &'static str },

    /// Another library's memory cannot become a buffer.
    #[error("cannot use the memory at {address:#x}: {problem}")]
    ForeignMemory { address: u64, problem: &'static str },

    /// A heap was asked for that is too small or too large.
    #[error("a heap cannot have {size} bytes: it takes {min} to {max}")]
    HeapSize { size: usize, min: u64, max: u64 },

    /// A read lies outside the blocks of a heap or an arena.
    #[error("the {bytes} bytes at {address:#x} are not within {:#x}..{:#x}", bounds.start, bounds.end)]
    Outside {
        address: u64,
        bytes: u128,
        bounds: Range<u64>,
    },

    /// A heap was inspected that has a bad free on record. It is intact.
    #[error(
        "a kernel freed {address:#x}, which is not a live block of the heap (bad frees: {count})"
    )]
    BadFree { address: u64, count: u64 },

    /// A heap's metadata breaks an invariant: something has overwritten it, or a kernel is running.
    #[error("the heap is corrupt: {0}")]
    Corrupt(String),

    /// Advice, a prefetch or a range query was aimed at no bytes.
    #[error("the managed range is empty")]
    EmptyRange,

    /// Advice, a prefetch or a range query was aimed at another space.
    #[error("the range is {0} memory, not managed memory")]
    NotManaged(Space),
}

impl Error {
    /// Whether the back end is simply not there, as opposed to there and failing.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::BackendAbsent { .. } | Self::NoGpu { .. })
    }

    pub(crate) fn device_full(bytes: u64) -> Self {
        Self::OutOfMemory {
            space: Space::Device,
            bytes: bytes.into(),
        }
    }
}

fn suspects(kernels: &[&str]) -> String {
    match kernels {
        [] => "work that was queued by other means".into(),
        _ => format!("kernel `{}`", kernels.join("` or `")),
    }
}

fn first_few(misuses: &[Misuse]) -> String {
    const SHOWN: usize = 8;
    let mut lines: Vec<_> = misuses.iter().take(SHOWN).map(Misuse::to_string).collect();
    if misuses.len() > SHOWN {
        lines.push(format!("and {} more", misuses.len() - SHOWN));
    }
    lines.join(",\n  ")
}
