//! Draws time against size, with a panel for each number of threads.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use indicatif::HumanCount;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::allocator::Allocator;
use super::row::microseconds;
use super::settings::Workload;

/// The time for so many threads to allocate blocks of one size and free them.
pub struct Point {
    pub allocator: Allocator,
    pub threads: u32,
    pub size: u32,
    pub time: Duration,
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// As wide as a README's column.
const SIZE: (u32, u32) = (860, 480);
const MARGIN: i32 = 20;
const HEADER_HEIGHT: u32 = 88;
const FOOTER_HEIGHT: u32 = 42;

const TEXT: RGBColor = RGBColor(0x1f, 0x23, 0x28);
const FAINT_TEXT: RGBColor = RGBColor(0x59, 0x63, 0x6e);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);

/// The curves, with colours that stay apart under colour blindness.
const CURVES: [(Allocator, &str, RGBColor); 3] = [
    (Allocator::Slabheap, "slabheap", RGBColor(0x09, 0x69, 0xda)),
    (Allocator::Cuda, "CUDA malloc", RGBColor(0xd4, 0x5b, 0x07)),
    (
        Allocator::Floor,
        "floor: kernels that only store and load pointers",
        RGBColor(0x6e, 0x77, 0x81),
    ),
];

pub fn draw(device: &str, workload: Workload, points: &[Point]) -> Result<String> {
    let times = || points.iter().map(|point| microseconds(point.time).max(0.1));
    let extremes = times().reduce(f64::min).zip(times().reduce(f64::max));
    let (least, most) = extremes.context("nothing to plot: every size got nulls")?;
    // The room above and below is for the figures at the ends of the curves.
    let times = least / 3.5..most * 2.0;
    let threads: BTreeSet<_> = points.iter().map(|point| point.threads).collect();

    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        // A ground of its own keeps it legible on a dark page.
        page.fill(&WHITE)?;
        let (header, rest) = page.split_vertically(HEADER_HEIGHT);
        let (body, footer) = rest.split_vertically(SIZE.1 - HEADER_HEIGHT - FOOTER_HEIGHT);
        draw_header(&header, device, workload, points)?;
        for (area, &threads) in body.split_evenly((1, threads.len())).iter().zip(&threads) {
            draw_panel(area, threads, times.clone(), points)?;
        }
        let note = match threads.len() {
            1 => "Every curve has the same number of threads.",
            _ => {
                "CUDA malloc takes too long on the right panel's threads. To compare like with like, the left panel runs every curve on fewer."
            }
        };
        footer.draw_text(note, &font(12, &FAINT_TEXT), (MARGIN, 16))?;
        page.present()?;
    }
    Ok(svg)
}

fn font(pixels: u32, colour: &RGBColor) -> TextStyle<'static> {
    // The SVG back end divides sizes by this.
    let size = f64::from(pixels) * 1.24;
    ("Helvetica, Arial, sans-serif", size)
        .into_font()
        .color(colour)
}

fn bold(pixels: u32) -> TextStyle<'static> {
    font(pixels, &TEXT).font.style(FontStyle::Bold).color(&TEXT)
}

fn draw_header(area: &Area, device: &str, workload: Workload, points: &[Point]) -> Result<()> {
    // XML has no way to write most control characters.
    let title = format!("Time to allocate and free on {device}").replace(char::is_control, " ");
    area.draw_text(&title, &bold(17), (MARGIN, 18))?;
    let method = format!(
        "The {workload} workload, by the median of the warm rounds. Both axes are logarithmic, and lower is better."
    );
    area.draw_text(&method, &font(12, &FAINT_TEXT), (MARGIN, 43))?;

    let (mut x, y) = (MARGIN, 72);
    for (allocator, name, colour) in CURVES {
        if points.iter().any(|point| point.allocator == allocator) {
            area.draw(&PathElement::new(
                [(x, y), (x + 24, y)],
                colour.stroke_width(3),
            ))?;
            let style = font(13, &TEXT).pos(Pos::new(HPos::Left, VPos::Center));
            area.draw_text(name, &style, (x + 30, y))?;
            x += 60 + 7 * name.len() as i32;
        }
    }
    Ok(())
}

fn draw_panel(area: &Area, threads: u32, times: Range<f64>, points: &[Point]) -> Result<()> {
    let sizes = || points.iter().map(|point| f64::from(point.size));
    let sizes = sizes().fold(f64::MAX, f64::min) / 1.4..sizes().fold(1.0, f64::max) * 1.4;
    let mut chart = ChartBuilder::on(area)
        .margin_top(28)
        .margin_left(MARGIN - 6)
        .margin_right(MARGIN)
        .x_label_area_size(42)
        .y_label_area_size(68)
        .build_cartesian_2d(
            sizes.log_scale().base(2.0),
            times.clone().log_scale().with_key_points(ticks(times)),
        )?;
    let middle = chart.plotting_area().get_pixel_range().0;
    let middle = middle.start.midpoint(middle.end) - area.get_base_pixel().0;
    let caption = format!("{} threads", HumanCount(threads.into()));
    area.draw_text(
        &caption,
        &bold(13).pos(Pos::new(HPos::Center, VPos::Top)),
        (middle, 10),
    )?;
    chart
        .configure_mesh()
        .x_labels(6)
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(FAINT_TEXT)
        .label_style(font(11, &FAINT_TEXT))
        .axis_desc_style(font(12, &TEXT))
        .x_desc("Block size")
        .y_desc("Time for all threads (µs)")
        .x_label_formatter(&|size| format!("{:.0}", ByteSize(size.round() as u64)))
        .y_label_formatter(&|&time| figure(time))
        .draw()?;

    // Backwards, so that ours lies on top.
    for (allocator, _, colour) in CURVES.into_iter().rev() {
        let on_curve = |point: &&Point| (point.allocator, point.threads) == (allocator, threads);
        let place = |point: &Point| (f64::from(point.size), microseconds(point.time));
        let curve: Vec<_> = points.iter().filter(on_curve).map(place).collect();
        let line = LineSeries::new(curve.clone(), colour.filled().stroke_width(2));
        chart.draw_series(line.point_size(3))?;

        let (side, offset) = match allocator {
            Allocator::Floor => (VPos::Top, 8),
            _ => (VPos::Bottom, -6),
        };
        let ends = [
            (curve.first(), HPos::Left, -6),
            (curve.last(), HPos::Right, 6),
        ];
        chart.draw_series(ends.into_iter().filter_map(|(end, anchor, outwards)| {
            let style = font(11, &colour).pos(Pos::new(anchor, side));
            let label = Text::new(format!("{} µs", figure(end?.1)), (outwards, offset), style);
            Some(EmptyElement::at(*end?) + label)
        }))?;
    }
    Ok(())
}

/// The powers of ten in `range`, and twice and five times each where there is room.
fn ticks(range: Range<f64>) -> Vec<f64> {
    let steps: &[f64] = match range.end / range.start < 300.0 {
        true => &[1.0, 2.0, 5.0],
        false => &[1.0],
    };
    let decades = range.start.log10().floor() as i32..=range.end.log10() as i32;
    let ticks = decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)));
    ticks.filter(|tick| range.contains(tick)).collect()
}

/// Microseconds, with a decimal only where it counts.
fn figure(time: f64) -> String {
    match time < 9.95 {
        true => format!("{time:.1}"),
        false => HumanCount(time.round() as u64).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Curves like those of a large GPU, where CUDA's `malloc` has fewer threads.
    fn points() -> Vec<Point> {
        let curves = [
            (
                Allocator::Slabheap,
                1 << 20,
                [25, 26, 27, 29, 33, 33, 34, 41, 52],
            ),
            (Allocator::Floor, 1 << 20, [12; 9]),
            (
                Allocator::Slabheap,
                1 << 14,
                [13, 13, 13, 14, 14, 15, 15, 16, 18],
            ),
            (Allocator::Floor, 1 << 14, [9; 9]),
            (
                Allocator::Cuda,
                1 << 14,
                [2900, 2900, 3000, 3400, 4100, 5200, 7400, 12000, 22700],
            ),
        ];
        let curve = |(allocator, threads, times): (_, _, [u64; 9])| {
            (0..).zip(times).map(move |(doublings, time)| Point {
                allocator,
                threads,
                size: 16 << doublings,
                time: Duration::from_micros(time),
            })
        };
        curves.into_iter().flat_map(curve).collect()
    }

    #[test]
    fn cuda_shares_a_panel_and_a_scale_with_runs_on_as_many_threads() {
        let svg = draw("NVIDIA H100 80GB HBM3", Workload::Fixed, &points()).unwrap();
        assert!(svg.len() < 24 << 10, "{} bytes", svg.len());
        let document = roxmltree::Document::parse(&svg).unwrap();
        let place = |words| {
            let says = |node: &roxmltree::Node| node.text().map(str::trim) == Some(words);
            let node = document.descendants().find(says).expect(words);
            ["x", "y"].map(|axis| node.attribute(axis).unwrap().parse::<f64>().unwrap())
        };
        let is_left = |words| place(words)[0] < f64::from(SIZE.0 / 2);
        assert!(
            ["16,384 threads", "22,700 µs", "18 µs"]
                .into_iter()
                .all(is_left)
        );
        assert!(!["1,048,576 threads", "52 µs"].into_iter().any(is_left));

        let decades = |low, high| place(low)[1] - place(high)[1];
        let ratio = decades("13 µs", "52 µs") / decades("13 µs", "22,700 µs");
        assert!((ratio - 4f64.log(22_700.0 / 13.0)).abs() < 0.01, "{ratio}");
        assert!(svg.contains("every curve on fewer"));
    }

    #[test]
    fn the_name_of_the_device_stays_text() {
        let svg = draw("<script>&\"\u{1b}</text>", Workload::Fixed, &points()).unwrap();
        let document = roxmltree::Document::parse(&svg).unwrap();
        let mut texts = document.descendants().filter_map(|node| node.text());
        assert!(texts.any(|text| text.trim().ends_with("on <script>&\" </text>")));
    }
}
