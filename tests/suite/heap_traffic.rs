//! The heap with frees in flight.

use anyhow::{Context, Result, ensure};
use slabheap::{Device, Grid, Scheduling, Simulation, Space};
use slabheap_kernels::audit::Tally;
use slabheap_kernels::probe::traffic::{Trade, trade};
use slabheap_kernels::random::Sizes;

use crate::machine::simulation_like;
use crate::probe::{GIB, KIB, MIB, Probe, plan, scaled};
use crate::{Case, KERNELS, skip};

pub const CASES: &[Case] = cases![
    churn_under_half_the_heap_gets_no_null,
    threads_that_retry_on_null_all_finish,
    slabs_change_class_under_traffic,
    a_class_that_has_shrunk_gives_its_pages_back,
    any_block_shape_works,
    modules_streams_and_graphs_share_a_heap,
    seeded_interleavings_keep_every_invariant,
];

fn churn_under_half_the_heap_gets_no_null(device: &Device) -> Result<()> {
    let heaps = scaled(
        device,
        &[16 * MIB, 64 * MIB, 256 * MIB, 1024 * MIB][..],
        &[16 * MIB],
    );
    // Sizes, and the bytes that a live block takes on average, with a margin for luck.
    let mixes = [
        (64, 64, 64),
        (16, 512, 160),
        (16, 4096, 850),
        (1025, 1025, 1025),
        (4097, 4097, 4097),
        (2000, 40_000, 14_000),
        (65_537, 65_537, 65_537),
    ];
    for &heap in heaps {
        let probe = Probe::new(device, heap)?;
        for &(min, max, mean) in &mixes[scaled(device, 0, 2)..] {
            for alike_bits in [0, 5] {
                // A thread holds one block, and the table the rest.
                let blocks = (heap / 2 / mean) as u32 * if alike_bits == 0 { 10 } else { 7 } / 10;
                let threads =
                    (blocks / 2).min(scaled(device, 1 << 17, 512)) / probe.block * probe.block;
                let threads = threads.max(probe.block);
                let Some(table) = blocks.checked_sub(threads) else {
                    continue;
                };
                let steps = table / threads * scaled(device, 8, 2) + scaled(device, 20, 2);
                let tally = probe.trade(
                    threads,
                    Trade {
                        alike_bits,
                        ..plan(min, max, steps, table)
                    },
                )?;
                ensure!(
                    tally.nulls == 0,
                    "{min}..{max} B in {heap} B, alike by {alike_bits} bits: {tally:?}"
                );
            }
        }
    }
    Ok(())
}

fn threads_that_retry_on_null_all_finish(device: &Device) -> Result<()> {
    let (heap, threads, size) = scaled(device, (MIB, 270_080, 64), (64 * KIB, 4096, 256));
    let tally = Probe::new(device, heap)?.trade(
        threads,
        Trade {
            retry: 1,
            ..plan(size, size, 1, 0)
        },
    )?;
    assert_eq!(tally.blocks, u64::from(threads));
    Ok(())
}

fn slabs_change_class_under_traffic(device: &Device) -> Result<()> {
    let (heap, threads) = scaled(device, (32 * MIB, 65_536), (256 * KIB, 512));
    let probe = Probe::new(device, heap)?;
    let sizes = [16, 48, 256, 4096].map(|size| Sizes::new(size, size));
    for (alike_bits, table) in [(31, 0), (5, threads), (0, threads / 8)] {
        let tally = probe.trade(
            threads,
            Trade {
                sizes,
                alike_bits,
                ..plan(16, 16, 16, table)
            },
        )?;
        ensure!(
            tally.blocks > 0 && tally.blocks + tally.nulls == u64::from(threads) * 16,
            "{tally:?}"
        );
    }
    Ok(())
}

/// Blocks never move, so only the choice of holes can empty its slabs.
fn a_class_that_has_shrunk_gives_its_pages_back(device: &Device) -> Result<()> {
    let (heap, size) = (256 * KIB, 32);
    let probe = Probe::new(device, heap)?;
    let mut live = probe.malloc_all(size, 6400)?;
    let mut rng = fastrand::Rng::with_seed(0);
    rng.shuffle(&mut live);
    probe.free_all(&live.split_off(1280))?;
    let footprint = || anyhow::Ok(heap - probe.heap.stats()?.free_bytes);
    let before = footprint()?;
    // Once half of the heap is free it spends pages on speed, so the footprint rises and falls.
    let mut least = before;
    for _ in 0..80 {
        rng.shuffle(&mut live);
        probe.free_all(&live.split_off(640))?;
        live.extend(probe.malloc_all(size, 640)?);
        least = least.min(footprint()?);
    }
    let needed = live.len() as u64 * size;
    ensure!(
        least < before * 2 / 3,
        "{needed} B took {before} B, and never less than {least}"
    );
    probe.expect_only(live)
}

fn any_block_shape_works(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, 64 * MIB)?;
    for block in [1, 3, 33, 65, 500] {
        probe.block = block;
        assert_eq!(
            probe.trade(block * 3, plan(16, 9000, 4, 50))?.blocks,
            u64::from(block) * 12
        );
    }
    Ok(())
}

fn modules_streams_and_graphs_share_a_heap(device: &Device) -> Result<()> {
    let probe = Probe::new(device, 256 * MIB)?;
    let (threads, plan) = (scaled(device, 8192, 128), plan(16, 4096, 5, 1000));
    let table = device.buffer::<u64>(Space::Device, 1000)?;
    let tally = device.buffer::<Tally>(Space::Device, 1)?;
    let mut replays = Vec::new();
    for module in [probe.module.clone(), device.load(&KERNELS)?] {
        let (kernel, stream) = (module.kernel(trade)?, device.stream()?);
        // Raw pointers, or the launches would be put in order.
        let arguments = (
            &probe.heap,
            table.as_ptr().cast_mut(),
            plan,
            tally.as_ptr().cast_mut(),
        );
        // SAFETY: the table and the tally are shared through atomics, and outlive the launches.
        let graph = stream.capture(|stream| unsafe {
            kernel.launch(stream, Grid::covering(threads, 128), arguments)
        })?;
        replays.push((graph, stream));
    }
    for (graph, stream) in replays.iter().cycle().take(8) {
        // SAFETY: as above.
        unsafe { graph.launch(stream) }?;
    }
    device.synchronize()?;
    let tally = tally.to_vec()?[0];
    assert_eq!((tally.blocks, tally.overlaps), (threads * 5 * 8, 0));
    probe.expect_only(table.to_vec()?)
}

/// `SLABHEAP_INTERLEAVINGS` asks for more than the default.
fn seeded_interleavings_keep_every_invariant(device: &Device) -> Result<()> {
    let Some(simulation) = simulation_like(device) else {
        return skip("only the CPU back end has seeds");
    };
    let count: u64 =
        std::env::var("SLABHEAP_INTERLEAVINGS").map_or(Ok(2000), |count| count.parse())?;
    for seed in 0..count {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scheduling = if rng.bool() {
            Scheduling::Lockstep
        } else {
            Scheduling::Independent
        };
        let simulation = Simulation {
            seed,
            scheduling,
            multiprocessors: [1, 2, 4, 132][rng.usize(..4)],
            erratic_ids: rng.bool(),
            ..simulation.clone()
        };
        interleave(&Device::simulated(simulation), &mut rng)
            .with_context(|| format!("interleaving {seed}"))?;
    }
    Ok(())
}

fn interleave(device: &Device, rng: &mut fastrand::Rng) -> Result<()> {
    // Tiny heaps, and some that a large block makes tiny. Those have long slabs, many shards, or
    // grouped pages. One grows, which a large block makes it do soon.
    let heap = [64 * KIB, 64 * KIB, 128 * KIB, 4 * MIB, 32 * MIB, 2 * GIB, 0][rng.usize(..7)];
    let (mut probe, room) = match heap {
        0 => (
            Probe::on(device, device.growing_heap_up_to(16 * MIB as usize)?)?,
            4 * MIB,
        ),
        1..MIB => (Probe::new(device, heap)?, heap),
        _ => (Probe::new(device, heap)?, (heap / 32).min(4 * MIB)),
    };
    let free = probe.heap.stats()?.free_bytes;
    let ballast = probe.call(crate::probe::malloc(match heap {
        0 => free - 256 * KIB,
        _ => free.saturating_sub(room),
    }))?;
    probe.block = [1, 2, 7, 40, 70][rng.usize(..5)];
    let threads = probe.block * rng.u32(2..=(24 / probe.block).max(3));
    let largest = (room >> rng.u32(1..9)) as u32;
    let sizes = [(); 4].map(|()| {
        let min = rng.u32(16..=largest);
        Sizes::new(min, if rng.bool() { min } else { largest })
    });
    let sizes = if rng.bool() { sizes } else { [sizes[0]; 4] };
    let table = rng.u32(..threads);
    let plan = Trade {
        sizes,
        steps: rng.u32(1..5),
        table,
        retry: u32::from(table == 0),
        alike_bits: rng.u32(..2) * 6,
    };
    probe.trade_beside(threads, plan, &[ballast])?;
    probe.heap.trim()?;
    probe.expect_empty()
}
