//! What a heap holds.

use std::collections::BTreeMap;

use slabheap_device::layout::{Role, Row, control};

use super::snapshot::{Snapshot, Tenant};
use crate::{Backend, Error, Heap, Result};

/// A heap's totals. Sizes are what blocks can hold, which is at least what was asked for.
///
/// With the `table` feature they print with `{}`, a row for each block size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Blocks that have not been freed.
    pub live_blocks: u64,
    /// Their bytes.
    pub live_bytes: u64,
    /// Bytes that any size can have: the pages outside large blocks and slabs with live blocks.
    pub free_bytes: u64,
    /// The longest run of those, which is the largest block that can be had.
    pub largest_free_run: u64,
    /// The device memory that the heap has, metadata included. For a fixed heap, its size.
    pub mapped_bytes: u64,
    /// The most bytes that slabs and large blocks have taken at once, since the last reset. That
    /// includes the slabs kept ready for further requests.
    pub peak_bytes: u64,
    /// Requests that got null for lack of room.
    pub failed_requests: u64,
    /// The largest size among them.
    pub largest_failed_request: u64,
    /// Why a growing heap did not grow for them, if there were any.
    pub obstacle: Option<Obstacle>,
    /// Each block size in use, smallest first.
    pub classes: Vec<ClassStats>,
}

/// Why a growing heap gave null. It prints as the end of "the heap could not grow: ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// The request would have taken it past its limit.
    #[error("it would have passed its limit of {} bytes", .bytes)]
    Limit {
        /// The most that it can reach.
        bytes: u64,
    },
    /// The device has too little free memory.
    #[error("the device is full")]
    DeviceFull,
    /// The driver refused for another reason, which this gives.
    #[error("{0}")]
    Driver(String),
    /// The host could not map memory while the kernel waited, as under some profilers.
    #[error("no memory was mapped while the kernel waited; call `Heap::reserve` before the launch")]
    TimedOut,
    /// One launch asked for more than the heap had, on a back end that cannot map under a kernel.
    #[error("on HIP it grows only between launches; call `Heap::reserve` before the launch")]
    BetweenLaunches,
}

impl Obstacle {
    pub(super) fn of(heap: &Heap, has_timed_out: bool, failure: Option<&Error>) -> Self {
        match failure {
            Some(Error::OutOfMemory { .. }) => Self::DeviceFull,
            Some(error) => Self::Driver(error.to_string()),
            None if !has_timed_out => Self::Limit {
                bytes: heap.size() as u64,
            },
            None if heap.memory.device().backend() == Backend::Hip => Self::BetweenLaunches,
            None => Self::TimedOut,
        }
    }
}

/// The blocks of one size class, or the large blocks of one length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassStats {
    /// The size of each.
    pub size: u64,
    /// How many are live.
    pub live_blocks: u64,
    /// Their bytes.
    pub live_bytes: u64,
    /// Free slots in the slabs that hold them, which only this class can use.
    pub free_slots: u64,
}

/// A live block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    /// Where it starts.
    pub address: u64,
    /// How many bytes it can hold.
    pub size: u64,
}

impl Stats {
    pub(super) fn of(snapshot: &Snapshot, tenants: &[Tenant]) -> Self {
        let layout = &snapshot.layout;
        let failed_requests = snapshot.word(control::FAILED_REQUESTS);
        let mut stats = Self {
            mapped_bytes: snapshot.mapped_bytes,
            peak_bytes: layout.bytes_in(snapshot.word(control::PEAK) as u32),
            failed_requests,
            obstacle: snapshot.obstacle.clone().filter(|_| failed_requests > 0),
            largest_failed_request: snapshot.word(control::LARGEST_FAILED_REQUEST),
            ..Self::default()
        };
        let mut classes = BTreeMap::new();
        for tenant in tenants {
            let (size, live) = (layout.slot_size(tenant.role), tenant.live_blocks);
            let class = classes.entry(size).or_insert(ClassStats {
                size,
                ..ClassStats::default()
            });
            class.live_blocks += u64::from(live);
            class.live_bytes += u64::from(live) * size;
            class.free_slots += u64::from(layout.slots(tenant.role).saturating_sub(live));
        }
        let mut taken = tenants.iter().map(|tenant| tenant.pages.clone()).peekable();
        for run in &snapshot.runs {
            let within = std::iter::from_fn(|| taken.next_if(|pages| pages.start < run.end));
            let mut free_from = run.start;
            for pages in within.chain(std::iter::once(run.end..run.end)) {
                let free = layout.bytes_in(pages.start.saturating_sub(free_from));
                stats.free_bytes += free;
                stats.largest_free_run = stats.largest_free_run.max(free);
                free_from = pages.end;
            }
        }
        stats.classes = classes.into_values().collect();
        stats.live_blocks = stats.classes.iter().map(|class| class.live_blocks).sum();
        stats.live_bytes = stats.classes.iter().map(|class| class.live_bytes).sum();
        stats
    }
}

impl Snapshot<'_> {
    pub fn live_blocks(&self) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        self.visit_pages(Role::starts_span, |page, rows| {
            let role = self.page(page).role();
            let (start, size) = (self.address(page), self.layout.slot_size(role));
            let is_live = |slot: &u32| {
                rows[(slot / Row::SLOTS) as usize].live() >> (slot % Row::SLOTS) & 1 == 1
            };
            let slots = (0..self.layout.slots(role)).filter(is_live);
            blocks.extend(slots.map(|slot| Block {
                address: start + u64::from(slot) * size,
                size,
            }));
            Ok(())
        })?;
        Ok(blocks)
    }
}
