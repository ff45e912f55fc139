//! How much of a heap a fill with one size can use, counted from the layout alone. The suite's
//! `heap_capacity` tests show that real fills get that far.

use std::ops::RangeInclusive;

use slabheap_device::layout::{Class, Layout, Placement};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LARGE_HEAPS: [u64; 5] = [256 * MIB, 300 * MIB, GIB, 8 * GIB, 80 * GIB];

/// How many blocks of `size` fit, and the largest size that gets the same blocks. Pages too few
/// for a regular slab count as lost, though a real fill uses them.
fn capacity(layout: &Layout, size: u64) -> (u64, u64) {
    let (pages, slots, slot_size) = if size <= layout.largest_class().into() {
        let class = Class::of(size as u32);
        let pages = layout.slab_pages(class);
        (pages, layout.slab_slots(class, pages), class.size().into())
    } else {
        let pages = layout.pages_for(size);
        (pages, 1, layout.bytes_in(pages))
    };
    let blocks = u64::from(layout.pages() / pages) * u64::from(slots);
    (blocks, slot_size)
}

/// Checks the smallest of `sizes` in each class or page count, which fills it worst.
#[track_caller]
fn expect_fill(heap: u64, sizes: RangeInclusive<u64>, percent: u64) {
    // Multiprocessors add cursors, and an odd address loses most of a page.
    for (address, multiprocessors) in [(0, 1), (256, 132), (256, 1024)] {
        let layout = Placement::new(address, heap, multiprocessors)
            .unwrap()
            .layout;
        let mut size = *sizes.start();
        while sizes.contains(&size) {
            let (blocks, slot_size) = capacity(&layout, size);
            assert!(
                blocks * size * 100 >= heap * percent,
                "{size} B fills {:.2}% of {} MiB with {multiprocessors} multiprocessors",
                (blocks * size * 100) as f64 / heap as f64,
                heap / MIB
            );
            size = slot_size + 1;
        }
    }
}

#[test]
fn blocks_of_64_bytes_fill_97_percent() {
    for heap in LARGE_HEAPS {
        expect_fill(heap, 64..=64, 97);
    }
}

#[test]
fn blocks_of_1_to_2_kib_fill_92_percent() {
    for heap in LARGE_HEAPS {
        expect_fill(heap, 1024..=2048, 92);
    }
}

#[test]
fn blocks_from_128_bytes_to_a_64th_of_the_heap_fill_85_percent() {
    for heap in LARGE_HEAPS {
        expect_fill(heap, 128..=heap / 64, 85);
    }
}

#[test]
fn blocks_of_64_bytes_fill_85_percent_of_a_small_heap() {
    expect_fill(MIB, 64..=64, 85);
}
