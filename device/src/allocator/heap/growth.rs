//! Getting more pages from the host while the kernel runs.
//!
//! Lanes post their request in the heap. One at a time takes it to the host, and brings back a grant
//! of segments. Warps then adopt those: each clears one's metadata, and releases its pages. The
//! host cannot clear it, since its fill would wait for a multiprocessor that the kernel holds.

use core::hint::cold_path;
use core::mem::offset_of;
use core::ops::Range;

use super::counts::Counts;
use super::memory::Memory;
use super::policy::Supply;
use super::pool::{PagePool, Run};
use super::progress::Need;
use crate::atomic::Order::{Acquire, Relaxed, Release};
use crate::atomic::{Word, fence};
use crate::layout::{Capacity, Grant, Link, Offset, Refusal, Request, SEGMENT_PAGES, control};
use crate::{Warp, arch, bulk};

/// How often a lane that waits for the host polls it, before it looks at the pool again.
const POLLS_PER_TURN: u32 = 32;

/// The address of a field of the heap's link.
macro_rules! link {
    ($memory:expr, $field:ident) => {
        ($memory.link.cast::<u64>()).wrapping_byte_add(offset_of!(Link, $field))
    };
}

#[derive(Clone, Copy)]
pub struct Growth<'a>(pub &'a Memory);

impl Growth<'_> {
    #[inline(always)]
    fn word(self, offset: Offset) -> Word {
        self.0.word(offset)
    }

    /// Whether the heap has addresses left to grow into.
    #[inline(always)]
    pub fn is_possible(self) -> bool {
        !self.0.link.is_null() && Counts(self.0).capacity().pages() < self.0.layout.pages()
    }

    /// Asks for more pages if few are left now that so many are `used`, and says whether it did.
    #[inline(always)]
    pub fn ask_ahead(self, used: u32) -> bool {
        if self.0.link.is_null() {
            return false;
        }
        let (layout, capacity) = (&self.0.layout, Counts(self.0).capacity());
        let asks = Supply { used, capacity }.is_low(layout) && capacity.pages() < layout.pages();
        if asks {
            cold_path();
            self.post(capacity.pages(), 1);
        }
        asks
    }

    /// Asks for the pages that the pool did not have while the heap had `capacity`, and says whether
    /// they may come.
    #[inline(always)]
    pub fn ask_for(self, need: Need, capacity: u32) -> bool {
        let layout = &self.0.layout;
        if self.0.link.is_null() || capacity == layout.pages() {
            return false;
        }
        let run = need.fewest_pages(layout);
        if run
            > layout
                .pages()
                .saturating_sub(Counts(self.0).usage().long_pages())
        {
            return false;
        }
        // Otherwise there are single pages, which the search missed in a race.
        if need.is_long(layout) || Counts(self.0).supply().is_low(layout) {
            self.post(capacity, run + need.padding());
        }
        true
    }

    #[inline(always)]
    fn post(self, capacity: u32, run: u32) {
        (self.word(control::REQUEST)).max(Request::new(capacity, run).0, Relaxed);
    }

    /// Polls the host unless another warp does, and adopts all that it has granted.
    #[inline(always)]
    pub fn advance(self, warp: Warp, is_waiting: bool) {
        let grant = || self.word(control::GRANT);
        let has_segments = || Grant(grant().load(Relaxed)).left() > 0;
        let polling = self.word(control::POLLING);
        if warp.leads() && polling.load(Relaxed) == 0 && polling.swap(1, Acquire) == 0 {
            self.poll(is_waiting);
            self.word(control::POLLING).store(0, Release);
        }
        loop {
            let taken = Grant(warp.once_per(warp.lanes(), || match has_segments() {
                true => grant().fetch_add(Grant::TAKE, Acquire),
                false => 0,
            }));
            if taken.left() <= 0 {
                return;
            }
            self.adopt(warp, taken.first() + taken.left() as u32 - 1);
        }
    }

    /// Passes the request on, and brings back the answer. The caller alone is polling.
    #[inline(always)]
    fn poll(self, is_waiting: bool) {
        for _ in 0..if is_waiting { POLLS_PER_TURN } else { 1 } {
            let granted = Grant(self.0.load(control::GRANT)).capacity();
            let request = Request(self.0.load(control::REQUEST));
            if request.capacity() != granted {
                // It has been granted, or given up.
                return;
            }
            // SAFETY: a link outlives the kernels on its heap.
            let (grant, refused) = unsafe {
                arch::store_host(link!(self.0, request), request.0);
                if arch::CALLS_THE_HOST {
                    (*self.0.link).serve_now();
                }
                (
                    Grant(arch::load_host(link!(self.0, grant))),
                    arch::load_host(link!(self.0, refused)),
                )
            };
            self.word(control::REFUSED).store(refused, Relaxed);
            if grant.capacity() != granted {
                self.accept(grant);
            } else if Refusal(refused).covers(request.run()) {
                // Or it would hide requests for less.
                self.word(control::REQUEST).store(0, Relaxed);
            } else {
                self.word(control::UNANSWERED)
                    .add(is_waiting.into(), Relaxed);
                arch::sleep();
                continue;
            }
            return self.word(control::UNANSWERED).store(0, Relaxed);
        }
    }

    #[inline(always)]
    fn accept(self, grant: Grant) {
        // Whoever takes a segment must find it mapped.
        fence();
        let end = (grant.first() + grant.left() as u32) * SEGMENT_PAGES;
        let further = end.saturating_sub(Counts(self.0).capacity().extent());
        (self.word(control::CAPACITY)).add(Capacity::new(0, further).0, Relaxed);
        self.word(control::GRANT).store(grant.0, Release);
    }

    #[inline(always)]
    fn adopt(self, warp: Warp, segment: u32) {
        let run = Run {
            first: segment * SEGMENT_PAGES,
            len: SEGMENT_PAGES,
        };
        let [leaves, rows] = self.0.layout.words_of(run.first..run.end());
        self.clear(warp, leaves);
        self.clear(warp, rows);
        warp.sync();
        if warp.leads() {
            PagePool(self.0).release(run);
            // Last, so that no request is made before all that was granted can be found.
            (self.word(control::CAPACITY)).add(Capacity::new(SEGMENT_PAGES, 0).0, Release);
        }
    }

    #[inline(always)]
    fn clear(self, warp: Warp, mut words: Range<Offset>) {
        words.start += 2 * warp.lanes().rank();
        while words.start < words.end {
            // SAFETY: these pairs of words are aligned, and nothing refers to them yet.
            unsafe { bulk::zero(self.word(words.start).as_ptr().cast(), 1) };
            words.start += 2 * warp.lanes().count();
        }
    }

    /// Whether a lane should stop waiting for what it [asked for](Self::ask_for): the host has
    /// refused it, or has been silent for too long.
    #[inline(always)]
    pub fn is_hopeless(self, need: Need) -> bool {
        let run = need.fewest_pages(&self.0.layout) + need.padding();
        let granted = Grant(self.0.load(control::GRANT)).capacity();
        if granted != Counts(self.0).capacity().pages() {
            return false;
        }
        // SAFETY: a link outlives the kernels on its heap.
        let read = |field| unsafe { arch::load_host(field) };
        // The copy may be old. It only spares the host a read from each waiting lane.
        if Refusal(self.0.load(control::REFUSED)).covers(run) {
            return Refusal(read(link!(self.0, refused))).covers(run);
        }
        let has_timed_out = self.0.load(control::UNANSWERED) > self.0.load(control::PATIENCE)
            && Grant(read(link!(self.0, grant))).capacity() == granted;
        if has_timed_out {
            self.word(control::TIMED_OUT).store(1, Relaxed);
        }
        has_timed_out
    }
}
