//! Null means full, and full means well used.

use anyhow::{Result, ensure};
use slabheap::Device;

use crate::probe::{GIB, KIB, MIB, Probe, malloc, scaled};
use crate::{Case, skip};

pub const CASES: &[Case] = cases![
    the_excess_of_a_burst_gets_null,
    a_used_heap_gives_as_much_as_a_new_one,
    small_heaps_fill_well,
    large_heaps_fill_well,
    every_freed_slot_comes_back,
    scattered_pages_serve_sizes_whose_slabs_are_longer,
    large_requests_succeed_among_long_lived_small_blocks,
    more_than_two_to_the_32_slots,
];

fn the_excess_of_a_burst_gets_null(device: &Device) -> Result<()> {
    let probe = Probe::new(device, MIB)?;
    let fit = probe.heap.stats()?.free_bytes / KIB;
    let blocks = probe.malloc_all(KIB, 4096)?;
    assert_eq!(
        (blocks.len() as u64, probe.heap.stats()?.failed_requests),
        (fit, 4096 - fit)
    );
    probe.expect_only(blocks)
}

fn a_used_heap_gives_as_much_as_a_new_one(device: &Device) -> Result<()> {
    let small = (MIB, &[100, 3000, 5000, 90_000][..], 90);
    let large = scaled(
        device,
        (GIB, &[48, 1050, 5000, 100_000, 700_000, 16 * MIB][..], 95),
        (32 * MIB, &[2100, 9000, 50_000, 700_000], 95),
    );
    for (size, sizes, percent) in [small, large] {
        let mut probe = Probe::new(device, size)?;
        let mut fresh = Vec::new();
        for &size in sizes {
            probe.heap.reset()?;
            fresh.push(probe.capacity(size)?);
        }
        for (&size, fresh) in sizes.iter().zip(fresh) {
            // Leaves cursors of many classes holding slabs, all over the heap.
            let threads = scaled(device, 50_000, 256);
            probe.trade(threads, crate::probe::plan(16, 200_000, 3, threads))?;
            assert_eq!(probe.capacity(size)?, fresh, "{size} B");
        }
        probe.trade(256, crate::probe::plan(16, 4096, 2, 100))?;
        let block = probe.call(malloc(size * percent / 100))?;
        ensure!(block != 0, "no block of {percent}% of {size} B");
        probe.expect_only(vec![block])?;
    }
    Ok(())
}

fn expect_fill(probe: &mut Probe, min: u64, max: u64, percent: u64) -> Result<()> {
    probe.heap.reset()?;
    let bytes = probe.fill(&mut probe.chains()?, min, max)?.bytes;
    ensure!(
        bytes * 100 >= probe.heap.size() as u64 * percent,
        "{min}..{max} B filled {bytes} of {}",
        probe.heap.size()
    );
    Ok(probe.heap.check()?)
}

fn small_heaps_fill_well(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, MIB)?;
    expect_fill(&mut probe, 64, 64, 85)?;
    expect_fill(&mut probe, 16, 4096, 50)
}

/// `device/tests/fill.rs` counts for every size. These show that a real fill reaches the targets.
fn large_heaps_fill_well(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, 256 * MIB)?;
    let sizes = [
        (64, 64, 97),
        (129, 129, 85),
        (1025, 1025, 92),
        (16, 4096, 85),
        (4609, 4609, 85),
        (32_769, 32_769, 85),
        (524_289, 524_289, 85),
        (4 * MIB, 4 * MIB, 85),
    ];
    sizes[scaled(device, 0, 4)..]
        .iter()
        .try_for_each(|&(min, max, percent)| expect_fill(&mut probe, min, max, percent))
}

fn every_freed_slot_comes_back(device: &Device) -> Result<()> {
    let probe = Probe::new(device, scaled(device, 256 * MIB, 2 * MIB))?;
    for (size, spare) in [(256, 10), (scaled(device, 16, 96), 2), (3000, 3)] {
        let mut chains = probe.chains()?;
        probe.fill(&mut chains, size, size)?;
        let freed = probe.cut(&mut chains, spare)?.blocks;
        assert_eq!(
            probe.fill(&mut chains, size, size)?.blocks,
            freed,
            "{size} B"
        );
        probe.cut(&mut chains, 0)?;
        probe.expect_empty()?;
    }
    Ok(())
}

fn scattered_pages_serve_sizes_whose_slabs_are_longer(device: &Device) -> Result<()> {
    let probe = Probe::new(device, 8 * MIB)?;
    let page = 4 * KIB;
    let mut pages = probe.malloc_all(page, 2048)?;
    pages.sort_unstable();
    let (freed, kept): (Vec<_>, Vec<_>) = pages
        .iter()
        .partition(|&&block| (block / page).is_multiple_of(40));
    probe.free_all(&freed)?;
    assert_eq!(probe.capacity(1100)?, freed.len() as u64 * 3);
    assert_eq!(probe.capacity(page + 1)?, 0);
    probe.expect_only(kept)
}

fn large_requests_succeed_among_long_lived_small_blocks(device: &Device) -> Result<()> {
    let probe = Probe::new(device, 256 * MIB)?;
    let mut kept = Vec::new();
    for round in 0..20 {
        let calls = probe.call_all((0..200).map(|thread| {
            malloc(if thread % 20 == 0 {
                (5 + round % 7) * MIB
            } else {
                16 + thread * round % 500
            })
        }))?;
        ensure!(
            calls.iter().all(|call| call.block != 0),
            "null in round {round}"
        );
        let (large, small): (Vec<_>, Vec<_>) = calls.into_iter().partition(|call| call.size > MIB);
        probe.free_all(&large.iter().map(|call| call.block).collect::<Vec<_>>())?;
        kept.extend(small.iter().map(|call| call.block));
    }
    kept.push(probe.call(malloc(200 * MIB))?);
    ensure!(
        kept.last() != Some(&0),
        "small blocks chopped the heap up: {:?}",
        probe.heap.stats()?.largest_free_run
    );
    probe.expect_only(kept)
}

fn more_than_two_to_the_32_slots(device: &Device) -> Result<()> {
    if scaled(device, device.memory_info()?.free < 70 * GIB as usize, true) {
        return skip("needs a GPU with 70 GiB free");
    }
    let probe = Probe::new(device, 68 * GIB)?;
    let mut chains = probe.chains()?;
    let blocks = probe.fill(&mut chains, 16, 16)?.blocks;
    assert!(blocks > 1 << 32);
    assert_eq!(
        (
            probe.heap.stats()?.live_blocks,
            probe.cut(&mut chains, 0)?.blocks
        ),
        (blocks, blocks)
    );
    probe.expect_empty()
}
