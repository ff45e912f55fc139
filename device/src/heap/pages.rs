//! One try for pages, to refill a cursor or as a large block.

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
        let outlook = if takes() { self.outlook(need, progress) } else { Outlook::default() };
        self.enter_gate(warp);
        let Attempt { taken, mut next } = if takes() { self.attempt(need, progress, outlook) } else { Attempt { taken: Run::NONE, next: progress } };

        // Regular slabs are made by the whole group. Anything else is the lane's own block.
        let is_private = next.is(Step::Finish);
        let class = need.role.slab_class();
        let key = if need.role.opaque().is_large() { u32::MAX - Warp::lane() } else { next.shard() << 16 | class.granules() };
        let group = warp.peers(key);
        // Divergence or changing ids can leave a group without its taker.
        let takers = warp.ballot(next.has(Progress::TAKES_PAGES)).and(group);
        let taker = if takers.is_empty() { Warp::lane() } else { takers.leader() };
        let shared = Run { first: warp.shuffle(taken.first, taker), len: warp.shuffle(if is_private { 0 } else { taken.len }, taker) };
        let pages = warp.shuffle(outlook.slab_pages, taker);
        let tries_again = warp.ballot(next.is(Step::Pages)).and(takers);
        warp.sync();
        if shared.len != 0 {
            self.make_slabs(group, class, pages, shared);
        }
        warp.sync();

        if !next.has(Progress::TAKES_PAGES) {
            next = next.then(if tries_again.is_empty() { Step::Draw } else { Step::Pages });
        } else if shared.len != 0 {
            self.publish_slabs(next.shard(), class, pages, shared);
        } else {
            if taken.len != 0 {
                self.make_private(taken.first, need.class().map_or(need.role.opaque(), |class| Role::slab(class, taken.len)));
            }
            if need.class().is_some() && !next.is(Step::Pages) {
                self.publish_holes(class, next);
            }
        }
        self.leave_gate(warp, taken.len != 0);
        if next.has(Progress::TAKES_PAGES) && need.class().is_some() {
            self.wrap_slab_rover();
        }
        self.prune_pool_under(taken);
        (next, if next.is(Step::Finish) && opaque(taken.len) != 0 { self.address(taken.first, 0) } else { null_mut() })
    }

    #[inline(always)]
    fn outlook(&self, need: Need, progress: Progress) -> Outlook {
        let mut outlook = Outlook { len: need.role.opaque().pages(), ..Outlook::default() };
        let mut rover = control::LARGE_ROVER;
        if let Some(class) = need.class() {
            outlook.slab_pages = self.slab_pages(class);
            outlook.len = if progress.tries() == ANYWHERE { outlook.slab_pages } else { self.pages_wanted(class, outlook.slab_pages, progress.lanes()) };
            outlook.with_holes = self.word(self.layout.hole_count(class, Self::seed() >> 16)).load(Relaxed) as i32;
            rover = control::SLAB_ROVER;
        }
        outlook.verdict = self.word(control::VERDICT).load(Relaxed) as u32;
        outlook.free_pages = self.free_pages();
        let step = if progress.tries() < BY_INDEX { outlook.len } else { 0 };
        outlook.ticket = self.word(rover).fetch_add(step.into(), Relaxed);
        outlook
    }

    #[inline(always)]
    fn attempt(&self, need: Need, progress: Progress, outlook: Outlook) -> Attempt {
        let without_pages = |next| Attempt { taken: Run::NONE, next };
        let is_hopeless = Verdict(opaque(outlook.verdict).into()).rules_out(self.fewest_pages(need));
        let ticket = outlook.ticket.min(self.layout.pages().into()) as u32;
        let search = if let Some(class) = need.class() {
            let is_roomy = outlook.free_pages * 2 > self.layout.pages() as i32;
            let prefers_holes = progress.tries() == 0
                && if is_roomy { self.holes_abound(class, progress.lanes(), outlook.with_holes) } else { self.has_holes(class) };
            if is_hopeless || prefers_holes {
                return without_pages(progress.then(Step::Draw));
            }
            if outlook.free_pages <= 0 {
                return without_pages(Self::give_up(need, progress));
            }
            self.slab_search(class, outlook.slab_pages, outlook.len, ticket, progress.tries())
        } else if is_hopeless {
            return without_pages(progress.then(Step::Finish));
        } else {
            self.large_search(need, ticket, progress.tries())
        };

        // The first try trusts its ticket, and saves the look.
        let start = if progress.tries() == 0 { Maybe::some(search.start_at_or_after(search.from)) } else { self.find_run(search) };
        let mut taken = Run::NONE;
        let start = start.get().filter(|first| first + search.unit <= self.layout.pages() && *first < search.until);
        if let Some(first) = start {
            // The end of a ticket's range is the start of another's.
            let reach = search.until - first + search.unit - 1;
            let reach = if search.unit == 1 { reach } else { round_down(reach, opaque(search.unit)) };
            let len = outlook.len.min(reach).min(self.layout.pages() - first);
            taken = Run { first, len: self.claim(Run { first, len }, search.unit) };
        }
        let next = if taken.len == 0 { self.after_miss(need, progress, start.is_some()) } else { self.after_hit(need, progress, taken.first) };
        Attempt { taken, next }
    }

    /// Moves the rover, so that later tickets skip what this search had to.
    #[inline(always)]
    fn after_hit(&self, need: Need, progress: Progress, first: u32) -> Progress {
        let (role, tries) = (need.role.opaque(), progress.tries());
        if role.is_large() && tries != 0 {
            let (rover, end) = (self.word(control::LARGE_ROVER), (first + role.pages()).into());
            if tries < WHOLE_POOL { rover.max(end, Relaxed) } else { rover.store(end, Relaxed) }
        } else if tries >= BY_INDEX {
            self.word(control::SLAB_ROVER).max((self.layout.pages() - first).into(), Relaxed);
        }
        progress.then(if role.is_large() || tries == ANYWHERE { Step::Finish } else { Step::Draw })
    }

    #[inline(always)]
    fn after_miss(&self, need: Need, progress: Progress, lost_race: bool) -> Progress {
        let (role, tries) = (need.role.opaque(), progress.tries());
        if role.is_large() {
            self.uncount_large(role.pages());
        }
        progress.with_tries(match tries {
            ANYWHERE if lost_race => ANYWHERE,
            _ if lost_race && role.is_large() => 1,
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
        let step = if need.role.opaque().is_large() { Step::Sweep } else { Step::Draw };
        progress.then(step).with(Progress::STARVED)
    }
}
