//! Which segments of a growing heap have memory, and how many to add.

use std::ops::Range;

use slabheap_device::layout::{Grant, Placement, SEGMENT_PAGES};

use crate::memory::Reservation;
use crate::{Error, Result};

const SEGMENT: u64 = Placement::SEGMENT;
/// A heap doubles until it has this many segments, and from then on grows by at least as many.
const DOUBLING_SEGMENTS: u32 = 32;

pub(super) struct Segments {
    pub reservation: Reservation,
    pub placement: Placement,
    /// How many a new heap has, and a trimmed one keeps.
    pub least: u32,
    /// A large heap grows by `1 >> step_shift` of its size.
    pub step_shift: u32,
    /// The last that was made.
    pub grant: Grant,
    /// Why the last growth failed, if it did.
    pub failure: Option<Error>,
}

impl Segments {
    fn data(&self) -> Range<u64> {
        (self.placement).bytes_of_pages(0..self.placement.layout.pages())
    }

    fn pages_of(&self, bytes: Range<u64>) -> Range<u32> {
        let page =
            |byte| ((byte - self.placement.data) >> self.placement.layout.page_shift()) as u32;
        page(bytes.start)..page(bytes.end)
    }

    /// The pages of each mapping, in order.
    pub fn mappings(&self) -> Vec<Range<u32>> {
        let data = (self.reservation.mappings()).filter(|it| it.start >= self.placement.data);
        data.map(|bytes| self.pages_of(bytes)).collect()
    }

    /// The runs of pages that have memory, in order.
    pub fn runs(&self) -> Vec<Range<u32>> {
        let mappings = self.mappings();
        let runs = mappings.chunk_by(|one, next| one.end == next.start);
        Vec::from_iter(runs.map(|run| run[0].start..run[run.len() - 1].end))
    }

    pub fn count(&self) -> u32 {
        self.mappings()
            .iter()
            .map(|it| it.len() as u32)
            .sum::<u32>()
            / SEGMENT_PAGES
    }

    /// The metadata that `pages` need, beside the permanent words.
    fn metadata_of(&self, pages: Range<u32>) -> [Range<u64>; 2] {
        (self.placement.layout.words_of(pages)).map(|words| self.placement.bytes_of_words(words))
    }

    /// The next step in the heap's growth.
    pub fn step(&self) -> u32 {
        let count = self.count();
        (count >> self.step_shift).max(count.min(DOUBLING_SEGMENTS))
    }

    /// Maps `wanted` adjoining segments, or fewer down to `needed`, and makes them the grant. If
    /// the addresses have no such room, any segments will do: they may join pages that are free.
    pub fn grow(&mut self, needed: u32, wanted: u32) -> Result<bool> {
        let gaps = self.reservation.gaps(self.data());
        let segments = |gap: &Range<u64>| ((gap.end - gap.start) / SEGMENT) as u32;
        let (gap, needed, wanted) = match gaps.iter().find(|gap| segments(gap) >= needed) {
            Some(gap) => (gap, needed, wanted.max(needed)),
            None if gaps.is_empty() => return Ok(false),
            None => (&gaps[0], 1, wanted),
        };
        let (first, mut count) = (self.pages_of(gap.clone()).start, wanted.min(segments(gap)));
        loop {
            let pages = first..first + count * SEGMENT_PAGES;
            let [leaves, rows] = self.metadata_of(pages.clone());
            if (self.reservation).map([self.placement.bytes_of_pages(pages), leaves, rows])? {
                self.grant = Grant::new(first / SEGMENT_PAGES, count, self.count());
                return Ok(true);
            }
            if count == needed {
                return Ok(false);
            }
            count = needed.max(count / 2);
        }
    }

    /// Gives back these [`mappings`](Self::mappings), and the rows that no other needs. The leaves
    /// of the hole indexes stay, since stale bits may lead to them.
    ///
    /// # Safety
    /// The heap no longer has their pages.
    pub unsafe fn unmap(&mut self, mappings: &[Range<u32>]) -> Result<()> {
        // SAFETY: the caller's contract.
        let unmap = |this: &mut Self, start| unsafe { this.reservation.unmap(start) };
        for pages in mappings {
            unmap(self, self.placement.bytes_of_pages(pages.clone()).start)?;
        }
        let [_, rows] = self.metadata_of(0..self.placement.layout.pages());
        let needed = Vec::from_iter(self.runs().into_iter().map(|run| self.metadata_of(run)));
        let is_unused = |it: &Range<u64>| {
            let overlaps = |[_, rows]: &[Range<u64>; 2]| rows.start < it.end && it.start < rows.end;
            rows.contains(&it.start) && !needed.iter().any(overlaps)
        };
        let unused = Vec::from_iter(self.reservation.mappings().filter(is_unused));
        unused.into_iter().try_for_each(|it| unmap(self, it.start))
    }
}
