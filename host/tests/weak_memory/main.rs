//! The protocols that hand a slot or a slab from one owner to the next, model-checked on the
//! heap's real source under weak memory. Each is also run with a fence or a check taken out, to
//! show that the model notices.

#[path = "../common/lanes.rs"]
mod lanes;
mod machine;
mod pair;
mod scenario;

use std::ops::Range;

use machine::Sabotage::{
    self, Erase, Ignore, Relax, SkipBarriers, SkipCompare, SkipFence, SkipRelease, Tear,
};
use scenario::Call::{Extend, Free, FreeUnwritten, Grant, Lane, Malloc, Trim};
use scenario::{GROWING_PAGE, HALF, PAGE, Scenario};
use slabheap_device::atomic::Update;
use slabheap_device::layout::{Class, Layout, Offset, control};

fn one(word: Offset) -> Range<Offset> {
    word..word + 1
}

fn cursor(layout: &Layout) -> Range<Offset> {
    one(layout.cursor(Class::of(HALF as u32).number()))
}

fn pages(layout: &Layout) -> Range<Offset> {
    layout.page(0)..layout.page(layout.pages())
}

fn rows(layout: &Layout) -> Range<Offset> {
    layout.row(0, 0)..layout.words()
}

/// One page, holding a slab whose two slots are the live blocks 0 and 1.
const FULL: Scenario = Scenario {
    pages: 1,
    grows: false,
    preemptions: 2,
    set_up: &[Malloc(HALF), Malloc(HALF)],
    threads: &[],
    successes: &[0, 1],
    bad_frees: 0,
};

/// Makes a module with a test that the scenario holds, and one for each sabotage that it fails.
macro_rules! scenarios {
    ($($name:ident: $scenario:expr, $(but $broken:ident: $sabotage:expr => $symptom:literal,)*;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn holds() {
                $scenario.explore(|_| Sabotage::None);
            }
            $(
                #[test]
                #[should_panic(expected = $symptom)]
                fn $broken() {
                    $scenario.explore($sabotage);
                }
            )*
        }
    )*};
}

scenarios! {
    a_hole_passes_to_its_next_owner:
        Scenario { threads: &[&[Free(0)], &[Malloc(HALF)]], ..FULL },
        but fails_without_the_release_in_free: |layout| SkipRelease(rows(layout)) => "Causality violation",
        but fails_without_acquiring: |layout| Relax(layout.page(0)..layout.words()) => "Causality violation",
    ;
    a_slab_freed_by_two_passes_to_another_class:
        Scenario { threads: &[&[Free(0)], &[Free(1), Malloc(PAGE)]], ..FULL },
        but fails_without_the_release_in_free: |layout| SkipRelease(rows(layout)) => "Causality violation",
    ;
    a_slab_passes_to_a_third_thread:
        Scenario { threads: &[&[Free(0)], &[Free(1)], &[Malloc(PAGE)]], ..FULL },
        but fails_without_the_fence_in_retirement: |_| SkipFence(0) => "Causality violation",
    ;
    a_large_block_passes_to_a_slab:
        Scenario { pages: 2, set_up: &[Malloc(2 * PAGE)], threads: &[&[Free(0)], &[Malloc(HALF)]], ..FULL },
        but fails_without_ordering_the_pool: |layout| Relax(one(layout.pool(0))) => "Causality violation",
    ;
    a_cursor_passes_on_what_its_refill_acquired:
        Scenario { set_up: &[Malloc(PAGE)], threads: &[&[Free(0), Malloc(HALF)], &[Malloc(HALF)]], successes: &[1, 2], ..FULL },
        but fails_without_ordering_the_cursor: |layout| Relax(cursor(layout)) => "Causality violation",
    ;
    a_pin_races_with_retirement:
        Scenario { set_up: &[Malloc(HALF), Malloc(HALF), Malloc(HALF), Free(1)], threads: &[&[Free(0)], &[Malloc(HALF)]], ..FULL },
        but fails_without_comparing: |layout| SkipCompare(pages(layout)) => "other blocks than are live",
    ;
    a_new_hole_stays_listed_while_the_last_is_taken:
        Scenario { set_up: &[Malloc(HALF), Malloc(HALF), Malloc(HALF), Free(1)], threads: &[&[Malloc(HALF)], &[Free(0), Malloc(HALF)]], successes: &[1, 2], ..FULL },
    ;
    a_hole_made_while_its_slab_is_unlisted_is_listed_again:
        Scenario { set_up: &[Malloc(HALF), Malloc(HALF), Malloc(HALF), Free(1)], threads: &[&[Malloc(HALF)], &[Free(0)]], ..FULL },
        but fails_without_listing: |layout| Ignore(Update::Or, one(layout.hole_index(Class::of(HALF as u32)).root)) => "not in the index",
    ;
    null_waits_for_a_refill_in_progress:
        Scenario { set_up: &[], threads: &[&[Malloc(HALF)], &[Malloc(PAGE)]], successes: &[1], ..FULL },
        but fails_without_the_gate: |_| Erase(one(control::GATE)) => "a sweep would miss",
    ;
    two_requests_share_the_last_page:
        Scenario { set_up: &[], threads: &[&[Malloc(HALF)], &[Malloc(HALF)]], successes: &[2], ..FULL },
        but fails_without_an_atomic_draw: |layout| Tear(cursor(layout)) => "Causality violation",
    ;
    a_sweep_races_with_a_draw:
        Scenario { set_up: &[Malloc(HALF), Free(0)], threads: &[&[Malloc(HALF)], &[Malloc(PAGE)]], successes: &[1], ..FULL },
        but fails_without_comparing: |layout| SkipCompare(cursor(layout)) => "Causality violation",
    ;
    two_frees_of_one_block_are_one_too_many:
        Scenario { threads: &[&[FreeUnwritten(0)], &[Free(1), FreeUnwritten(0)]], successes: &[0], bad_frees: 1, ..FULL },
        but fails_without_an_atomic_free: |layout| Tear(rows(layout)) => "stray row",
    ;
    a_release_voids_the_verdict_or_is_counted:
        Scenario { set_up: &[Malloc(PAGE)], threads: &[&[Free(0)], &[Malloc(2 * PAGE)], ], pages: 2, ..FULL },
        but fails_without_voiding: |_| Ignore(Update::And, one(control::VERDICT)) => "a verdict",
    ;
    a_warp_that_is_shut_out_helps_the_sweep:
        Scenario { pages: 2, set_up: &[Malloc(HALF), Free(0)], threads: &[&[Malloc(2 * PAGE)], &[Malloc(PAGE)]], successes: &[1], ..FULL },
        but fails_without_the_gate: |_| Erase(one(control::GATE)) => "0 requests got a block",
    ;
    a_block_grows_in_place_or_its_neighbour_is_allocated:
        Scenario { pages: 3, set_up: &[Malloc(2 * PAGE)], threads: &[&[Extend(0, 3 * PAGE)], &[Malloc(PAGE)]], successes: &[1], ..FULL },
        but fails_without_an_atomic_claim: |layout| Tear(one(layout.pool(0))) => "Causality violation",
    ;
    one_lane_frees_and_draws_for_two:
        Scenario {
            threads: &[&[Lane(0), Free(1), Malloc(PAGE)], &[Lane(1), Free(0), Malloc(PAGE)]],
            pages: 2, successes: &[2], preemptions: 1, ..FULL
        },
        but fails_without_the_barriers: |_| SkipBarriers => "Causality violation",
    ;
    two_warps_adopt_one_grant:
        Scenario { pages: 3, grows: true, preemptions: 1, set_up: &[Grant], threads: &[&[Malloc(9 * GROWING_PAGE)], &[Malloc(9 * GROWING_PAGE)]], successes: &[2], ..FULL },
        but fails_without_an_atomic_take: |_| Tear(one(control::GRANT)) => "capacity",
        but fails_without_polling_in_turn: |_| Erase(one(control::POLLING)) => "capacity",
    ;
    a_trimmed_segment_is_adopted_again:
        Scenario {
            pages: 3, grows: true, preemptions: 1, set_up: &[Malloc(9 * GROWING_PAGE), Free(0), Trim, Grant],
            threads: &[&[Malloc(10 * GROWING_PAGE)], &[Malloc(10 * GROWING_PAGE)]], successes: &[2], ..FULL
        },
        but fails_without_an_atomic_take: |_| Tear(one(control::GRANT)) => "capacity",
    ;
}
