//! Draws heaps that are too large to create, and reads the geometry back from the SVG.

use slabheap_device::layout::{Class, MAX_HEAP, MIN_HEAP, Placement, Role};
use svg::node::element::path::Command;

use super::*;

fn layout(size: u64) -> Layout {
    Placement::new(0, size, 132).unwrap().layout
}

fn tenant(first: u32, role: Role, live_blocks: u32) -> Tenant {
    Tenant {
        pages: first..first + role.pages(),
        role,
        live_blocks,
    }
}

/// A bar of cells: its line and column, its length in cells, its tooltip and its opacity.
type Bar = ((u32, u32), u32, String, f32);

/// The bars in reading order, on a map whose cells have this `size` in pixels.
fn bars(svg: &str, size: (u32, u32)) -> Vec<Bar> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let mut bars = Vec::new();
    for path in document
        .descendants()
        .filter(|node| node.has_tag_name("path"))
    {
        let tooltip = path.parent().unwrap().first_element_child().unwrap();
        let opacity = path.attribute("fill-opacity").unwrap().parse().unwrap();
        for outline in Data::parse(path.attribute("d").unwrap()).unwrap().chunks(5) {
            let [
                Command::Move(_, corner),
                Command::HorizontalLine(_, width),
                ..,
            ] = outline
            else {
                panic!("{outline:?} is no bar");
            };
            let place = (
                (corner[1] as u32 - TOP) / size.1,
                (corner[0] as u32 - LEFT) / size.0,
            );
            let cells = (width[0] as u32 + GAP) / size.0;
            bars.push((place, cells, tooltip.text().unwrap().into(), opacity));
        }
    }
    bars.sort_by_key(|bar| bar.0);
    bars
}

fn drawn(title: &str, layout: &Layout, tenants: &[Tenant], stats: &Stats) -> String {
    draw(title, layout, layout.pages(), tenants, stats)
}

#[test]
fn the_smallest_heap_shows_each_page_in_its_place() {
    let tenants = [
        tenant(1, Role::large(2), 1),
        tenant(3, Role::large(3), 1),
        tenant(9, Role::slab(Class::of(64), 1), 32),
        tenant(10, Role::slab(Class::of(16), 1), 1),
    ];
    let svg = drawn("", &layout(MIN_HEAP), &tenants, &Stats::default());
    let expected = [
        (0, 1, "free", 1.0),
        (1, 2, "large blocks", 1.0),
        (3, 3, "large blocks", 1.0),
        (6, 3, "free", 1.0),
        (9, 1, "64 B", 0.65),
        (10, 1, "16 B", 0.3),
        (11, 1, "free", 1.0),
    ];
    let bar = |(page, cells, name, opacity)| ((0, page), cells, String::from(name), opacity);
    assert_eq!(bars(&svg, (56, 56)), expected.map(bar));
}

#[test]
fn free_stretches_fold_so_that_one_page_shows_among_a_million() {
    let tenants = [tenant(640_005, Role::slab(Class::of(64), 1), 1024)];
    let svg = drawn("", &layout(80 << 30), &tenants, &Stats::default());
    assert!(svg.contains("A cell is one page") && svg.contains("39.06 GiB free"));
    assert_eq!(bars(&svg, (7, 16))[1], ((1, 5), 1, "64 B".into(), 1.0));
}

#[test]
fn a_cell_of_many_pages_has_the_commonest_class_and_counts_free_pages_as_empty() {
    let layout = layout(1 << 30);
    let [rare, common] = [16, 64].map(|size| Role::slab(Class::of(size), 1));
    let roles = [Some(common), Some(common), Some(rare), None];
    let full = |(page, role): (u32, Option<Role>)| Some(tenant(page, role?, layout.slots(role?)));
    let pages = (0..layout.pages() / 4 * 4).zip(roles.into_iter().cycle());
    let tenants: Vec<_> = pages.filter_map(full).collect();
    let svg = drawn("", &layout, &tenants, &Stats::default());
    assert!(svg.contains("A cell is 4 pages"));
    let mut bars = bars(&svg, (7, 16));
    bars.retain(|bar| bar.2 != "free");
    assert_eq!(bars.len() as u32, layout.pages() / 4);
    assert!(bars.iter().all(|bar| bar.2 == "64 B" && bar.3 == 0.86));
}

#[test]
fn the_file_is_bounded_however_large_and_mixed_the_heap() {
    let mut random = fastrand::Rng::with_seed(1);
    for size in [MIN_HEAP, 320 << 20, 80 << 30, MAX_HEAP] {
        let layout = layout(size);
        let classes: Vec<_> = layout.classes().collect();
        // Each cell gets a class and a shade of its own, which takes the most paths.
        let stretch = layout
            .pages()
            .div_ceil(40 * MAX_COLUMNS)
            .next_power_of_two();
        let mut tenants = Vec::new();
        for first in (0..layout.pages()).step_by(stretch as usize) {
            let class = classes[random.usize(..classes.len())];
            let role = Role::slab(class, layout.slab_pages(class));
            tenants.push(Tenant {
                pages: first..layout.pages().min(first + stretch),
                role,
                live_blocks: random.u32(1..=layout.slots(role)),
            });
        }
        let svg = drawn("", &layout, &tenants, &Stats::default());
        assert!(svg.len() < 256 << 10, "{} bytes for {size}", svg.len());
        let document = roxmltree::Document::parse(&svg).unwrap();
        let height = document.root_element().attribute("height").unwrap();
        assert!(height.parse::<u32>().unwrap() < 900, "{height} for {size}");
    }
}

#[test]
fn a_title_stays_text() {
    let svg = drawn(
        "</text><script>&\0",
        &layout(MIN_HEAP),
        &[],
        &Stats::default(),
    );
    let document = roxmltree::Document::parse(&svg).unwrap();
    let title = document.root_element().first_element_child().unwrap();
    assert_eq!(title.text(), Some("</text><script>& "));
    assert!(
        !document
            .descendants()
            .any(|node| node.has_tag_name("script"))
    );
}
