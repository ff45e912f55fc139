//! The colours and shapes that the map and its legend share.

use slabheap_device::layout::Class;
use svg::node::element::{Rectangle, Text};

use super::plan::{Content, Fullness, Plan};

pub const TEXT: &str = "#1f2328";
pub const FAINT_TEXT: &str = "#59636e";
pub const FREE: &str = "#f1f2f4";
const LARGE: &str = "#30363d";

/// The part of the colour ramp that is neither too dark nor mistaken for a large block.
const RAMP: (f64, f64) = (0.13, 0.93);

/// Paleness stands for free slots, so no class may be lighter than this, out of 255.
const MOST_LUMA: f64 = 150.0;

/// An almost empty slab must still stand out from free pages.
const LEAST_OPACITY: u32 = 30;

/// The classes on a map, smallest first. They share out the whole ramp, so that a few are far apart.
pub struct Palette(pub Vec<Class>);

impl Palette {
    pub fn of(plan: &Plan) -> Self {
        let cells = plan.lines.iter().flat_map(|line| &line.cells).flatten();
        let class = |content| match content {
            Content::Slabs(class) => Some(class),
            Content::Free | Content::Large => None,
        };
        let mut classes: Vec<_> = cells.filter_map(|cell| class(cell.content)).collect();
        classes.sort_unstable();
        classes.dedup();
        Self(classes)
    }

    pub fn colour(&self, content: Content) -> String {
        match content {
            Content::Free => FREE.into(),
            Content::Large => LARGE.into(),
            Content::Slabs(class) => {
                let rank = self.0.partition_point(|&smaller| smaller < class);
                let along = rank as f64 / (self.0.len().max(2) - 1) as f64;
                dimmed(colorous::TURBO.eval_continuous(RAMP.0 + along * (RAMP.1 - RAMP.0)))
            }
        }
    }
}

fn dimmed(colour: colorous::Color) -> String {
    let [r, g, b] = colour.into_array().map(f64::from);
    let scale = (MOST_LUMA / (0.2126 * r + 0.7152 * g + 0.0722 * b)).min(1.0);
    let [r, g, b] = [r, g, b].map(|channel| (channel * scale) as u8);
    format!("#{r:02x}{g:02x}{b:02x}")
}

pub fn opacity(fullness: Fullness) -> f32 {
    let above_least = (100 - LEAST_OPACITY) * u32::from(fullness.0) / u32::from(Fullness::FULL.0);
    (LEAST_OPACITY + above_least) as f32 / 100.0
}

/// `words`, with their baseline starting at the point.
pub fn text(words: impl Into<String>, (x, y): (u32, u32)) -> Text {
    Text::new(words).set("x", x).set("y", y)
}

pub fn rectangle((x, y): (u32, u32), (width, height): (u32, u32), fill: &str) -> Rectangle {
    Rectangle::new()
        .set("x", x)
        .set("y", y)
        .set("width", width)
        .set("height", height)
        .set("fill", fill)
}
