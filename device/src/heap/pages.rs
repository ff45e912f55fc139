//! One try for pages, to refill a cursor or as a large block.

use core::ptr::null_mut;

use super::Heap;
use super::cursor::CROWD;
use super::pool::{Run, round_down};
use super::request::{Need, Progress, Step, Turn};
use crate::Warp;
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::layout::{Role, Verdict, control};

/// The try that scans the whole pool for a regular place. Earlier ones look near a hint.
pub(super) const WHOLE_POOL: u32 = 8;
/// The try, made only after a sweep, that accepts any place.
pub(super) const ANYWHERE: u32 = 9;

/// How a try went for a lane that made one.
#[derive(Clone, Copy)]
struct Attempt {
    /// The pages that it went for.
    wanted: Run,
    /// How many of them it got, from the first on.
    got: u32,
    /// The length of a regular slab.
    slab_pages: u32,
    next: Progress,
}

impl Attempt {
    #[inline(always)]
    fn without_pages(next: Progress) -> Self {
        Self {
            wanted: Run::NONE,
            got: 0,
            slab_pages: 0,
            next,
        }
    }
}

impl Heap {
    #[inline(always)]
    pub(super) fn try_for_pages(&self, warp: Warp, need: Need, progress: Progress) -> Turn {
        let key = || {
            if need.role.opaque().is_large() {
                u32::MAX - Warp::lane()
            } else {
                progress.shard() << 16 | need.role.slab_class().granules()
            }
        };
        let crowded = warp.peers(key()).count() >= CROWD;
        self.enter_gate(warp);
        let own = if progress.has(Progress::REFILLS) {
            self.attempt(need, progress, crowded)
        } else {
            Attempt::without_pages(progress)
        };

        // Regular slabs are set up by the whole group. Anything else is the lane's own block.
        let is_private = need.role.opaque().is_large() || progress.tries() == ANYWHERE;
        let group = warp.peers(key());
        let refiller = warp
            .ballot(progress.has(Progress::REFILLS))
            .and(group)
            .leader();
        let shared = Run {
            first: warp.shuffle(own.wanted.first, refiller),
            len: warp.shuffle(if is_private { 0 } else { own.got }, refiller),
        };
        let pages = warp.shuffle(own.slab_pages, refiller);
        let tries_again = warp.ballot(own.next.is(Step::Pages)).contains(refiller);
        let next = if progress.has(Progress::REFILLS) || tries_again {
            own.next
        } else {
            progress.then(Step::Draw)
        };
        warp.sync();
        self.make_slabs(group, need.role.slab_class(), pages, shared);
        warp.sync();

        let first = own.wanted.first;
        if own.got != 0 {
            if is_private {
                self.make_private(
                    first,
                    need.class()
                        .map_or(need.role.opaque(), |class| Role::slab(class, own.got)),
                );
            } else {
                self.publish_slabs(next.shard(), need.role.slab_class(), pages, shared);
            }
        }
        if let Some(class) = need.class()
            && next.has(Progress::REFILLS)
            && !next.is(Step::Pages)
            && (own.got == 0 || is_private)
        {
            self.publish_holes(next.shard(), class, next.has(Progress::STARVED));
        }
        self.leave_gate(warp);
        self.mend_pool(own.wanted, own.got != own.wanted.len);
        (
            next,
            if opaque(own.got) != 0 && is_private {
                self.address(first, 0)
            } else {
                null_mut()
            },
        )
    }

    #[inline(always)]
    fn attempt(&self, need: Need, progress: Progress, crowded: bool) -> Attempt {
        let verdict = Verdict(self.word(control::VERDICT).load(Relaxed));
        let free_words = self.count(self.layout.pool_index());
        let (search, mut len, slab_pages);
        if let Some(class) = need.class() {
            let with_holes = self.count(self.layout.hole_index(class));
            let waiting = self.waiting(progress.shard(), class);
            slab_pages = self.slab_pages(class);
            len = self.pages_wanted(class, slab_pages, waiting);
            let roomy = free_words * 2 > self.layout.pool_words() as i32;
            if verdict.rules_out(self.fewest_pages(need))
                || (progress.tries() == 0 && self.prefers_holes(class, with_holes, roomy, crowded))
            {
                return Attempt::without_pages(progress.drawn(
                    progress.shard(),
                    Step::Draw,
                    Progress::REFILLS,
                ));
            }
            if free_words <= 0 {
                return Attempt::without_pages(self.give_up(need, progress));
            }
            if progress.tries() == ANYWHERE {
                len = slab_pages;
            }
            search = self.slab_search(class, slab_pages, len, progress.tries());
        } else {
            if verdict.rules_out(self.fewest_pages(need)) {
                return Attempt::without_pages(progress.then(Step::Finish));
            }
            (len, slab_pages) = (need.role.opaque().pages(), 1);
            search = self.large_search(need, progress.tries());
        }

        let mut attempt = Attempt {
            slab_pages,
            ..Attempt::without_pages(progress)
        };
        if let Some(first) = self.find_run(search).get() {
            // The end of a ticket's range is the start of another's.
            let reach = round_down(search.until - first + search.unit - 1, opaque(search.unit));
            attempt.wanted = Run {
                first,
                len: len.min(reach).min(self.layout.pages() - first),
            };
            attempt.got = self.claim(attempt.wanted, search.unit);
        }
        attempt.next = if attempt.got == 0 {
            self.after_miss(need, progress, attempt.wanted.len != 0)
        } else {
            self.after_hit(need, progress, attempt.wanted.first)
        };
        attempt
    }

    /// Moves the rover, so that later tickets skip what this search had to.
    #[inline(always)]
    fn after_hit(&self, need: Need, progress: Progress, first: u32) -> Progress {
        let role = need.role.opaque();
        if role.is_large() {
            let (rover, end) = (
                self.word(control::LARGE_ROVER),
                (first + role.pages()).into(),
            );
            if progress.tries() == 0 {
                rover.max(end, Relaxed)
            } else {
                rover.store(end, Relaxed)
            }
        } else if progress.tries() != 0 {
            self.word(control::SLAB_ROVER)
                .max((self.layout.pages() - first).into(), Relaxed);
        }
        let is_private = role.is_large() || progress.tries() == ANYWHERE;
        progress
            .drawn(
                progress.shard(),
                if is_private { Step::Finish } else { Step::Draw },
                Progress::REFILLS,
            )
            .with_tries(progress.tries())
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
            WHOLE_POOL if lost_race => WHOLE_POOL / 2,
            WHOLE_POOL if progress.has(Progress::SWEPT) => ANYWHERE,
            WHOLE_POOL | ANYWHERE => return self.give_up(need, progress),
            _ if role.is_large() => WHOLE_POOL,
            _ => tries + 1,
        })
    }

    /// The pool has nothing. A large request sweeps now, and a cursor's lanes once they have
    /// found no hole.
    #[inline(always)]
    fn give_up(&self, need: Need, progress: Progress) -> Progress {
        let step = if need.role.opaque().is_large() {
            Step::Sweep
        } else {
            Step::Draw
        };
        progress.drawn(
            progress.shard(),
            step,
            Progress::REFILLS | Progress::STARVED,
        )
    }
}
