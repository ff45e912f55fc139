//! What a heap holds.

use std::collections::BTreeMap;

use slabheap_device::layout::{Role, Row, control};

use super::snapshot::{Snapshot, Tenant};
use crate::Result;

/// A heap's totals. Sizes are what blocks can hold, which is at least what was asked for.
///
/// They print with `{}` as a table, a row for each block size.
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
    /// Requests that got null for lack of room.
    pub failed_requests: u64,
    /// The largest size among them.
    pub largest_failed_request: u64,
    /// Each block size in use, smallest first.
    pub classes: Vec<ClassStats>,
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
        let mut stats = Self {
            failed_requests: snapshot.word(control::FAILED_REQUESTS),
            largest_failed_request: snapshot.word(control::LARGEST_FAILED_REQUEST),
            ..Self::default()
        };
        let mut classes = BTreeMap::new();
        let mut free_from = 0;
        let mut free_until = |page: u32, skipped: u32| {
            let run = layout.bytes_in(page.saturating_sub(free_from));
            stats.free_bytes += run;
            stats.largest_free_run = stats.largest_free_run.max(run);
            free_from = page + skipped;
        };
        for tenant in tenants {
            let (size, live) = (layout.slot_size(tenant.role), tenant.live_blocks);
            let class = classes.entry(size).or_insert(ClassStats {
                size,
                ..ClassStats::default()
            });
            class.live_blocks += u64::from(live);
            class.live_bytes += u64::from(live) * size;
            class.free_slots += u64::from(layout.slots(tenant.role).saturating_sub(live));
            free_until(tenant.pages.start, tenant.role.pages());
        }
        free_until(layout.pages(), 0);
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
