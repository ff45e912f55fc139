//! A heap that takes no size.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use slabheap::{Backend, Device, Error, Grid, Obstacle, Space};
use slabheap_kernels::probe::calls::{Call, make_calls};

use crate::probe::{GIB, KIB, MIB, Probe, free, malloc, plan, scaled};
use crate::{Case, skip};

pub const CASES: &[Case] = cases![
    one_kernel_grows_it_and_trim_gives_the_memory_back,
    a_large_heap_holds_little_more_than_is_live,
    null_comes_only_at_the_limit,
    null_comes_when_the_device_is_full_and_not_once_it_has_room,
    trimming_spares_live_blocks_and_the_gaps_fill_again,
    a_free_of_an_unmapped_address_is_harmless,
    reserving_maps_ahead_and_a_reset_keeps_it,
    limits_out_of_range_are_refused,
    a_graph_grows_it,
    the_wait_for_a_silent_host_ends,
    on_hip_it_grows_between_launches,
];

/// What a heap with no limit may start with: one segment, and tables for a whole card.
const NEW: u64 = 32 * MIB;

fn growing(device: &Device, limit: Option<u64>) -> Result<Probe> {
    if device.backend() == Backend::Hip {
        skip("HIP cannot grow a heap under a kernel")?;
    }
    let heap = match limit {
        Some(limit) => device.growing_heap_up_to(limit as usize),
        None => device.growing_heap(),
    };
    Probe::on(device, heap?)
}

fn mapped(probe: &Probe) -> Result<u64> {
    Ok(probe.heap.stats()?.mapped_bytes)
}

fn one_kernel_grows_it_and_trim_gives_the_memory_back(device: &Device) -> Result<()> {
    let probe = growing(device, None)?;
    ensure!(mapped(&probe)? <= NEW, "it starts with {}", mapped(&probe)?);
    let threads = scaled(device, 100_000, 1000);
    for (min, max) in [(16, 4096), (64, 64), (5000, 300_000), (600_000, 900_000)] {
        let threads = if min > 4096 { threads / 10 } else { threads };
        let tally = probe.trade(threads, plan(min, max, 3, threads))?;
        assert_eq!(tally.nulls, 0, "{min}..{max} B");
    }
    let grown = probe.heap.stats()?;
    ensure!(
        grown.peak_bytes > NEW && grown.mapped_bytes > grown.peak_bytes,
        "{grown}"
    );
    let returned = probe.heap.trim()?;
    assert_eq!(mapped(&probe)?, grown.mapped_bytes - returned);
    ensure!(mapped(&probe)? <= NEW, "it keeps {}", mapped(&probe)?);
    probe.expect_empty()
}

fn a_large_heap_holds_little_more_than_is_live(device: &Device) -> Result<()> {
    for size in [scaled(device, 4 * KIB, 128 * KIB), 3 * MIB] {
        let probe = growing(device, None)?;
        let mut live = Vec::new();
        for bytes in [GIB, GIB / 4, GIB / 4] {
            live.extend(probe.malloc_all(size, bytes.div_ceil(size) as usize)?);
            let stats = probe.heap.stats()?;
            ensure!(
                stats.failed_requests == 0 && stats.mapped_bytes * 4 <= stats.live_bytes * 5,
                "{stats}"
            );
        }
        probe.expect_only(live)?;
    }
    Ok(())
}

fn null_comes_only_at_the_limit(device: &Device) -> Result<()> {
    let limit = 64 * MIB;
    let probe = growing(device, Some(limit))?;
    assert_eq!(probe.call(malloc(limit))?, 0);
    // Longer than what is left to map, so it needs the pages that the heap started with too.
    let whole = probe.call(malloc(limit - 6 * MIB))?;
    ensure!(whole != 0, "{}", probe.heap.stats()?);
    probe.expect_only(vec![whole])?;

    probe.heap.trim()?;
    let blocks = probe.malloc_all(32 * KIB, 4096)?;
    let stats = probe.heap.stats()?;
    ensure!(
        stats.live_bytes == limit - 4 * MIB && stats.mapped_bytes <= limit,
        "{stats}"
    );
    assert_eq!(stats.obstacle, Some(Obstacle::Limit { bytes: limit }));
    probe.expect_only(blocks)
}

fn null_comes_when_the_device_is_full_and_not_once_it_has_room(device: &Device) -> Result<()> {
    if scaled(device, false, true) {
        return skip("other tests share the simulated device's memory");
    }
    let probe = growing(device, None)?;
    // The driver takes memory for a kernel at its first launch.
    probe.call(malloc(0))?;
    let ahead = probe.heap.stats()?.mapped_bytes;
    let ballast = device.memory_info()?.free - 300 * MIB as usize;
    let ballast = device.buffer_with_capacity::<u8>(Space::Device, ballast)?;
    let mut blocks = probe.malloc_all(64 * KIB, 8192)?;
    let stats = probe.heap.stats()?;
    ensure!(
        (250 * MIB..320 * MIB + ahead).contains(&stats.live_bytes),
        "{stats}"
    );
    assert_eq!(stats.obstacle, Some(Obstacle::DeviceFull));
    drop(ballast);
    let more = probe.malloc_all(64 * KIB, 8192)?;
    assert_eq!(more.len(), 8192);
    blocks.extend(more);
    probe.expect_only(blocks)
}

fn trimming_spares_live_blocks_and_the_gaps_fill_again(device: &Device) -> Result<()> {
    let probe = growing(device, Some(512 * MIB))?;
    let mut kept = Vec::new();
    for (round, size) in (1..).zip([48 * KIB, 2 * MIB, 4000, 100 * KIB]) {
        let count = (200 * MIB / size).min(scaled(device, u64::MAX, 2000));
        let stamped = Call {
            stamp: round,
            ..malloc(size)
        };
        let mut calls = probe.call_all((0..count).map(|_| stamped))?;
        ensure!(
            calls.iter().all(|call| call.block != 0),
            "null for {size} B"
        );
        calls.sort_by_key(|call| call.block);
        kept.extend([calls.remove(0), calls.remove(calls.len() - 1)]);
        probe.call_all(calls.iter().map(|call| free(call.block)))?;
        let returned = probe.heap.trim()?;
        ensure!(round > 1 || returned > 32 * MIB, "it gave back {returned}");
        assert_eq!(probe.heap.trim()?, 0);
        probe.heap.check()?;
        for call in &kept {
            assert_eq!(
                probe.read(call.block + call.size - 1, 1)?,
                [call.stamp as u8]
            );
        }
    }
    probe.expect_only(kept.iter().map(|call| call.block).collect())
}

fn a_free_of_an_unmapped_address_is_harmless(device: &Device) -> Result<()> {
    let mut probe = growing(device, None)?;
    let wild = probe.heap.base() + probe.heap.size() as u64 - 64 * KIB;
    ensure!(probe.free_all(&[wild]).is_err(), "it was not reported");
    probe.heap.forget_bad_frees()?;
    probe.expect_empty()
}

fn reserving_maps_ahead_and_a_reset_keeps_it(device: &Device) -> Result<()> {
    let mut probe = Probe::on(device, device.growing_heap_up_to(600 * MIB as usize)?)?;
    probe.heap.reserve(400 * MIB as usize)?;
    let reserved = mapped(&probe)?;
    assert_eq!(
        probe.heap.stats()?.free_bytes.max(400 * MIB),
        probe.heap.stats()?.free_bytes
    );
    assert_eq!(probe.malloc_all(MIB, 100)?.len(), 100);
    let stats = probe.heap.stats()?;
    assert_eq!(
        (stats.mapped_bytes, stats.peak_bytes),
        (reserved, 100 * MIB)
    );
    probe.heap.reset()?;
    assert_eq!(
        (mapped(&probe)?, probe.heap.stats()?.peak_bytes),
        (reserved, 0)
    );
    let refusal = probe.heap.reserve(600 * MIB as usize);
    ensure!(
        matches!(refusal, Err(Error::OutOfMemory { .. })),
        "{refusal:?}"
    );
    probe.expect_empty()
}

fn limits_out_of_range_are_refused(device: &Device) -> Result<()> {
    for limit in [0, 8 * MIB - 1, 512 * GIB + 1] {
        let refusal = device.growing_heap_up_to(limit as usize);
        ensure!(
            matches!(refusal, Err(Error::HeapSize { .. })),
            "{refusal:?}"
        );
    }
    let probe = Probe::on(device, device.growing_heap_up_to(8 * MIB as usize)?)?;
    probe.expect_only(vec![probe.call(malloc(4 * MIB))?])
}

fn a_graph_grows_it(device: &Device) -> Result<()> {
    let (probe, stream) = (growing(device, None)?, device.stream()?);
    let mut calls = device.buffer_from(Space::Device, &[malloc(MIB); 64])?;
    let kernel = probe.module.kernel(make_calls)?;
    let arguments = (&probe.heap, &probe.heap, &probe.arena, &mut calls, 64);
    // SAFETY: the calls only allocate, and nothing else uses them during a replay.
    unsafe {
        let graph = stream.capture(|stream| kernel.launch(stream, Grid::new(1, 64), arguments))?;
        (0..3).try_for_each(|_| graph.launch(&stream))?;
    }
    assert_eq!(probe.heap.stats()?.live_bytes, 192 * MIB);
    Ok(probe.heap.check()?)
}

fn the_wait_for_a_silent_host_ends(device: &Device) -> Result<()> {
    if scaled(device, true, false) {
        return skip("only the CPU back end's host can be silenced");
    }
    let probe = growing(device, None)?;
    // SAFETY: the link lives as long as the heap.
    let serve = unsafe { &(*probe.heap.handle().link()).serve };
    let function = serve.swap(0, Relaxed);
    assert_eq!(probe.call(malloc(8 * MIB))?, 0);
    assert_eq!(probe.heap.stats()?.obstacle, Some(Obstacle::TimedOut));
    serve.store(function, Relaxed);
    let block = probe.call(malloc(8 * MIB))?;
    ensure!(block != 0, "{}", probe.heap.stats()?);
    probe.expect_only(vec![block])
}

fn on_hip_it_grows_between_launches(device: &Device) -> Result<()> {
    if device.backend() != Backend::Hip {
        return skip("only HIP waits for a launch");
    }
    let probe = Probe::on(device, device.growing_heap()?)?;
    let size = probe.heap.stats()?.free_bytes + MIB;
    assert_eq!(probe.call(malloc(size))?, 0);
    assert_eq!(
        probe.heap.stats()?.obstacle,
        Some(Obstacle::BetweenLaunches)
    );
    let block = probe.call(malloc(size))?;
    ensure!(block != 0, "{}", probe.heap.stats()?);
    probe.expect_only(vec![block])?;
    ensure!(probe.heap.trim()? >= size, "{}", probe.heap.stats()?);
    probe.expect_empty()
}
