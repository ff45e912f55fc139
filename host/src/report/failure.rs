//! What went wrong in a kernel.

use std::fmt;

use slabheap_device::checked::MisuseKind;
use slabheap_device::runtime::{Record, Text};

use crate::Stats;
use crate::module::Home;

/// A kernel's thread that went wrong. The device and the heap are still usable. Except after a bad
/// free, what the kernel wrote is incomplete, and the blocks of its ended threads are never freed.
///
/// ```no_run
/// # use slabheap::{Cause, Error, Stream};
/// # fn wait(stream: &Stream) {
/// if let Err(Error::Kernel(failure)) = stream.synchronize() {
///     eprintln!("{failure}");
///     let should_grow_the_heap = matches!(failure.cause, Cause::OutOfMemory { .. });
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// What happened to the first thread that failed.
    pub cause: Cause,
    /// That thread.
    pub site: Site,
    /// How many threads failed, not counting those that ended because of them, or how many frees
    /// were bad.
    pub failed_threads: u64,
    /// On the CPU back end, the seed that replays it.
    pub seed: Option<u64>,
}

/// A thread of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The kernel. If several were launched since the last synchronisation, it is one of these.
    pub kernels: Vec<&'static str>,
    /// The block's flat index in the grid.
    pub block: u64,
    /// The thread's flat index in the block.
    pub thread: u32,
}

/// Why a thread failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// It panicked.
    Panic {
        /// The first 1,024 bytes of the message.
        message: String,
        /// The source file.
        file: String,
        /// The line in it.
        line: u32,
        /// The column in that.
        column: u32,
    },
    /// A collection could not allocate.
    OutOfMemory {
        /// The bytes that it asked for.
        size: u64,
        /// What the module's heap held once the kernel had ended. `None` if other kernels were
        /// still at work on it, or if it had been reset.
        heap: Option<Stats>,
    },
    /// It recursed more deeply than its stack allows.
    StackOverflow {
        /// The size of each thread's stack, which [`Device::set_stack_size`](crate::Device::set_stack_size) sets.
        bytes: u64,
    },
    /// It freed or reallocated something that was no live block, and went on. The heap is intact.
    BadFree {
        /// What it passed.
        address: u64,
    },
    /// It found that a block of a [checked heap](crate::CheckedHeap) was misused.
    Misuse(Misuse),
}

/// A block of a [checked heap](crate::CheckedHeap) that was misused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misuse {
    /// How.
    pub kind: MisuseKind,
    /// The address that the allocator gave out.
    pub address: u64,
    /// The size that was asked for, or 0 for something that is no block.
    pub size: u64,
    /// Who allocated it, unless that was not through the global allocator.
    pub allocated_by: Option<Site>,
}

impl Cause {
    pub(super) fn of(record: &Record, home: Option<&Home>) -> Self {
        if record.overflowed_stack != 0 {
            let bytes = record.overflowed_stack;
            return Self::StackOverflow { bytes };
        }
        let checks = home.and_then(|home| home.checks.as_ref());
        if let Some(misuse) = checks.and_then(|checks| checks.describe(record.finding)) {
            return Self::Misuse(misuse);
        }
        let text = |text: &Text| String::from_utf8_lossy(text.as_bytes()).into_owned();
        let message = text(&record.message);
        // Stable Rust has no hook for this but the panic that `handle_alloc_error` makes.
        let size = (message.strip_prefix("memory allocation of "))
            .and_then(|rest| rest.strip_suffix(" bytes failed")?.parse().ok());
        match size {
            Some(size) => Self::OutOfMemory {
                size,
                heap: home.and_then(|home| home.heap.stats_when_exhausted()),
            },
            None => Self::Panic {
                message,
                file: text(&record.file),
                line: record.line,
                column: record.column,
            },
        }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.site, self.cause)?;
        if self.failed_threads > 1 {
            write!(f, " ({} threads failed)", self.failed_threads)?;
        }
        (self.seed).map_or(Ok(()), |seed| write!(f, " (replay with seed {seed})"))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} of block {}", self.thread, self.block)?;
        match self.kernels[..] {
            [] => Ok(()),
            _ => write!(f, " of `{}`", self.kernels.join("` or `")),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panic {
                message,
                file,
                line,
                column,
            } => write!(f, "panicked at {file}:{line}:{column}: {message}"),
            Self::OutOfMemory { size, heap } => {
                write!(f, "is out of memory: it asked for {size} bytes")?;
                let Some(heap) = heap else { return Ok(()) };
                write!(
                    f,
                    ", and the heap has {} bytes in {} live blocks and {} bytes free, at most {} in \
                     one piece",
                    heap.live_bytes, heap.live_blocks, heap.free_bytes, heap.largest_free_run
                )?;
                (heap.obstacle.iter()).try_for_each(|it| write!(f, ". It could not grow: {it}"))
            }
            Self::BadFree { address } => {
                write!(
                    f,
                    "freed {address:#x}, which is not a live block of the heap"
                )
            }
            Self::StackOverflow { bytes } => write!(
                f,
                "overflowed its stack of {bytes} bytes: recurse less, or raise the limit with \
                 `Device::set_stack_size`"
            ),
            Self::Misuse(misuse) => write!(f, "found {misuse}"),
        }
    }
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            MisuseKind::Overrun => "a write past the end",
            MisuseKind::Underrun => "a write before the start",
            MisuseKind::WriteAfterFree => "a write after free",
            MisuseKind::DoubleFree => "a double free",
            MisuseKind::BadFree if self.size == 0 => {
                return write!(f, "a free of {:#x}, which is no live block", self.address);
            }
            MisuseKind::BadFree => "a free with the wrong layout",
            MisuseKind::Leak => "a leak",
        };
        write!(
            f,
            "{what} of the {} bytes at {:#x}",
            self.size, self.address
        )?;
        match &self.allocated_by {
            Some(site) => write!(f, ", allocated by {site}"),
            None => write!(f, ", allocated straight from the heap"),
        }
    }
}
