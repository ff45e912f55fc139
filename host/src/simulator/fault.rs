//! What the CPU back end finds wrong with a kernel.

use std::fmt;
use std::ops::Range;

use super::sanitizer::Finding;
use crate::Site;

/// Why the CPU back end could not run a kernel to its end, or what it found wrong on the way.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Fault {
    /// The image does not load, or lacks the kernel.
    #[error("the CPU image is unusable: {0}")]
    Image(String),
    /// A thread has no stack.
    #[error("no memory for a simulated thread's stack: {0}")]
    Stack(#[source] std::io::Error),
    /// No thread can get any further.
    #[error("deadlock: {waits} (replay with seed {seed})")]
    Deadlock { waits: String, seed: u64 },
    /// A thread misused a warp operation. `block` and `thread` are flat indices.
    #[error("thread {thread} of block {block} {message} (replay with seed {seed})")]
    Thread {
        message: String,
        block: u64,
        thread: u32,
        seed: u64,
    },
    /// Two threads accessed the same bytes, one of them to write, and nothing orders the two.
    #[error(
        "a data race in {memory}, which no barrier, atomic or kernel boundary orders (replay with seed {seed})\n  {}\n  {}",
        accesses[0], accesses[1]
    )]
    Race {
        memory: Memory,
        /// In the order in which they were made.
        accesses: Box<[Access; 2]>,
        seed: u64,
    },
    /// A thread accessed memory that is not its to touch, and was ended.
    #[error("wild {} {target} (replay with seed {seed})\n  {}", accesses[0].action, lines(accesses))]
    WildAccess {
        target: String,
        /// The access, and then the allocation and the free of its block, where there is one.
        accesses: Vec<Access>,
        seed: u64,
    },
}

/// Something that a thread did, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// The thread.
    pub site: Site,
    /// Such as `read`, `atomic write` or `free`.
    pub action: &'static str,
    /// The place in the user's source, as `file:line:column`, if the image has line tables.
    pub source: Option<String>,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Memory {
    #[default]
    #[error("a buffer")]
    Global,
    #[error("memory that the host shares")]
    Host,
    #[error("a block of the heap")]
    Heap,
    #[error("shared memory")]
    Shared,
    #[error("a static")]
    Static,
    #[error("a thread's own memory")]
    Private,
}

/// What a wild access was in or near. A `W` names a thread and its place.
pub(super) enum Target<W> {
    Nothing,
    OffStack,
    Buffer(Range<usize>),
    Shared(Range<usize>),
    Block {
        bytes: Range<usize>,
        allocation: W,
        free: Option<W>,
    },
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {}", self.action, self.site)?;
        self.source
            .iter()
            .try_for_each(|source| write!(f, " at {source}"))
    }
}

fn lines(accesses: &[Access]) -> String {
    Vec::from_iter(accesses.iter().map(Access::to_string)).join("\n  ")
}

impl Finding {
    pub(super) fn to_fault(&self, seed: u64) -> Fault {
        let ((action, witness), bytes, target) = match self {
            Self::Race {
                memory,
                earlier,
                later,
            } => {
                let accesses = Box::new([earlier, later].map(|(action, it)| it.describe(action)));
                return Fault::Race {
                    memory: *memory,
                    accesses,
                    seed,
                };
            }
            Self::Wild {
                access,
                bytes,
                target,
            } => (access, bytes, target),
        };
        let beside = |what: &str, own: &Range<usize>| {
            let (len, start) = (own.len(), own.start);
            let offset = bytes.start.wrapping_sub(start).cast_signed();
            let side = if offset < 0 {
                "before the start"
            } else {
                "past the end"
            };
            format!("{side} of {what} {len} bytes at {start:#x}, at offset {offset}")
        };
        let mut accesses = vec![witness.describe(action)];
        let target = match target {
            Target::Nothing => format!(
                "at {:#x}, which is in no buffer, block or array",
                bytes.start
            ),
            Target::OffStack => "outside the locals of the thread's stack".into(),
            Target::Buffer(own) => beside("a buffer of", own),
            Target::Shared(own) => beside("a shared array of", own),
            Target::Block {
                bytes: own,
                allocation,
                free,
            } => {
                accesses.push(allocation.describe("allocation"));
                accesses.extend(free.iter().map(|it| it.describe("free")));
                match free {
                    Some(_) => format!("after free of the {} bytes at {:#x}", own.len(), own.start),
                    None => beside("the", own),
                }
            }
        };
        Fault::WildAccess {
            target,
            accesses,
            seed,
        }
    }
}
