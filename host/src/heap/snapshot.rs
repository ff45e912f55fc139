//! A copy of a heap's metadata on the host.

use std::ops::Range;

use slabheap_device::layout::{HEADER, Layout, Offset, Page, PoolWord, Role, Row, control};

use super::Heap;
use super::segments::Segments;
use crate::memory::Exclusive;
use crate::{Block, Error, Obstacle, Result};

pub(super) const BAD_FREES: Range<Offset> = control::BAD_FREES..control::FIRST_BAD_FREE + 1;

/// Rows are nearly all of the metadata, so they are copied this many pages at a time, on demand.
const PAGES_PER_COPY: u32 = 4096;
/// Blocks that start within one stretch of this length are copied together.
const BYTES_PER_COPY: u64 = 1 << 20;

pub(crate) struct Snapshot<'a> {
    heap: &'a Heap,
    held: &'a Exclusive<'a>,
    pub layout: Layout,
    /// Everything before the rows.
    pub words: Vec<u64>,
    /// The runs of pages that the heap has, in order.
    pub runs: Vec<Range<u32>>,
    pub mapped_bytes: u64,
    /// What would be in the way of a request that got null.
    pub obstacle: Option<Obstacle>,
}

/// A slab with live blocks, or a large block. Every other page is there for any size to have.
pub(super) struct Tenant {
    pub pages: Range<u32>,
    pub role: Role,
    pub live_blocks: u32,
}

/// Returns [`Error::Corrupt`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error::Corrupt(format!($($message)*)));
        }
    };
}
pub(super) use ensure;

impl<'a> Snapshot<'a> {
    pub fn take(heap: &'a Heap, held: &'a Exclusive) -> Result<Self> {
        let mut segments = heap.grower.as_ref().map(|grower| grower.segments());
        Self::of(heap, held, segments.as_deref_mut())
    }

    /// As [`take`](Self::take), for a caller that has locked a growing heap's `segments`.
    pub(super) fn of(
        heap: &'a Heap,
        held: &'a Exclusive,
        segments: Option<&mut Segments>,
    ) -> Result<Self> {
        let layout = heap.placement.layout;
        let mut snapshot = Self {
            heap,
            held,
            layout,
            words: Vec::new(),
            runs: Vec::from_iter(std::iter::once(0..layout.pages())),
            mapped_bytes: heap.size() as u64,
            obstacle: None,
        };
        if let Some(segments) = segments {
            heap.adopt_grant(held, segments)?;
            (snapshot.runs, snapshot.mapped_bytes) =
                (segments.runs(), segments.reservation.mapped_bytes());
            snapshot.words = snapshot.copy(0..layout.permanent_words())?;
            for run in snapshot.runs.clone() {
                let [leaves, _] = layout.words_of(run);
                snapshot.words.resize(leaves.start as usize, 0);
                snapshot.words.extend(snapshot.copy(leaves)?);
            }
            let has_timed_out = snapshot.word(control::TIMED_OUT) != 0;
            snapshot.obstacle = Some(Obstacle::of(heap, has_timed_out, segments.failure.as_ref()));
        } else {
            snapshot.words = snapshot.copy(0..layout.row(0, 0))?;
        }
        ensure!(
            snapshot.word(0) == HEADER,
            "its header is {:#x}, not {HEADER:#x}",
            snapshot.word(0)
        );
        Ok(snapshot)
    }

    pub fn check_frees(&self) -> Result<()> {
        match self.word(control::BAD_FREES) {
            0 => Ok(()),
            count => Err(Error::BadFree {
                address: self.word(control::FIRST_BAD_FREE),
                count,
            }),
        }
    }

    fn copy(&self, words: Range<Offset>) -> Result<Vec<u64>> {
        self.held.read(self.heap.bytes_of(words))
    }

    /// Visits each of `blocks`, which are in order of address, with a copy of its words. Neighbours
    /// are copied together, since each copy waits for the device.
    ///
    /// # Safety
    /// Only the words that a kernel has written are looked at.
    pub unsafe fn visit_blocks(
        &self,
        blocks: &[Block],
        mut visit: impl FnMut(Block, &[u64]),
    ) -> Result<()> {
        let offset = |address: u64| (address - self.heap.memory.address()) as usize;
        let bytes = |block: &Block| offset(block.address)..offset(block.address + block.size);
        for near in blocks.chunk_by(|a, b| a.address / BYTES_PER_COPY == b.address / BYTES_PER_COPY)
        {
            let start = bytes(&near[0]).start;
            let words: Vec<u64> = self.held.read(start..bytes(&near[near.len() - 1]).end)?;
            for block in near {
                let first = (bytes(block).start - start) / size_of::<u64>();
                visit(
                    *block,
                    &words[first..][..block.size as usize / size_of::<u64>()],
                );
            }
        }
        Ok(())
    }

    pub fn word(&self, offset: Offset) -> u64 {
        self.words[offset as usize]
    }

    pub fn page(&self, page: u32) -> Page {
        Page(self.word(self.layout.page(page)))
    }

    pub fn pool(&self, word: u32) -> PoolWord {
        PoolWord(self.word(self.layout.pool(word)))
    }

    pub fn address(&self, page: u32) -> u64 {
        self.heap.base() + self.heap.placement.data + self.layout.bytes_in(page)
    }

    /// Visits in order the pages whose role is `wanted`, each with all of its rows.
    pub fn visit_pages(
        &self,
        wanted: impl Fn(Role) -> bool,
        mut visit: impl FnMut(u32, &[Row]) -> Result<()>,
    ) -> Result<()> {
        let layout = &self.layout;
        let rows_per_page = (layout.row(1, 0) - layout.row(0, 0)) as usize;
        let chunks = self.runs.iter().flat_map(|run| {
            let firsts = run.clone().step_by(PAGES_PER_COPY as usize);
            firsts.map(|first| first..run.end.min(first + PAGES_PER_COPY))
        });
        for pages in chunks {
            let is_wanted = |page: u32| wanted(self.page(page).role());
            if !pages.clone().any(is_wanted) {
                continue;
            }
            let rows = self.copy(layout.row(pages.start, 0)..layout.row(pages.end, 0))?;
            for (page, rows) in pages.zip(bytemuck::cast_slice(&rows).chunks(rows_per_page)) {
                if is_wanted(page) {
                    self.check_role(page)?;
                    visit(page, rows)?;
                }
            }
        }
        Ok(())
    }

    /// The tenants, in order of address.
    pub(super) fn tenants(&self) -> Result<Vec<Tenant>> {
        let mut tenants = Vec::new();
        self.visit_pages(Role::starts_span, |page, rows| {
            let role = self.page(page).role();
            let live_blocks = rows.iter().map(|row| row.live().count_ones()).sum();
            if live_blocks > 0 {
                tenants.push(Tenant {
                    pages: page..page + role.pages(),
                    role,
                    live_blocks,
                });
            }
            Ok(())
        })?;
        Ok(tenants)
    }

    /// Makes sure that what the page's role says can be computed with.
    fn check_role(&self, page: u32) -> Result<()> {
        let (layout, role) = (&self.layout, self.page(page).role());
        let is_sound = match role.class() {
            Some(class) => {
                (1..=layout.largest_class()).contains(&class.size())
                    && class == slabheap_device::layout::Class::of(class.size())
                    && (layout.pages_for(class.size().into())
                        ..=layout.slab_pages(class).max(layout.grouping()))
                        .contains(&role.pages())
            }
            None => !role.is_large() || role.pages() > 0,
        };
        let fits = !role.starts_span() || role.pages() <= layout.pages() - page;
        ensure!(
            is_sound && fits,
            "page {page} has the impossible role {role:x?}"
        );
        Ok(())
    }
}
