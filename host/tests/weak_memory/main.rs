//! The protocols that hand a slot or a slab from one owner to the next, model-checked on the
//! heap's real source under weak memory. Each is also run with a fence or a check taken out, to
//! show that the model notices.

mod machine;
mod scenario;

use std::ops::Range;

use machine::Sabotage::{self, Erase, Relax, SkipCompare, SkipFence, SkipRelease};
use scenario::Call::{Free, FreeUnwritten, Malloc};
use scenario::{HALF, PAGE, Scenario};
use slabheap_device::layout::{Class, Layout, Offset, control};

fn one(word: Offset) -> Range<Offset> {
    word..word + 1
}

fn cursor(layout: &Layout) -> Range<Offset> {
    one(layout.cursor(0, Class::of(HALF as u32)))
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
    null_waits_for_a_refill_in_progress:
        Scenario { set_up: &[], threads: &[&[Malloc(HALF)], &[Malloc(PAGE)]], successes: &[1], ..FULL },
        but fails_without_the_gate: |_| Erase(one(control::GATE)) => "a sweep would miss",
    ;
    two_requests_share_the_last_page:
        Scenario { set_up: &[], threads: &[&[Malloc(HALF)], &[Malloc(HALF)]], successes: &[2], ..FULL },
    ;
    a_sweep_races_with_a_draw:
        Scenario { set_up: &[Malloc(HALF), Free(0)], threads: &[&[Malloc(HALF)], &[Malloc(PAGE)]], successes: &[1], ..FULL },
        but fails_without_comparing: |layout| SkipCompare(cursor(layout)) => "Causality violation",
    ;
    two_frees_of_one_block_are_one_too_many:
        Scenario { threads: &[&[FreeUnwritten(0)], &[Free(1), FreeUnwritten(0)]], successes: &[0], bad_frees: 1, ..FULL },
    ;
}
