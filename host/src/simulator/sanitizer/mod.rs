//! Finds data races and wild accesses in a CPU image that reports what it does.
//!
//! A race is two accesses that *happens-before* does not order, so any interleaving shows it. Each
//! thread has a [vector clock](clock), the [`shadow`] of memory has the accesses that a later one
//! could race with, and [`order`] relates the launches.

mod blocks;
mod bounds;
mod calls;
mod clock;
mod hooks;
mod order;
mod shadow;
mod thread;
mod turn;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use blocks::forget as forget_blocks;
pub(crate) use bounds::{Allocation, Neighbours};
pub(super) use hooks::HOOKS;
pub(crate) use order::{Cut, Timeline};
pub(super) use thread::{Meeting, Watched};
pub(super) use turn::Watch;

use self::calls::{Trace, Traces};
use self::clock::{Clock, Epoch, ThreadId};
use self::order::Issued;
use self::shadow::{Record, Shadow};
use super::{Access, Entry, Memory, Target};
use crate::{Grid, Site};

/// The state that one device's launches share.
pub(crate) struct Sanitizer {
    shadow: Shadow,
    traces: Traces,
    /// Those whose accesses are in the shadow, in order of their threads.
    runs: Vec<Arc<Run>>,
    /// Changes whenever a block does, which outdates the ranges that threads have been allowed.
    generation: u64,
    allocations: Neighbours,
}

/// One launch.
pub(super) struct Run {
    entry: Arc<Entry>,
    block_size: u32,
    issued: Arc<Issued>,
    /// Stands for the launch's start in a clock. Its threads have the numbers that follow.
    start: ThreadId,
    end: ThreadId,
    first_clock: Clock,
}

/// A thread, at some place in its code.
pub(super) struct Witness {
    run: Arc<Run>,
    thread: ThreadId,
    /// Return addresses, the innermost first.
    calls: Vec<usize>,
}

/// The first fault of a launch, before its source lines are looked up.
pub(super) enum Finding {
    Race {
        memory: Memory,
        earlier: (&'static str, Witness),
        later: (&'static str, Witness),
    },
    Wild {
        access: (&'static str, Witness),
        bytes: Range<usize>,
        target: Target<Arc<Witness>>,
    },
}

impl Sanitizer {
    pub fn new(allocations: Neighbours) -> Self {
        Self {
            shadow: Shadow::default(),
            traces: Traces::default(),
            runs: Vec::new(),
            generation: 0,
            allocations,
        }
    }

    /// Enters a launch that is being queued on `timeline`.
    pub(super) fn begin(
        &mut self,
        entry: &Arc<Entry>,
        grid: Grid,
        timeline: &Arc<Timeline>,
    ) -> Arc<Run> {
        // The latest is the likeliest to be open.
        if self.runs.iter().rev().all(|run| run.issued.is_closed()) {
            (self.shadow, self.runs) = Default::default();
        }
        let start = self.runs.last().map_or(ThreadId(0), |run| run.end);
        let threads = u32::try_from(grid.thread_count() + 1).unwrap_or(u32::MAX);
        let mut first_clock = Clock::default();
        first_clock.set(start, Epoch(1));
        let run = Run {
            entry: entry.clone(),
            block_size: grid.threads.volume() as u32,
            issued: timeline.issue(),
            start,
            end: ThreadId(start.0.saturating_add(threads)),
            first_clock,
        };
        self.runs.push_mut(Arc::new(run)).clone()
    }

    /// Forgets memory that is no longer a block's shared array.
    pub(super) fn forget(&mut self, bytes: Range<usize>) {
        self.shadow.clear(bytes, |_| true);
    }

    fn witness(&self, thread: ThreadId, trace: Trace) -> Witness {
        Witness {
            run: run_of(&self.runs, thread).clone(),
            thread,
            calls: self.traces.addresses(trace),
        }
    }
}

fn run_of(runs: &[Arc<Run>], thread: ThreadId) -> &Arc<Run> {
    &runs[runs.partition_point(|run| run.start <= thread) - 1]
}

impl Run {
    /// The thread with this flat index in the grid, as it starts.
    pub fn thread(&self, index: u64) -> Watched {
        let id = self.start.0.wrapping_add(index as u32).wrapping_add(1);
        Watched::new(ThreadId(id), self.first_clock.clone())
    }

    /// Whether the access of `record` comes before the next one of its `thread`.
    fn is_ordered(&self, runs: &[Arc<Self>], thread: &Watched, record: &Record) -> bool {
        let has_acquired = |id, epoch| thread.clock.get(id) >= epoch;
        if (self.start..self.end).contains(&record.thread) {
            return record.thread == thread.id || has_acquired(record.thread, record.epoch);
        }
        let earlier = &run_of(runs, record.thread).issued;
        earlier.precedes(&self.issued)
            || has_acquired(record.thread, record.epoch)
            // A launch that has released anything to the thread has passed on all before it too.
            || (runs.iter().rev()).any(|run| earlier.precedes(&run.issued) && has_acquired(run.start, Epoch(1)))
    }
}

impl Witness {
    pub fn describe(&self, action: &'static str) -> Access {
        let (run, index) = (&self.run, self.thread.0 - self.run.start.0 - 1);
        Access {
            site: Site {
                kernels: vec![run.entry.name],
                block: (index / run.block_size).into(),
                thread: index % run.block_size,
            },
            action,
            source: run.entry.source_line(&self.calls),
        }
    }
}
