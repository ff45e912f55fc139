//! The table and the map of a heap that kernels have used.

use std::collections::BTreeSet;

use anyhow::Result;
use slabheap::Device;

use crate::Case;
use crate::probe::{GIB, KIB, MIB, Probe, malloc};

pub const CASES: &[Case] = cases![
    statistics_print_as_a_table,
    a_map_has_a_colour_for_each_content_and_explains_it,
];

/// A heap of 8 KiB pages with two classes, a large block and a failed request.
fn used_heap(device: &Device) -> Result<Probe> {
    let probe = Probe::new(device, 16 * MIB)?;
    probe.malloc_all(50, 100)?;
    probe.call(malloc(4 * KIB))?;
    probe.call(malloc(3 * MIB / 2))?;
    probe.call(malloc(GIB))?;
    Ok(probe)
}

fn statistics_print_as_a_table(device: &Device) -> Result<()> {
    let stats = used_heap(device)?.heap.stats()?;
    let text = stats.to_string();
    let lines: Vec<_> = text.lines().collect();
    let [header, _, small, medium, large, total, mapped, free, failed] = lines[..] else {
        panic!("{text}");
    };
    let cells = |line: &str| -> Vec<String> {
        line.trim_matches('|')
            .split('|')
            .map(|cell| cell.trim().into())
            .collect()
    };
    let slots = |class: usize| stats.classes[class].free_slots;
    let [few, more, all] = [slots(0), slots(1), slots(0) + slots(1)].map(|n| n.to_string());
    assert_eq!(
        cells(header),
        ["Block size", "Live blocks", "Live bytes", "Free slots"]
    );
    assert_eq!(cells(small), ["64 B", "100", "6.25 KiB", &few]);
    assert_eq!(cells(medium), ["4 KiB", "1", "4 KiB", &more]);
    assert_eq!(cells(large), ["1.50 MiB", "1", "1.50 MiB", "0"]);
    assert_eq!(cells(total), ["Total", "102", "1.51 MiB", &all]);
    assert!(
        mapped.starts_with("Mapped: 16 MiB, peak in use "),
        "{mapped}"
    );
    assert_eq!(failed, "Failed requests: 1, largest 1 GiB");

    let figures = free.split(' ').filter_map(|word| word.parse::<f64>().ok());
    let bytes = [stats.free_bytes, stats.largest_free_run];
    let is_close = |(mib, bytes): &(f64, u64)| (mib - *bytes as f64 / MIB as f64).abs() < 0.01;
    assert_eq!(figures.zip(bytes).filter(is_close).count(), 2, "{free}");
    Ok(())
}

fn a_map_has_a_colour_for_each_content_and_explains_it(device: &Device) -> Result<()> {
    let svg = used_heap(device)?.heap.map("in use")?;
    let document = roxmltree::Document::parse(&svg)?;
    let part = |id| {
        let mut nodes = document.descendants();
        nodes.find(|node| node.attribute("id") == Some(id)).unwrap()
    };
    let (mut names, mut colours) = (Vec::new(), BTreeSet::new());
    for content in part("cells").children().filter(|node| node.is_element()) {
        let name = content.first_element_child().unwrap().text().unwrap();
        let colour = content.attribute("fill").unwrap();
        let mut legend = part("legend").descendants();
        assert!(legend.any(|node| node.attribute("fill") == Some(colour)));
        assert!(legend.any(|node| node.text().map(str::trim) == Some(name)));
        names.push(name);
        colours.insert(colour);
    }
    assert_eq!(names, ["free", "64 B", "4 KiB", "large blocks"]);
    assert_eq!(colours.len(), 4);
    assert!(svg.contains("Live blocks: 102, holding 1.51 MiB"));
    Ok(())
}
