//! Blocks of whole pages, placed from the bottom of the heap so that slabs do not chop them up.

use core::ptr::null_mut;

use super::Heap;
use super::pool::{Run, Starts};
use crate::Warp;
use crate::atomic::Order::Relaxed;
use crate::layout::{Role, Row, Verdict, control};

impl Heap {
    #[inline(always)]
    pub(super) fn malloc_large(&self, size: u64, align: u32) -> *mut u8 {
        // SAFETY: the lanes make the same calls, and part only where `split` says so.
        let mut warp = self.own(unsafe { Warp::active() });
        let pages = if size <= self.layout.data_size() {
            self.layout.pages_for(size)
        } else {
            0
        };
        let align_pages = align >> self.layout.page_shift();
        let mut swept = false;
        let mut hopeless = pages == 0;
        loop {
            hopeless =
                hopeless || Verdict(self.word(control::VERDICT).load(Relaxed)).rules_out(pages);
            warp = warp.split(hopeless);
            if hopeless {
                return null_mut();
            }
            self.enter_gate(warp);
            let first = self.take_large_pages(pages, align_pages, swept);
            self.leave_gate(warp);
            warp = warp.split(first.is_some());
            if let Some(first) = first {
                self.assign(first, Role::large(pages));
                self.word(self.layout.row(first, 0))
                    .or(Row::new(1, 1).0, Relaxed);
                return self.address(first, 0);
            }
            // A run that is long enough need not have an aligned place in it.
            let needed = if swept {
                pages + align_pages.saturating_sub(1)
            } else {
                pages
            };
            hopeless = self.longest_run_after_sweep(warp) < needed;
            swept = true;
        }
    }

    /// While all large blocks have one length they go on multiples of it, unless a sweep has
    /// left no such place. Then whatever was in the way, as many fit as in a new heap.
    #[inline(always)]
    fn take_large_pages(&self, pages: u32, align_pages: u32, swept: bool) -> Option<u32> {
        let total = self.layout.pages();
        let entry = control::census_entry(pages);
        let others = self.word(control::LARGE_CENSUS).fetch_add(entry, Relaxed);
        let mut regular =
            align_pages <= 1 && others == (others >> entry.ilog2()).wrapping_mul(entry);
        let ticket = || {
            self.word(control::LARGE_ROVER)
                .fetch_add(pages.into(), Relaxed)
                .min(total.into()) as u32
        };
        let mut from = ticket();
        loop {
            let phase = (self.data.addr() >> self.layout.page_shift()) as u32
                & align_pages.saturating_sub(1);
            let starts = if regular {
                Starts::every(pages)
            } else {
                Starts {
                    stride: align_pages,
                    phase,
                }
            };
            match self.find_run(from, total, pages, starts) {
                Some(first) => {
                    let run = Run { first, len: pages };
                    let won = self.claim(run, pages) != 0;
                    // Later tickets can skip what this search had to.
                    if won && from == 0 && first != 0 {
                        self.word(control::LARGE_ROVER)
                            .store((first + pages).into(), Relaxed);
                    } else if won && first >= from + pages {
                        self.word(control::LARGE_ROVER)
                            .max((first + pages).into(), Relaxed);
                    }
                    self.mend_pool(run, !won);
                    if won {
                        return Some(first);
                    }
                    from = ticket();
                }
                None if from != 0 => from = 0,
                None if regular && swept => regular = false,
                None => break,
            }
        }
        self.word(control::LARGE_CENSUS)
            .add(entry.wrapping_neg(), Relaxed);
        None
    }
}
