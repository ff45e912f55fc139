//! What the sanitizer knows of one thread, and how barriers and atomics order it with others.

use std::ops::Range;

use super::clock::{Clock, Epoch, ThreadId};
use super::shadow::Shadow;
use crate::simulator::Memory;

/// An ordering, from its number in C.
#[derive(Clone, Copy)]
pub struct Ordering {
    acquires: bool,
    releases: bool,
}

impl From<u32> for Ordering {
    fn from(number: u32) -> Self {
        Self {
            acquires: matches!(number, 1 | 2 | 4 | 5),
            releases: number >= 3,
        }
    }
}

pub(crate) struct Watched {
    pub(super) id: ThreadId,
    pub(super) epoch: Epoch,
    /// What comes before its next access.
    pub(super) clock: Clock,
    /// What its last fence has released, for its relaxed writes to pass on.
    fenced: Clock,
    /// What its relaxed reads have seen, for its next fence to acquire.
    seen: Clock,
    /// How many `Unwatched` scopes it is in.
    pub(super) unwatched: u32,
    /// The frame pointer of its kernel, once that is known.
    pub(super) top: Option<usize>,
    /// Ranges that it has been allowed, the latest first, and the sanitizer's generation then.
    pub(super) allowed: ([(Range<usize>, Memory); 4], u64),
}

impl Watched {
    pub(super) fn new(id: ThreadId, clock: Clock) -> Self {
        Self {
            id,
            epoch: Epoch(1),
            clock,
            fenced: Clock::default(),
            seen: Clock::default(),
            unwatched: 0,
            top: None,
            allowed: Default::default(),
        }
    }

    /// Adds all that it has done and acquired to `clock`, and starts a new epoch.
    fn release_to(&mut self, clock: &mut Clock) {
        clock.join(&self.clock);
        clock.set(self.id, self.epoch);
        self.epoch.0 += 1;
    }

    pub(super) fn fence(&mut self, order: Ordering) {
        if order.acquires {
            self.clock.join(&std::mem::take(&mut self.seen));
        }
        if order.releases {
            let mut fenced = Clock::default();
            self.release_to(&mut fenced);
            self.fenced = fenced;
        }
    }

    /// An atomic at `address` that `reads`, `writes`, or does both.
    pub(super) fn synchronise(
        &mut self,
        shadow: &mut Shadow,
        address: usize,
        (reads, writes): (bool, bool),
        order: Ordering,
    ) {
        // An update carries on what earlier writes have released, and a store does not.
        let carried = shadow.released(address).filter(|_| reads).cloned();
        let mut released = carried.unwrap_or_default();
        match order.acquires {
            true => self.clock.join(&released),
            false => self.seen.join(&released),
        }
        if writes {
            match order.releases {
                true => self.release_to(&mut released),
                false => released.join(&self.fenced),
            }
            shadow.set_released(address, released);
        }
    }
}

/// What the threads that have reached a barrier have done. One that ends counts as having reached
/// its block's barrier.
#[derive(Default)]
pub(crate) struct Meeting {
    clock: Clock,
    /// What the last thread had acquired. Most have the same, which needs only one join.
    last: Clock,
}

impl Meeting {
    pub fn arrive(&mut self, thread: &mut Watched) {
        if thread.unwatched != 0 {
            return;
        }
        if !self.last.is(&thread.clock) {
            self.last = thread.clock.clone();
            self.clock.join(&thread.clock);
        }
        self.clock.set(thread.id, thread.epoch);
        thread.epoch.0 += 1;
    }

    pub fn leave(&self, thread: &mut Watched) {
        if thread.unwatched == 0 {
            thread.clock = self.clock.clone();
        }
    }
}
