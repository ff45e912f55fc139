//! What a growing heap and its host tell each other.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::{mem, ptr};

/// Pages in a segment, the unit in which a heap grows. Its slabs' holes have one leaf in each index.
pub const SEGMENT_PAGES: u32 = 64;

/// The words of host memory by which kernels ask for more pages.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Link {
    /// A [`Request`], or 0. Kernels write it again at each poll, and the host takes it.
    pub request: AtomicU64,
    /// The host's last [`Grant`].
    pub grant: AtomicU64,
    /// A [`Refusal`].
    pub refused: AtomicU64,
    /// On the CPU back end, a function that answers at once, so that a seed replays. It is given
    /// the next word.
    pub serve: AtomicU64,
    /// The argument of `serve`.
    pub context: AtomicU64,
}

impl Link {
    /// Has the host answer the request now, if it offers to.
    ///
    /// # Safety
    /// `serve` is 0, or a function that may be called with `context`.
    pub unsafe fn serve_now(&self) {
        let serve = ptr::with_exposed_provenance::<()>(self.serve.load(Relaxed) as usize);
        // SAFETY: the caller's contract.
        unsafe {
            if let Some(serve) =
                mem::transmute::<*const (), Option<unsafe extern "C" fn(u64)>>(serve)
            {
                serve(self.context.load(Relaxed));
            }
        }
    }
}

/// The pages that the heap has, free or not. Only growing and trimming change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity(pub u64);

impl Capacity {
    /// The word with these figures.
    #[inline(always)]
    pub const fn new(pages: u32, extent: u32) -> Self {
        Self((extent as u64) << 32 | pages as u64)
    }

    /// That of these runs of pages, which are in order.
    pub fn of(runs: &[Range<u32>]) -> Self {
        let pages = runs.iter().map(|run| run.len() as u32).sum();
        Self::new(pages, runs.last().map_or(0, |run| run.end))
    }

    /// How many there are.
    #[inline(always)]
    pub const fn pages(self) -> u32 {
        self.0 as u32
    }

    /// All of them lie below this page. Trimming can leave gaps.
    #[inline(always)]
    pub const fn extent(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// A wish for more pages. Of two, the greater is the later, or else the longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub u64);

impl Request {
    /// For a `run` of pages that a heap of `capacity` pages did not have.
    #[inline(always)]
    pub const fn new(capacity: u32, run: u32) -> Self {
        Self((capacity as u64) << 32 | run as u64)
    }

    /// The heap's pages at the time. If it has been granted more since, the request is void.
    #[inline(always)]
    pub const fn capacity(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// How many pages must adjoin.
    #[inline(always)]
    pub const fn run(self) -> u32 {
        self.0 as u32
    }
}

/// The shortest run of pages that the host cannot give just now, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub u64);

impl Refusal {
    /// Of every run that needs this many segments, or more.
    pub const fn of_segments(count: u32) -> Self {
        Self(((count - 1) * SEGMENT_PAGES + 1) as u64)
    }

    /// Whether asking for a `run` of pages is in vain.
    #[inline(always)]
    pub const fn covers(self, run: u32) -> bool {
        self.0 != 0 && run as u64 >= self.0
    }
}

/// Adjoining segments that the host has mapped, with a countdown of those that no warp has adopted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant(pub u64);

impl Grant {
    const FIELD: u32 = 20;

    /// What to add to the word to take a segment.
    pub const TAKE: u64 = u64::MAX << (2 * Self::FIELD);

    /// Of `count` segments from number `first`, which bring the heap to `total` segments.
    pub const fn new(first: u32, count: u32, total: u32) -> Self {
        Self(((count as u64) << Self::FIELD | total as u64) << Self::FIELD | first as u64)
    }

    /// The first segment.
    #[inline(always)]
    pub const fn first(self) -> u32 {
        self.0 as u32 % (1 << Self::FIELD)
    }

    /// The heap's pages once all are adopted. No two grants in a row have the same.
    #[inline(always)]
    pub const fn capacity(self) -> u32 {
        (self.0 >> Self::FIELD) as u32 % (1 << Self::FIELD) * SEGMENT_PAGES
    }

    /// How many, from the first, are still to be adopted. Takers who come too late make it negative.
    #[inline(always)]
    pub const fn left(self) -> i32 {
        (self.0 as i64 >> (2 * Self::FIELD)) as i32
    }
}
