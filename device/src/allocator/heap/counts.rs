//! The heap's counts: of pages, for the policy to go by, and of faults, for the host.

use super::memory::Memory;
use super::order::CONSUME;
use super::policy::Supply;
use crate::atomic::Order::Relaxed;
use crate::layout::{Capacity, Usage, control};
use crate::{Warp, runtime};

#[derive(Clone, Copy)]
pub struct Counts<'a>(pub &'a Memory);

impl Counts<'_> {
    #[inline(always)]
    pub fn usage(self) -> Usage {
        Usage(self.0.load(control::USAGE))
    }

    /// A search that follows finds all the pages that this counts.
    #[inline(always)]
    pub fn capacity(self) -> Capacity {
        Capacity(self.0.word(control::CAPACITY).load(CONSUME))
    }

    #[inline(always)]
    pub fn supply(self) -> Supply {
        Supply {
            used: self.usage().pages(),
            capacity: self.capacity(),
        }
    }

    /// Counts `pages` as in use, and returns how many are now.
    #[inline(always)]
    pub fn add_pages(self, pages: u32, is_long: bool) -> u32 {
        let usage = self.0.word(control::USAGE);
        Usage(usage.fetch_add(Usage::of(pages, is_long).0, Relaxed)).pages() + pages
    }

    #[inline(always)]
    pub fn note_peak(self, used: u32) {
        self.0.word(control::PEAK).max(used.into(), Relaxed);
    }

    /// Call it before the pages are released, or their next owner's peak would count them twice.
    #[inline(always)]
    pub fn remove_pages(self, pages: u32, is_long: bool) {
        (self.0.word(control::USAGE)).add(Usage::of(pages, is_long).0.wrapping_neg(), Relaxed);
    }

    /// Enters a large block in the census, and says whether all the others have its length.
    #[inline(always)]
    pub fn enter_census(self, pages: u32) -> bool {
        let entry = control::census_entry(pages);
        let others = self.0.word(control::LARGE_CENSUS).fetch_add(entry, Relaxed);
        others == (others / control::census_entry(0)).wrapping_mul(entry)
    }

    #[inline(always)]
    pub fn leave_census(self, pages: u32) {
        let entry = control::census_entry(pages);
        (self.0.word(control::LARGE_CENSUS)).add(entry.wrapping_neg(), Relaxed);
    }

    #[inline(always)]
    pub fn record_failure(self, size: u64) {
        // SAFETY: the lanes stay together up to the last warp operation.
        let warp = unsafe { Warp::active() }.split_by(self.0.key());
        if warp.leads() {
            (self.0.word(control::FAILED_REQUESTS)).add(warp.lanes().count().into(), Relaxed);
        }
        let largest = self.0.word(control::LARGEST_FAILED_REQUEST);
        if warp.split_by(size).leads() && size > largest.load(Relaxed) {
            largest.max(size, Relaxed);
        }
    }

    #[inline(always)]
    pub fn record_bad_free(self, first: *const u8, count: u32) {
        if (self.0.word(control::BAD_FREES)).fetch_add(count.into(), Relaxed) == 0 {
            (self.0.word(control::FIRST_BAD_FREE)).store(first as u64, Relaxed);
        }
        runtime::report_bad_free(first as u64, count);
    }
}
