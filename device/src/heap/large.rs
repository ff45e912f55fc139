//! Blocks of whole pages, placed from the bottom of the heap so that slabs do not chop them up.

use super::Heap;
use super::pages::{ANYWHERE, WHOLE_POOL};
use super::pool::Search;
use super::request::Need;
use crate::atomic::Order::Relaxed;
use crate::layout::control;

impl Heap {
    /// Enters the request in the census, and says where to look.
    ///
    /// While all large blocks have one length they go on multiples of it. Then whatever was in
    /// the way for a while, as many fit in the end as in a new heap.
    #[inline(always)]
    pub(super) fn large_search(&self, need: Need, tries: u32) -> Search {
        let (pages, total) = (need.role.opaque().pages(), self.layout.pages());
        let entry = control::census_entry(pages);
        let others = self.word(control::LARGE_CENSUS).fetch_add(entry, Relaxed);
        let ticket = if tries < WHOLE_POOL {
            self.word(control::LARGE_ROVER)
                .fetch_add(pages.into(), Relaxed)
        } else {
            0
        };
        let is_uniform = others == (others / control::census_entry(0)).wrapping_mul(entry);
        let regular = is_uniform && need.align_pages <= 1 && tries != ANYWHERE;
        Search {
            from: ticket.min(total.into()) as u32,
            until: total,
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
