//! A heap as an SVG picture: its pages in order of address, read like lines of text.

mod ink;
mod legend;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use slabheap_device::layout::{Capacity, Layout};
use svg::node::element::path::Data;
use svg::node::element::{Group, Path, Title};
use svg::{Document, Node};

use self::ink::{FAINT_TEXT, FREE, Palette, TEXT, opacity, rectangle, text};
use self::plan::{Content, Fullness, MAX_COLUMNS, Plan};
use super::Stats;
use super::snapshot::Tenant;
use super::table::human;
use crate::{Heap, Result};

/// Where the lines of cells start, and how long they are, in pixels.
const LEFT: u32 = 92;
const TOP: u32 = 84;
const WIDTH: u32 = 7 * MAX_COLUMNS;
const RIGHT_MARGIN: u32 = 32;
/// The gap between two lines, and between two slabs.
const GAP: u32 = 1;
/// An offset is written beside one line in so many, and after each fold.
const LINES_PER_OFFSET: u32 = 4;

impl Heap {
    /// Draws the heap as an SVG document headed by `title`: slabs coloured by class and shaded by
    /// how full they are, among large blocks and free pages. Reports bad frees as
    /// [`stats`](Self::stats) does.
    ///
    /// ```no_run
    /// # fn run(heap: &slabheap::Heap) -> Result<(), Box<dyn std::error::Error>> {
    /// std::fs::write("heap.svg", heap.map("After the first batch")?)?;
    /// # Ok(()) }
    /// ```
    pub fn map(&self, title: &str) -> Result<String> {
        let (stats, extent, tenants) = self.inspect(|snapshot| {
            let tenants = snapshot.tenants()?;
            let extent = Capacity::of(&snapshot.runs).extent();
            Ok((Stats::of(snapshot, &tenants), extent, tenants))
        })?;
        Ok(draw(
            title,
            &self.placement.layout,
            extent,
            &tenants,
            &stats,
        ))
    }
}

fn draw(title: &str, layout: &Layout, pages: u32, tenants: &[Tenant], stats: &Stats) -> String {
    let plan = Plan::new(layout, pages, tenants);
    let palette = Palette::of(&plan);
    let legend_top = line_top(&plan, plan.lines.len()) + 18;
    let (width, height) = (LEFT + WIDTH + RIGHT_MARGIN, legend_top + legend::HEIGHT);

    // XML has no way to write most control characters.
    let title = title.replace(char::is_control, " ");
    let (blocks, bytes) = (stats.live_blocks, human(stats.live_bytes));
    let [free, failed] = stats.room();
    let totals = format!("Live blocks: {blocks}, holding {bytes} · {free} · {failed}");
    let heading = text(&title, (LEFT, 30)).set("font-size", 15);
    Document::new()
        .set("viewBox", (0, 0, width, height))
        .set("width", width)
        .set("height", height)
        .set("font-family", "Helvetica, Arial, sans-serif")
        .set("font-size", 12)
        .set("fill", TEXT)
        .add(Title::new(title))
        // Shades need the same ground on any page.
        .add(rectangle((0, 0), (width, height), "#fff").set("rx", 8))
        .add(heading.set("font-weight", "bold"))
        .add(text(totals, (LEFT, 52)))
        .add(text(scale(layout, pages, &plan), (LEFT, 70)).set("fill", FAINT_TEXT))
        .add(cells(&plan, &palette))
        .add(offsets_and_folds(layout, &plan))
        .add(legend::draw(&palette, legend_top))
        .to_string()
}

fn scale(layout: &Layout, pages: u32, plan: &Plan) -> String {
    let page = human(layout.bytes_in(1));
    let cell = match plan.pages_per_cell {
        1 => "one page".to_owned(),
        many => format!("{many} pages, in the colour of what takes most of them"),
    };
    let columns = plan.columns;
    format!("{pages} pages of {page}, {columns} cells to a line. A cell is {cell}.")
}

fn cell_width(plan: &Plan) -> u32 {
    WIDTH / plan.columns
}

fn line_height(plan: &Plan) -> u32 {
    cell_width(plan).max(16)
}

fn line_top(plan: &Plan, line: usize) -> u32 {
    TOP + line as u32 * line_height(plan)
}

/// A group for each content and in it a path for each shade, which is far shorter than a rectangle
/// for each slab.
fn cells(plan: &Plan, palette: &Palette) -> Group {
    let mut outlines = BTreeMap::<Content, BTreeMap<Fullness, Data>>::new();
    for (number, line) in plan.lines.iter().enumerate() {
        let mut x = LEFT;
        for bar in line
            .cells
            .iter()
            .flat_map(|cells| cells.chunk_by(PartialEq::eq))
        {
            let shades = outlines.entry(bar[0].content).or_default();
            let outline = shades.entry(bar[0].fullness).or_default();
            let width = bar.len() as u32 * cell_width(plan) - GAP;
            *outline = std::mem::take(outline)
                .move_to((x, line_top(plan, number)))
                .horizontal_line_by(width)
                .vertical_line_by(line_height(plan) - GAP)
                .horizontal_line_to(x)
                .close();
            x += width + GAP;
        }
    }

    let mut cells = Group::new().set("id", "cells");
    for (content, shades) in outlines {
        let tooltip = Title::new(match content {
            Content::Free => "free".to_owned(),
            Content::Slabs(class) => human(class.size().into()),
            Content::Large => "large blocks".to_owned(),
        });
        let mut group = Group::new()
            .set("fill", palette.colour(content))
            .add(tooltip);
        for (fullness, outline) in shades {
            let shade = Path::new().set("fill-opacity", opacity(fullness));
            group.append(shade.set("d", outline));
        }
        cells.append(group);
    }
    cells
}

fn offsets_and_folds(layout: &Layout, plan: &Plan) -> Group {
    let mut notes = Group::new().set("font-size", 11).set("fill", FAINT_TEXT);
    let mut lines_since_fold = 0;
    for (number, line) in plan.lines.iter().enumerate() {
        let (top, height) = (line_top(plan, number), line_height(plan) - GAP);
        let baseline = top + height / 2 + 4;
        if lines_since_fold % LINES_PER_OFFSET == 0 {
            let offset = human(layout.bytes_in(line.pages.start));
            notes.append(text(offset, (LEFT - 8, baseline)).set("text-anchor", "end"));
        }
        lines_since_fold += 1;
        if line.cells.is_none() {
            lines_since_fold = 0;
            let free = human(layout.bytes_in(line.pages.len() as u32));
            let words = format!("· · ·  {free} free, not to scale  · · ·");
            notes.append(rectangle((LEFT, top), (WIDTH - GAP, height), FREE));
            notes.append(text(words, (LEFT + WIDTH / 2, baseline)).set("text-anchor", "middle"));
        }
    }
    notes
}
