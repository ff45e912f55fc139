//! Choosing which pages to claim.
//!
//! Classes that fit a page take theirs from the top of the heap. Long runs, which are large blocks
//! and slabs that need several pages, go from the bottom, where single pages do not chop up the
//! space. At each end a rover hands out starting points that keep concurrent claims apart.

use core::hint::cold_path;

use super::counts::Counts;
use super::memory::Memory;
use super::policy::{self, ROVER_TRIES};
use super::pool::{PagePool, Run, Search};
use super::progress::{Flag, Need, Progress};
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::atomic::Word;
use crate::bits::round_down;
use crate::layout::{Verdict, control};

/// The try that searches the whole pool. Earlier ones start where the rover says.
const WHOLE_POOL: u32 = 14;
/// The try, made only after a sweep, that accepts any place for a long run.
const ANYWHERE: u32 = 15;

/// A rover's range is checked each time that it has gone this many pages.
const ROVER_LEG: u32 = 128;

/// What a try for a long run is for.
#[derive(Clone, Copy)]
pub struct Wish {
    /// The length of a regular slab, or of the large block.
    pub unit: u32,
    /// The most pages to take: a multiple of that.
    pub len: u32,
    /// Whether the slabs may start anywhere.
    pub is_packed: bool,
}

/// How a try went.
#[derive(Clone, Copy)]
pub struct Claim {
    pub run: Run,
    /// The length of the slabs to make of a long run. With no run, 0 if the pool has none either.
    pub unit: u32,
    pub progress: Progress,
}

impl Claim {
    /// No pages this time, but another try may get some.
    #[inline(always)]
    pub fn missed(progress: Progress) -> Self {
        Self {
            run: Run::NONE,
            unit: 1,
            progress,
        }
    }

    /// Whether it is of slabs that may not have their class's place and length.
    #[inline(always)]
    pub fn is_irregular(self) -> bool {
        self.progress.tries() == ANYWHERE
    }

    #[inline(always)]
    pub fn exhausted(progress: Progress) -> Self {
        Self {
            unit: 0,
            ..Self::missed(progress)
        }
    }
}

#[derive(Clone, Copy)]
pub struct Rovers<'a>(pub &'a Memory);

impl Rovers<'_> {
    #[inline(always)]
    fn rover(self, is_long: bool) -> Word {
        self.0.word(match is_long {
            true => control::BOTTOM_ROVER,
            false => control::TOP_ROVER,
        })
    }

    /// Moves a rover on by `pages`, and returns how far it was from its end of the heap. A burst can
    /// run past the `extent` before the rover is sent back, and goes on from the start.
    #[inline(always)]
    fn advance(self, is_long: bool, pages: u32, extent: u32, progress: &mut Progress) -> u32 {
        let depth = opaque(self.rover(is_long).fetch_add(opaque(pages).into(), Relaxed) as u32);
        *progress = progress.with_if(depth % ROVER_LEG + pages >= ROVER_LEG, Flag::Tidies);
        if depth < extent {
            return depth;
        }
        cold_path();
        depth % extent.max(1)
    }

    /// Sends a rover back to its end of the heap once it is past its [reach](policy::rover_reach).
    /// Call it after a claim, when the pages of earlier tickets count as taken.
    #[inline(always)]
    pub fn wrap(self, is_long: bool, is_burst: bool) {
        let depth = self.rover(is_long).load(Relaxed) as u32;
        let (usage, capacity) = (Counts(self.0).usage(), Counts(self.0).capacity());
        if depth >= policy::rover_reach(usage, capacity, is_long, is_burst) {
            self.rover(is_long).store(0, Relaxed);
        }
    }

    /// Tries for up to `len` pages below `extent`. Any free page will do.
    #[inline(always)]
    pub fn take_short(self, len: u32, extent: u32, mut progress: Progress) -> Claim {
        let pool = PagePool(self.0);
        loop {
            let mut end = extent;
            if progress.tries() != WHOLE_POOL {
                end -= self.advance(false, len, extent, &mut progress);
            }
            // The first try trusts the rover.
            if progress.tries() != 0 {
                cold_path();
                let found = pool.end_of_free_below(end);
                if found == 0 {
                    self.rover(false).store(0, Relaxed);
                    return match progress.tries() {
                        WHOLE_POOL => Claim::exhausted(progress),
                        _ => Claim::missed(progress.with_tries(WHOLE_POOL)),
                    };
                }
                if found + len <= end {
                    // Later tickets can skip what is full. Others have come as far, so take another.
                    self.rover(false).max((extent - found).into(), Relaxed);
                    if progress.tries() < ROVER_TRIES {
                        progress = progress.with_tries(progress.tries() + 1);
                        continue;
                    }
                }
                end = found;
            }
            let len = len.min(end);
            let (run, has_emptied) = pool.claim(
                Run {
                    first: end - len,
                    len,
                },
                true,
            );
            progress = progress.with_if(has_emptied, Flag::Tidies);
            // A sweep waits for those inside the gate, so a long search takes several turns.
            if run.len != 0 || progress.tries() >= ROVER_TRIES {
                return Claim {
                    run,
                    ..Claim::missed(progress.with_tries(1))
                };
            }
            cold_path();
            progress = progress.with_tries(progress.tries() + 1);
        }
    }

    /// Tries for a large block, or for up to `len` pages of long slabs.
    ///
    /// Runs go on multiples of their length. So whatever was in the way for a while, as many of one
    /// size fit in the end as in a new heap. Among other sizes that would leave gaps, and they are
    /// packed. Only when a sweep has left no place does a slab take any length that holds a slot.
    #[inline(always)]
    pub fn take_long(self, need: Need, wish: Wish, mut progress: Progress) -> Claim {
        let (layout, pool, counts) = (&self.0.layout, PagePool(self.0), Counts(self.0));
        let Wish {
            mut unit, mut len, ..
        } = wish;
        let mut from = 0;
        if progress.tries() < WHOLE_POOL && !policy::is_huge(layout, unit) {
            // With room to start on a multiple of the length, short of the next ticket's run.
            let stretch = if wish.is_packed || len == unit {
                len
            } else {
                len + unit - 1
            };
            from = self.advance(true, stretch, layout.pages(), &mut progress);
        }
        let (is_regular, is_alike) = match need.class() {
            Some(_) => (!self.has_no_regular_place(need), !wish.is_packed),
            None => (true, counts.enter_census(unit)),
        };
        let is_regular = is_regular && progress.tries() != ANYWHERE;
        if !is_regular {
            (from, len, unit) = (round_down(from, unit), unit, need.fewest_pages(layout));
        }
        let found = pool.first_fit(Search {
            from,
            stride: match is_regular && is_alike && need.align_pages <= 1 {
                true => unit,
                false => need.align_pages,
            },
            phase: (self.0.address(0, 0).addr() >> layout.page_shift()) as u32 & need.padding(),
            unit,
        });

        if let Some(first) = found.get() {
            let len = len.min(layout.pages() - first);
            let (Run { len, .. }, has_emptied) = pool.claim(Run { first, len }, false);
            progress = progress.with_if(has_emptied, Flag::Tidies);
            // An irregular slab takes all that it gets.
            let unit = if is_regular { unit } else { unit.max(len) };
            let kept = round_down(len, opaque(unit));
            pool.put_back(Run { first, len }.after(kept));
            if kept != 0 {
                // Later tickets can skip what this search had to.
                match progress.tries() < WHOLE_POOL {
                    true => self.rover(true).max((first + kept).into(), Relaxed),
                    false => self.rover(true).store((first + kept).into(), Relaxed),
                }
                return Claim {
                    run: Run { first, len: kept },
                    unit,
                    progress: progress.with_tries(if is_regular && !wish.is_packed {
                        0
                    } else {
                        ANYWHERE
                    }),
                };
            }
        }
        if need.class().is_none() {
            counts.leave_census(need.role.opaque().pages());
        }
        Claim::missed(match progress.tries() {
            ANYWHERE if found.get().is_some() => progress,
            _ if found.get().is_some() => progress.with_tries(1),
            ..WHOLE_POOL => progress.with_tries(WHOLE_POOL),
            WHOLE_POOL if is_regular && progress.has(Flag::Swept) => {
                self.note_no_regular_place(need);
                progress.with_tries(ANYWHERE)
            }
            _ => return Claim::exhausted(progress),
        })
    }

    /// Spares other refills of the class the search and the sweep, until a page is released.
    #[inline(always)]
    fn note_no_regular_place(self, need: Need) {
        if let Some(class) = need.class() {
            let word = self.0.word(self.0.layout.slab_length(class));
            let stamp = Verdict(self.0.load(control::VERDICT)).stamp();
            let length = word.load(Relaxed) as u32;
            word.store(u64::from(stamp) << 32 | u64::from(length), Relaxed);
        }
    }

    #[inline(always)]
    fn has_no_regular_place(self, need: Need) -> bool {
        let length = self.0.layout.slab_length(need.role.slab_class());
        let noted = (self.0.load(length) >> 32) as u32;
        noted != 0 && noted == Verdict(self.0.load(control::VERDICT)).stamp()
    }
}
