//! What a map's colours and shades mean.

use svg::Node;
use svg::node::element::Group;

use super::ink::{Palette, opacity, rectangle, text};
use super::plan::{Content, Fullness};
use super::{LEFT, WIDTH};
use crate::heap::table::human;

pub const HEIGHT: u32 = 76;
const SWATCH: u32 = 14;
const SHADE_WIDTH: u32 = 20;
/// The room that the name of a class needs.
const LABEL_WIDTH: u32 = 76;

pub fn draw(palette: &Palette, top: u32) -> Group {
    let baseline = top + SWATCH - 3;
    let heading = |words| text(words, (LEFT - 8, baseline)).set("text-anchor", "end");
    let mut legend = Group::new().set("id", "legend").add(heading("Pages"));
    let mut x = LEFT;
    for (content, name, width) in [
        (Content::Free, "free", 70),
        (Content::Large, "large blocks", 130),
    ] {
        let colour = palette.colour(content);
        legend.append(rectangle((x, top), (SWATCH, SWATCH), &colour));
        legend.append(text(name, (x + SWATCH + 6, baseline)));
        x += width;
    }
    let Some(&smallest) = palette.0.first() else {
        return legend;
    };

    x += 140;
    legend.append(text("slabs, from nearly empty", (x + 14, baseline)).set("text-anchor", "end"));
    let colour = palette.colour(Content::Slabs(smallest));
    for tenths in 0..=Fullness::FULL.0 {
        x += SHADE_WIDTH;
        let shade = rectangle((x, top), (SHADE_WIDTH, SWATCH), &colour);
        legend.append(shade.set("fill-opacity", opacity(Fullness(tenths))));
    }
    legend
        .add(text("to full", (x + SHADE_WIDTH + 6, baseline)))
        .add(classes(palette, top + 2 * SWATCH))
}

/// A swatch for each class, and under them as many names as fit.
fn classes(palette: &Palette, top: u32) -> Group {
    let count = palette.0.len() as u32;
    let width = (WIDTH / count).min(LABEL_WIDTH);
    let named = LABEL_WIDTH.div_ceil(width);
    let heading = text("Classes", (LEFT - 8, top + SWATCH - 3)).set("text-anchor", "end");
    let mut strip = Group::new().add(heading);
    for (rank, &class) in (0..).zip(&palette.0) {
        let (x, colour) = (LEFT + rank * width, palette.colour(Content::Slabs(class)));
        let is_named = rank % named == 0 && rank + named < count || rank + 1 == count;
        // A longer swatch points at its name.
        let height = SWATCH + if is_named && named > 1 { 4 } else { 0 };
        strip.append(rectangle((x, top), (width - 1, height), &colour));
        if is_named {
            let name = text(human(class.size().into()), (x + width / 2, top + 31));
            strip.append(name.set("text-anchor", "middle"));
        }
    }
    strip
}
