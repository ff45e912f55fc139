//! Fits a heap of any size into a bounded number of lines of cells.

use std::collections::BTreeMap;
use std::ops::Range;

use slabheap_device::layout::{Class, Layout};

use crate::heap::snapshot::Tenant;

/// These two bound the size of the file.
pub const MAX_COLUMNS: u32 = 128;
const MAX_LINES: usize = 40;
const MIN_COLUMNS: u32 = 16;

/// So many empty lines in a row fold into one, which leaves the detail to the pages in use.
const SHORTEST_FOLD: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Free,
    Slabs(Class),
    Large,
}

/// The share of some pages that is live, in tenths.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fullness(pub u8);

impl Fullness {
    pub const FULL: Self = Self(10);

    fn of(share: f64) -> Self {
        Self((share * f64::from(Self::FULL.0)).round() as u8)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub content: Content,
    pub fullness: Fullness,
    /// The page at which the first tenant with that content starts, so that the cells of one slab
    /// or large block are equal, and differ from their neighbour's.
    start: Option<u32>,
}

pub struct Line {
    pub pages: Range<u32>,
    /// `None` for a fold: many lines' worth of free pages.
    pub cells: Option<Vec<Cell>>,
}

pub struct Plan {
    pub columns: u32,
    pub pages_per_cell: u32,
    pub lines: Vec<Line>,
}

impl Plan {
    /// The finest plan that fits so many `pages`. `tenants` are in order of address.
    pub fn new(layout: &Layout, pages: u32, tenants: &[Tenant]) -> Self {
        let columns = (2 * pages.isqrt()).next_power_of_two();
        let columns = columns.clamp(MIN_COLUMNS, MAX_COLUMNS);
        let mut pages_per_cell = 1;
        loop {
            let pages_per_line = columns * pages_per_cell;
            let lines: Vec<_> = lines(pages, pages_per_line, tenants)
                .take(MAX_LINES + 1)
                .collect();
            if lines.len() <= MAX_LINES {
                let cell = |first: u32| first..pages.min(first + pages_per_cell);
                let line = |pages: Range<u32>| {
                    let cells = pages.clone().step_by(pages_per_cell as usize);
                    let cells = cells.map(|first| Cell::new(layout, cell(first), tenants));
                    Line {
                        cells: (pages.len() <= pages_per_line as usize).then(|| cells.collect()),
                        pages,
                    }
                };
                return Self {
                    columns,
                    pages_per_cell,
                    lines: lines.into_iter().map(line).collect(),
                };
            }
            pages_per_cell *= 2;
        }
    }
}

/// The tenants that end after `page`.
fn from_page(tenants: &[Tenant], page: u32) -> &[Tenant] {
    &tenants[tenants.partition_point(|tenant| tenant.pages.end <= page)..]
}

/// The pages of each line: `per_line` of them, or more in a fold.
fn lines(pages: u32, per_line: u32, tenants: &[Tenant]) -> impl Iterator<Item = Range<u32>> {
    let line = move |first: u32| {
        let next_tenant = from_page(tenants, first).first();
        let free_until = next_tenant.map_or(pages, |next| next.pages.start / per_line * per_line);
        match free_until >= first + SHORTEST_FOLD * per_line {
            true => first..free_until,
            false => first..pages.min(first + per_line),
        }
    };
    let next = move |last: &Range<u32>| (last.end < pages).then(|| line(last.end));
    std::iter::successors(Some(line(0)), next)
}

impl Cell {
    /// Shows the content that has most of `pages`. One live block keeps a cell from being free.
    fn new(layout: &Layout, pages: Range<u32>, tenants: &[Tenant]) -> Self {
        let mut shares = BTreeMap::new();
        let mut live_pages = 0.0;
        let later = from_page(tenants, pages.start).iter();
        for tenant in later.take_while(|tenant| tenant.pages.start < pages.end) {
            let inside = tenant.pages.start.max(pages.start)..tenant.pages.end.min(pages.end);
            let inside = inside.len() as u32;
            let content = tenant.role.class().map_or(Content::Large, Content::Slabs);
            shares.entry(content).or_insert((0, tenant.pages.start)).0 += inside;
            let live = f64::from(tenant.live_blocks) / f64::from(layout.slots(tenant.role));
            live_pages += live * f64::from(inside);
        }
        // A tie goes by address, since going by size would tint a mixed heap.
        match shares.into_iter().max_by_key(|&(_, share)| share) {
            Some((content, (_, start))) => Self {
                content,
                fullness: Fullness::of(live_pages / pages.len() as f64),
                start: Some(start),
            },
            None => Self {
                content: Content::Free,
                fullness: Fullness::FULL,
                start: None,
            },
        }
    }
}
