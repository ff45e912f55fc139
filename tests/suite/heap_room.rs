//! Memory that is free can be had, on a heap that is laid out for a real card.

use anyhow::{Result, ensure};
use slabheap::{Device, Simulation};

use crate::Case;
use crate::machine::simulation_like;
use crate::probe::{GIB, KIB, MIB, Probe, malloc, realloc, scaled};

pub const CASES: &[Case] = cases![
    churn_leaves_half_of_the_heap_in_one_piece,
    a_range_of_sizes_reaches_85_percent,
    a_large_block_doubles_in_place_among_survivors,
    a_large_block_shrinks_in_place_and_moves_if_it_must,
    the_peak_outlasts_the_blocks,
];

/// A heap on `device`, or on a simulated one that has an H100's multiprocessors.
fn on_a_card(device: &Device, size: u64) -> Result<Probe> {
    let card = simulation_like(device).map(|simulation| Simulation {
        multiprocessors: 132,
        ..simulation
    });
    let mut probe = Probe::new(&card.map_or(device.clone(), Device::simulated), size)?;
    // The CPU back end runs few threads at once, and small blocks spread them over the card.
    probe.block = scaled(device, 256, 8);
    Ok(probe)
}

fn log_uniform(rng: &mut fastrand::Rng, min: u64, max: u64) -> u64 {
    (min as f64 * (max as f64 / min as f64).powf(rng.f64())) as u64
}

fn churn_leaves_half_of_the_heap_in_one_piece(device: &Device) -> Result<()> {
    let (heap, rounds) = scaled(device, (GIB, 200), (128 * MIB, 30));
    for (min, max) in [(16, 4096), (4096, 4096), (1000, 100_000)] {
        let (probe, mut rng) = (on_a_card(device, heap)?, fastrand::Rng::with_seed(0));
        let (mut live, mut bytes) = (Vec::new(), 0);
        for _ in 0..rounds {
            let mut calls = Vec::new();
            while bytes < heap / 11 {
                calls.push(malloc(log_uniform(&mut rng, min, max)));
                bytes += calls[calls.len() - 1].size;
            }
            live.extend(probe.call_all(calls)?);
            rng.shuffle(&mut live);
            let leaving = live.split_off(live.len() * 3 / 4);
            bytes -= leaving.iter().map(|call| call.size).sum::<u64>();
            probe.free_all(&Vec::from_iter(leaving.iter().map(|call| call.block)))?;
        }
        let half = probe.call(malloc(heap / 2))?;
        ensure!(
            half != 0,
            "{min}..{max} B: {}",
            probe.heap.stats()?.largest_free_run
        );
        probe.expect_only(live.iter().map(|call| call.block).chain([half]).collect())?;
    }
    Ok(())
}

fn a_range_of_sizes_reaches_85_percent(device: &Device) -> Result<()> {
    let mut ranges = vec![(16, 64 * KIB), (16, 256 * KIB), (4 * KIB, 256 * KIB)];
    ranges.extend(scaled(
        device,
        &[(16, 4096), (128, 16 * KIB), (30 * KIB, 40 * KIB)][..],
        &[],
    ));
    for &heap in scaled(device, &[256 * MIB, GIB, 4 * GIB][..], &[256 * MIB]) {
        let mut probe = on_a_card(device, heap)?;
        for &(min, max) in &ranges {
            probe.heap.reset()?;
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(0), 0);
            let sizes = std::iter::repeat_with(|| log_uniform(&mut rng, min, max));
            let sizes = sizes.take_while(|size| {
                bytes += size;
                bytes * 100 <= heap * 85
            });
            let calls = probe.call_all(sizes.map(malloc))?;
            let nulls = calls.iter().filter(|call| call.block == 0).count();
            ensure!(nulls == 0, "{min}..{max} B in {heap} B: {nulls} nulls");
            probe.heap.check()?;
        }
    }
    Ok(())
}

fn a_large_block_doubles_in_place_among_survivors(device: &Device) -> Result<()> {
    let (probe, mut rng) = (on_a_card(device, GIB)?, fastrand::Rng::with_seed(0));
    let (mut survivors, mut block) = (Vec::new(), probe.call(malloc(MIB))?);
    for size in (1..=9).map(|doublings| MIB << doublings) {
        let small = (0..scaled(device, 5000, 500)).map(|_| malloc(log_uniform(&mut rng, 16, 4096)));
        survivors.extend(probe.call_all(small)?.iter().map(|call| call.block));
        let grown = probe.call_all([realloc(block, size)])?[0];
        assert_eq!((grown.block, grown.usable), (block, size));
        block = grown.block;
    }
    survivors.push(block);
    probe.expect_only(survivors)
}

fn a_large_block_shrinks_in_place_and_moves_if_it_must(device: &Device) -> Result<()> {
    let probe = Probe::new(device, 16 * MIB)?;
    let first = probe.call(malloc(4 * MIB))?;
    assert_eq!(probe.call(realloc(first, MIB))?, first);
    assert_eq!(probe.heap.stats()?.live_bytes, MIB);
    let next = probe.call(malloc(2 * MIB))?;
    assert_eq!(next, first + MIB);
    let moved = probe.call(realloc(first, MIB + 1))?;
    ensure!(moved > next, "{moved:#x}");
    probe.expect_only(vec![next, moved])
}

fn the_peak_outlasts_the_blocks(device: &Device) -> Result<()> {
    let probe = Probe::new(device, 16 * MIB)?;
    probe.free_all(&probe.malloc_all(MIB, 5)?)?;
    let kept = probe.malloc_all(MIB, 2)?;
    let stats = probe.heap.stats()?;
    assert_eq!((stats.peak_bytes, stats.mapped_bytes), (5 * MIB, 16 * MIB));
    probe.expect_only(kept)
}
