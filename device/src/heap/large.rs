//! Blocks of whole pages, placed from the bottom of the heap so that slabs do not chop them up.

use super::Heap;
use super::pages::{ANYWHERE, WHOLE_POOL};
use super::pool::Search;
use super::request::Need;
use crate::atomic::Order::Relaxed;
use crate::layout::control;

impl Heap {
    /// Enters a block of `pages` in the census, and says whether all the others have its length.
    #[inline(always)]
    fn count_large(&self, pages: u32) -> bool {
        let entry = control::census_entry(pages);
        let others = self.word(control::LARGE_CENSUS).fetch_add(entry, Relaxed);
        others == (others / control::census_entry(0)).wrapping_mul(entry)
    }

    /// Where to look: from the rover's `ticket`, and after misses from the bottom.
    ///
    /// While all large blocks have one length they go on multiples of it. Then whatever was in
    /// the way for a while, as many fit in the end as in a new heap.
    #[inline(always)]
    pub(super) fn large_search(&self, need: Need, ticket: u32, tries: u32) -> Search {
        let pages = need.role.opaque().pages();
        let regular = self.count_large(pages) && need.align_pages <= 1 && tries != ANYWHERE;
        Search {
            from: if tries < WHOLE_POOL { ticket } else { 0 },
            until: self.layout.pages(),
            stride: if regular { pages } else { need.align_pages },
            phase: (self.data.addr() >> self.layout.page_shift()) as u32
                & need.align_pages.saturating_sub(1),
            unit: pages,
        }
    }

    /// Takes a block of `pages` out of the census.
    #[inline(always)]
    pub(super) fn uncount_large(&self, pages: u32) {
        self.word(control::LARGE_CENSUS)
            .add(control::census_entry(pages).wrapping_neg(), Relaxed);
    }
}
