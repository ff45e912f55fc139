//! The invariants that hold whenever no kernel is using a heap.

use std::collections::HashMap;

use slabheap_device::layout::{
    Capacity, Cursor, HOLE_COUNT_PARTS, Index, Layout, Page, PoolWord, Role, Row, Runs, Tally,
    Usage, Verdict, control,
};

use super::snapshot::{Snapshot, ensure};
use crate::Result;

/// For the first page of each slab that a cursor has tickets for: its role, and how many.
type Held = HashMap<u32, (Role, u32)>;

impl Snapshot<'_> {
    pub fn check(&self) -> Result<()> {
        ensure!(self.word(control::GATE) == 0, "its gate is still in use");
        check_pool(self)?;
        check_pages(self, held_by_cursors(self)?)
    }
}

fn lists(snapshot: &Snapshot, index: Index, item: u32) -> bool {
    index
        .path(item)
        .all(|(node, bit)| snapshot.word(node) & bit != 0)
}

fn check_pool(snapshot: &Snapshot) -> Result<()> {
    let layout = &snapshot.layout;
    let verdict = Verdict(snapshot.word(control::VERDICT));
    let mut own = vec![0; layout.pool_words() as usize];
    for run in &snapshot.runs {
        PoolWord::for_each(run.clone(), |number, pages| own[number as usize] |= pages);
    }
    let (mut runs, mut used) = (Runs::default(), 0);
    for (number, own) in (0..).zip(own) {
        let word = snapshot.pool(number);
        ensure!(
            word.free() & !own == 0,
            "the pool holds pages that the heap does not have"
        );
        let is_watched = word.0 & PoolWord::WATCHED != 0 || word.free() == 0;
        ensure!(
            is_watched || verdict.0 & Verdict::CURRENT == 0,
            "a verdict stands, but pool word {number} is not watched"
        );
        ensure!(
            word.free() == 0 || lists(snapshot, layout.pool_index(), number),
            "pool word {number} is not in the index"
        );
        runs.push(word);
        used += (own ^ word.free()).count_ones();
    }
    ensure!(
        snapshot.word(control::USAGE) as u32 == used,
        "its count of pages in use is off"
    );
    ensure!(
        snapshot.word(control::CAPACITY) == Capacity::of(&snapshot.runs).0,
        "its capacity is off"
    );
    ensure!(
        !verdict.rules_out(runs.longest),
        "a verdict rules out a run of {} free pages",
        runs.longest
    );
    Ok(())
}

fn held_by_cursors(snapshot: &Snapshot) -> Result<Held> {
    let layout = &snapshot.layout;
    let mut held = Held::new();
    for class in layout.classes() {
        let length = snapshot.word(layout.slab_length(class));
        ensure!(
            length as u32 == layout.slab_pages(class),
            "the slab length of {class:?} has changed"
        );
        for shard in 0..layout.shards() {
            let number = Layout::cursor_number(shard, class.number());
            let cursor = Cursor(snapshot.word(layout.cursor(number)));
            ensure!(cursor.left() >= 0, "shard {shard} never refilled {class:?}");
            if !cursor.holds_slots() {
                continue;
            }
            ensure!(
                lists(snapshot, layout.cursor_index(), number),
                "a sweep would miss {class:?} on shard {shard}"
            );
            let (slots, left) = (cursor.slots(), cursor.left() as u32);
            ensure!(
                slots == layout.slab_slots(class, cursor.pages()),
                "shard {shard} has the impossible {cursor:x?}"
            );
            for slab in 0..left.div_ceil(slots) {
                let share = (
                    Role::slab(class, cursor.pages()),
                    slots.min(left - slab * slots),
                );
                ensure!(
                    held.insert(cursor.page(slab), share).is_none(),
                    "two cursors hold one slab of {class:?}"
                );
            }
        }
    }
    Ok(held)
}

fn check_pages(snapshot: &Snapshot, mut held: Held) -> Result<()> {
    let layout = &snapshot.layout;
    let (mut census, mut long_pages, mut hole_counts) = (0u64, 0, HashMap::new());
    // The slab or large block that the last page was in.
    let (mut first, mut span) = (0, Role::NONE);
    snapshot.visit_pages(
        |_| true,
        |page, rows| {
            let word = snapshot.page(page);
            let is_free =
                snapshot.pool(page / PoolWord::PAGES).free() >> (page % PoolWord::PAGES) & 1 == 1;
            let is_inside = page < first + span.pages();
            let mut used_rows = 0;
            if is_inside || is_free {
                let role = if is_inside && !span.is_large() {
                    span.at(page - first)
                } else {
                    Role::NONE
                };
                ensure!(is_inside != is_free, "page {page} is both free and in use");
                ensure!(
                    word == Page::new(role, Tally::ZERO),
                    "page {page} has {word:x?}, not {role:x?}"
                );
            } else {
                (first, span) = (page, word.role());
                ensure!(span.starts_span(), "page {page} is neither free nor in use");
                used_rows = layout.rows(span) as usize;
                let (role, tickets) = held.remove(&page).unwrap_or((span, 0));
                ensure!(role == span, "a cursor takes page {page} for {role:x?}");
                check_slab(page, word, &rows[..used_rows], layout.slots(span), tickets)?;
                long_pages += if layout.is_long(span) {
                    u64::from(span.pages())
                } else {
                    0
                };
                match span.class() {
                    Some(class) if word.has_holes_of(class) => {
                        ensure!(
                            lists(snapshot, layout.hole_index(class), page),
                            "the holes of page {page} are not in the index"
                        );
                        *hole_counts
                            .entry(layout.hole_count(class, page))
                            .or_insert(0) += 1;
                    }
                    Some(_) => {}
                    None => census = census.wrapping_add(control::census_entry(span.pages())),
                }
            }
            ensure!(
                rows[used_rows..].iter().fold(0, |any, row| any | row.0) == 0,
                "page {page} has a stray row"
            );
            Ok(())
        },
    )?;
    for class in layout.classes() {
        let mut parts = (0..HOLE_COUNT_PARTS).map(|part| layout.hole_count_part(class, part));
        ensure!(
            parts.all(|part| snapshot.word(part) == hole_counts.remove(&part).unwrap_or(0)),
            "the count of slabs with holes is off for {class:?}"
        );
    }
    ensure!(
        held.is_empty(),
        "cursors hold pages that start no slab: {:?}",
        held.keys()
    );
    ensure!(
        snapshot.word(control::LARGE_CENSUS) == census
            && u64::from(Usage(snapshot.word(control::USAGE)).long_pages()) == long_pages,
        "its census of long runs is off"
    );
    Ok(())
}

fn check_slab(page: u32, word: Page, rows: &[Row], slots: u32, tickets: u32) -> Result<()> {
    let mut tally = Tally::ZERO;
    for (number, row) in (0..).zip(rows) {
        let mask = Row::mask(number, slots);
        let held = if number * Row::SLOTS < tickets {
            Row::mask(number, tickets)
        } else {
            0
        };
        ensure!(
            row.issued() == mask & !held,
            "row {number} of page {page} disagrees with its {tickets} tickets: {row:x?}"
        );
        ensure!(
            row.live() & !row.issued() == 0,
            "row {number} of page {page} has a live slot that was never issued"
        );
        tally = tally + row.tally(mask);
    }
    ensure!(
        tally == word.tally(),
        "page {page} has {:x?}, but its rows make {tally:x?}",
        word.tally()
    );
    ensure!(
        tally != Tally::new(rows.len() as u32, 0),
        "the empty slab at page {page} was not retired"
    );
    Ok(())
}
