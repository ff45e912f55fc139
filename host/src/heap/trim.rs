//! Giving a growing heap's empty memory back to the driver.

use std::collections::HashSet;
use std::ops::Range;

use slabheap_device::layout::{
    Capacity, Cursor, Layout, Offset, Page, PoolWord, SEGMENT_PAGES, Usage, control,
};

use super::Heap;
use super::snapshot::{Snapshot, Tenant};
use crate::Result;

impl Heap {
    /// Gives the memory that holds no live block back to the driver, and returns how many bytes
    /// that was. It goes in the pieces in which it came, of up to 128 MiB, and the heap keeps as much
    /// as it started with. A heap of a fixed size gives nothing back.
    ///
    /// Reports bad frees as [`stats`](Self::stats) does.
    pub fn trim(&self) -> Result<u64> {
        let Some(grower) = &self.grower else {
            return Ok(0);
        };
        self.memory.exclusively(|held| {
            let (layout, mut segments) = (&self.placement.layout, grower.segments());
            let snapshot = Snapshot::of(self, held, Some(&mut segments))?;
            snapshot.check_frees()?;
            let (tenants, before) = (snapshot.tenants()?, snapshot.mapped_bytes);
            let mut words = snapshot.words;
            let stale_rows = empty_cursors(layout, &mut words, &tenants);

            let least = segments.least * SEGMENT_PAGES;
            let unused = unused_mappings(segments.mappings(), &tenants, least);
            for pages in &unused {
                PoolWord::for_each(pages.clone(), |word, bits| {
                    words[layout.pool(word) as usize] &= !bits
                });
            }
            // SAFETY: no host slice is ever borrowed from a heap's own memory. No kernel runs
            // until the heap has been told that it no longer has these pages.
            unsafe {
                held.fill(stale_rows.into_iter().map(|rows| (self.bytes_of(rows), 0)))?;
                let unmapped = segments.unmap(&unused);
                words[control::CAPACITY as usize] = Capacity::of(&segments.runs()).0;
                words[control::TOP_ROVER as usize] = 0;
                words[control::BOTTOM_ROVER as usize] = 0;
                self.forget_requests(&mut words, &mut segments);
                held.write(0, &words[..layout.page(layout.pages()) as usize])?;
                unmapped?;
            }
            Ok(before - segments.reservation.mapped_bytes())
        })
    }
}

/// The `mappings` in which no tenant lies, but for those that it takes to keep `least` pages.
fn unused_mappings(mappings: Vec<Range<u32>>, tenants: &[Tenant], least: u32) -> Vec<Range<u32>> {
    let is_unused = |pages: &Range<u32>| {
        let next = tenants.partition_point(|tenant| tenant.pages.end <= pages.start);
        (tenants.get(next)).is_none_or(|tenant| tenant.pages.start >= pages.end)
    };
    let (mut unused, used): (Vec<_>, Vec<_>) = mappings.into_iter().partition(is_unused);
    let mut kept: usize = used.iter().map(|pages| pages.len()).sum();
    unused.retain(|pages| {
        let stays = kept < least as usize;
        kept += if stays { pages.len() } else { 0 };
        !stays
    });
    unused
}

/// Takes from the cursors in `words` the slabs that have no live block, and makes their pages free.
/// Returns the rows that must be cleared.
fn empty_cursors(layout: &Layout, words: &mut [u64], tenants: &[Tenant]) -> Vec<Range<Offset>> {
    let live = HashSet::<u32>::from_iter(tenants.iter().map(|tenant| tenant.pages.start));
    let mut stale_rows = Vec::new();
    for number in 0..Layout::cursor_number(layout.shards(), 0) {
        let word = layout.cursor(number) as usize;
        let cursor = Cursor(words[word]);
        if !cursor.holds_slots() {
            continue;
        }
        // Tickets count down, so only the last slab has given out any slots.
        let last = (cursor.left() as u32 - 1) / cursor.slots();
        let (first, held) = (
            cursor.page(last),
            cursor.left() as u32 - last * cursor.slots(),
        );
        let head = Page(words[layout.page(first) as usize]);
        let mut pages = cursor.page(0)..first;
        if live.contains(&first) {
            words[word] = Cursor::for_slabs(first, cursor.pages(), cursor.slots(), 1)
                .with_left(held)
                .0;
        } else {
            (words[word], pages.end) = (0, cursor.page(last + 1));
            if let Some(class) = head.role().class().filter(|&it| head.has_holes_of(it)) {
                words[layout.hole_count(class, first) as usize] -= 1;
                stale_rows.push(layout.row(first, 0)..layout.row(pages.end, 0));
            }
        }
        words[layout.page(pages.start) as usize..layout.page(pages.end) as usize].fill(0);
        words[control::USAGE as usize] -=
            Usage::of(pages.len() as u32, layout.is_long(head.role())).0;
        layout.mark_free(words, pages);
    }
    stale_rows
}
