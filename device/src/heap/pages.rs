//! One try for pages, to refill a cursor or as a large block.

use core::hint::cold_path;
use core::ptr::null_mut;

use super::Heap;
use super::pool::{Run, round_down};
use super::refill::BY_INDEX;
use super::request::{Need, Progress, Step, Turn};
use crate::Warp;
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::bits::Maybe;
use crate::layout::{Role, Verdict, control};

/// The try that scans the whole pool for a regular place. Earlier ones look near a hint.
pub(super) const WHOLE_POOL: u32 = 8;
/// The try, made only after a sweep, that accepts any place.
pub(super) const ANYWHERE: u32 = 9;

/// The rover's range is checked each time that it has gone this many pages.
const ROVER_LEG: u32 = 128;
/// A first try for up to this many pages claims them without a look.
const TRUSTED_PAGES: u32 = 16;

/// All that a try needs to know, fetched at once so that it costs a single round trip.
#[derive(Clone, Copy, Default)]
struct Outlook {
    /// Pages to go for.
    len: u32,
    /// The length of a regular slab.
    slab_pages: u32,
    ticket: u64,
    verdict: u32,
    free_pages: i32,
    /// One part of the count of the class's slabs with holes.
    with_holes: i32,
}

/// How a try went.
#[derive(Clone, Copy)]
struct Attempt {
    taken: Run,
    next: Progress,
}

impl Heap {
    #[inline(always)]
    pub(super) fn try_for_pages(&self, warp: Warp, need: Need, progress: Progress) -> Turn {
        let takes = || progress.has(Progress::TAKES_PAGES);
        let outlook = if takes() {
            self.outlook(need, progress)
        } else {
            Outlook::default()
        };
        self.enter_gate(warp);
        let Attempt { taken, mut next } = if takes() {
            self.attempt(need, progress, outlook)
        } else {
            Attempt {
                taken: Run::NONE,
                next: progress,
            }
        };

        // Regular slabs are made by the whole group. Anything else is the lane's own block.
        let is_private = next.is(Step::Finish);
        let class = need.role.slab_class();
        let key = if need.role.opaque().is_large() {
            u32::MAX - Warp::lane()
        } else {
            next.shard() << 16 | class.granules()
        };
        let group = warp.peers(key);
        // Divergence or changing ids can leave a group without its taker.
        let takers = warp.ballot(next.has(Progress::TAKES_PAGES)).and(group);
        let taker = if takers.is_empty() {
            Warp::lane()
        } else {
            takers.leader()
        };
        let shared = Run {
            first: warp.shuffle(taken.first, taker),
            len: warp.shuffle(if is_private { 0 } else { taken.len }, taker),
        };
        let groups = next.has(Progress::ROOMY) && self.layout.fits_a_page(class);
        let pages = warp.shuffle(
            if groups {
                self.grouped_pages(class, taken.len)
            } else {
                outlook.slab_pages
            },
            taker,
        );
        let tries_again = warp.ballot(next.is(Step::Pages)).and(takers);
        warp.sync();
        if shared.len != 0 {
            self.make_slabs(group, class, pages, shared);
        }
        warp.sync();

        if !next.has(Progress::TAKES_PAGES) {
            next = next.then(if tries_again.is_empty() {
                Step::Draw
            } else {
                Step::Pages
            });
        } else if shared.len != 0 {
            self.publish_slabs(next.shard(), class, pages, shared);
        } else {
            cold_path();
            if taken.len != 0 {
                self.make_private(
                    taken.first,
                    need.class()
                        .map_or(need.role.opaque(), |class| Role::slab(class, taken.len)),
                );
            }
            if need.class().is_some() && !next.is(Step::Pages) {
                self.publish_holes(class, next);
            }
        }
        self.leave_gate(warp, taken.len != 0);
        if next.has(Progress::CHECKS_ROVER) {
            cold_path();
            self.wrap_slab_rover();
        }

        (
            next,
            if next.is(Step::Finish) && opaque(taken.len) != 0 {
                self.address(taken.first, 0)
            } else {
                null_mut()
            },
        )
    }

    #[inline(always)]
    fn outlook(&self, need: Need, progress: Progress) -> Outlook {
        let mut outlook = Outlook {
            len: need.role.opaque().pages(),
            ..Outlook::default()
        };
        let mut rover = control::LARGE_ROVER;
        if let Some(class) = need.class() {
            outlook.slab_pages = self.slab_pages(class);
            outlook.len = if progress.tries() == ANYWHERE {
                outlook.slab_pages
            } else {
                self.pages_wanted(class, outlook.slab_pages, progress.lanes())
            };
            outlook.with_holes = self
                .word(self.layout.hole_count(class, progress.shard()))
                .load(Relaxed) as i32;
            rover = control::SLAB_ROVER;
        }
        outlook.verdict = self.word(control::VERDICT).load(Relaxed) as u32;
        outlook.free_pages = self.free_pages();
        let step = if progress.tries() < BY_INDEX {
            outlook.len
        } else {
            0
        };
        outlook.ticket = self.word(rover).fetch_add(step.into(), Relaxed);
        outlook
    }

    #[inline(always)]
    fn attempt(&self, need: Need, mut progress: Progress, outlook: Outlook) -> Attempt {
        let without_pages = |next| Attempt {
            taken: Run::NONE,
            next,
        };
        let is_hopeless =
            Verdict(opaque(outlook.verdict).into()).rules_out(self.fewest_pages(need));
        let ticket = outlook.ticket.min(self.layout.pages().into()) as u32;
        let search = if let Some(class) = need.class() {
            let is_roomy = outlook.free_pages * 2 > self.layout.pages() as i32;
            let prefers_holes = progress.tries() == 0
                && !progress.has(Progress::SPURNED)
                && self.prefers_holes(class, progress.lanes(), is_roomy, outlook.with_holes);
            if is_hopeless || prefers_holes {
                cold_path();
                return without_pages(progress.then(Step::Draw));
            }
            if outlook.free_pages <= 0 {
                cold_path();
                return without_pages(Self::give_up(need, progress));
            }
            if is_roomy {
                progress = progress.with(Progress::ROOMY);
            }
            if ticket % ROVER_LEG + outlook.len >= ROVER_LEG || ticket == self.layout.pages() {
                progress = progress.with(Progress::CHECKS_ROVER);
            }
            self.slab_search(
                class,
                outlook.slab_pages,
                outlook.len,
                ticket,
                progress.tries(),
            )
        } else if is_hopeless {
            return without_pages(progress.then(Step::Finish));
        } else {
            cold_path();
            self.large_search(need, ticket, progress.tries())
        };

        // A short run is likely to be free where its ticket says, and then looking is a waste.
        let start = if progress.tries() == 0
            && search.unit == 1
            && outlook.len <= TRUSTED_PAGES
            && need.class().is_some()
        {
            Maybe::some(search.from)
        } else {
            self.find_run(search)
        };
        let Some(first) = start.get().filter(|&first| first < search.until) else {
            cold_path();
            return without_pages(self.after_miss(need, progress, false));
        };
        // The end of a ticket's range is the start of another's.
        let reach = round_down(search.until - first + opaque(search.unit) - 1, search.unit);
        let len = self.claim(
            Run {
                first,
                len: outlook.len.min(reach).min(self.layout.pages() - first),
            },
            search.unit,
        );
        if len == 0 {
            cold_path();
            return without_pages(self.after_miss(need, progress, true));
        }
        Attempt {
            taken: Run { first, len },
            next: self.after_hit(need, progress, first),
        }
    }

    /// Moves the rover, so that later tickets skip what this search had to.
    #[inline(always)]
    fn after_hit(&self, need: Need, progress: Progress, first: u32) -> Progress {
        let (role, tries) = (need.role.opaque(), progress.tries());
        if role.is_large() {
            cold_path();
            let (rover, end) = (
                self.word(control::LARGE_ROVER),
                (first + role.pages()).into(),
            );
            if tries < WHOLE_POOL {
                rover.max(end, Relaxed)
            } else {
                rover.store(end, Relaxed)
            }
        } else if tries >= BY_INDEX {
            self.word(control::SLAB_ROVER)
                .max((self.layout.pages() - first).into(), Relaxed);
        }
        progress.then(if role.is_large() || tries == ANYWHERE {
            Step::Finish
        } else {
            Step::Draw
        })
    }

    #[inline(always)]
    fn after_miss(&self, need: Need, progress: Progress, lost_race: bool) -> Progress {
        let (role, tries) = (need.role.opaque(), progress.tries());
        if role.is_large() {
            self.uncount_large(role.pages());
        }
        progress.with_tries(match tries {
            ANYWHERE if lost_race => ANYWHERE,
            _ if lost_race && role.is_large() => 0,
            WHOLE_POOL if lost_race => BY_INDEX + 2,
            WHOLE_POOL if progress.has(Progress::SWEPT) => ANYWHERE,
            WHOLE_POOL | ANYWHERE => return Self::give_up(need, progress),
            _ if role.is_large() => WHOLE_POOL,
            _ => tries + 1,
        })
    }

    /// The pool has nothing. A large request sweeps now, and a cursor's lanes once they have
    /// found no hole.
    #[inline(always)]
    fn give_up(need: Need, progress: Progress) -> Progress {
        let step = if need.role.opaque().is_large() {
            Step::Sweep
        } else {
            Step::Draw
        };
        progress.then(step).with(Progress::STARVED)
    }
}
