//! What each of the heap's functions promises.

use anyhow::{Result, ensure};
use slabheap::{Cause, Device, Error, Grid, Heap, Space};
use slabheap_device::layout::{Class, Placement, control};
use slabheap_kernels::probe::calls::Call;

use crate::probe::{GIB, KIB, MIB, Probe, free, malloc, realloc, scaled};
use crate::{Case, skip};

pub const CASES: &[Case] = cases![
    impossible_requests_get_null,
    every_alignment_is_served,
    realloc_keeps_contents_alignment_and_a_block_it_cannot_grow,
    zeroed_blocks_are_zero_in_dirty_memory,
    bad_frees_are_reported_and_harmless,
    two_lanes_freeing_one_block_are_caught,
    statistics_count_what_is_live,
    a_heap_lies_over_the_callers_memory_at_any_alignment,
    heaps_of_impossible_sizes_are_refused,
    lanes_of_one_warp_use_two_heaps,
    the_checker_notices_any_damaged_word,
    one_block_exceeds_four_gib,
];

fn impossible_requests_get_null(device: &Device) -> Result<()> {
    let probe = Probe::new(device, MIB)?;
    let sizes = [
        0,
        MIB,
        1 << 32,
        (1 << 32) + 16,
        1 << 44,
        u64::MAX - 7,
        u64::MAX,
    ]
    .map(malloc);
    let aligns = [0, 3, 48, 128 * KIB, 1 << 63].map(|align| Call {
        align,
        ..malloc(16)
    });
    let calls = probe.call_all(sizes.into_iter().chain(aligns).chain([free(0)]))?;
    ensure!(calls.iter().all(|call| call.block == 0), "{calls:x?}");
    let stats = probe.heap.stats()?;
    assert_eq!(
        (stats.failed_requests, stats.largest_failed_request),
        (6, u64::MAX)
    );
    probe.expect_empty()
}

fn every_alignment_is_served(device: &Device) -> Result<()> {
    for (heap, sizes) in [
        (MIB, &[1, 5000][..]),
        (16 * MIB, &[1, 100, 1100, 70_000]),
        (256 * MIB, &[1, 1100, 70_000, 600_000]),
    ] {
        let probe = Probe::new(device, heap)?;
        let requests = sizes.iter().flat_map(|&size| {
            (0..=16).map(move |shift| Call {
                align: 1 << shift,
                ..malloc(size)
            })
        });
        let calls = probe.call_all(requests)?;
        for call in &calls {
            ensure!(
                call.block != 0 && call.block % call.align.max(16) == 0 && call.usable >= call.size,
                "{call:x?}"
            );
        }
        probe.expect_only(calls.iter().map(|call| call.block).collect())?;
    }
    Ok(())
}

fn realloc_keeps_contents_alignment_and_a_block_it_cannot_grow(device: &Device) -> Result<()> {
    let probe = Probe::new(device, 8 * MIB)?;
    for align in [16, 256, 4096, 64 * KIB] {
        let mut held = probe.call_all([Call {
            align,
            stamp: 7,
            ..malloc(40)
        }])?[0];
        for _ in 0..6 {
            let Call { block, usable, .. } = held;
            assert_eq!(
                [
                    probe.call(realloc(block, usable))?,
                    probe.call(realloc(block, 40))?
                ],
                [block; 2]
            );
            assert_eq!(
                [
                    probe.call(realloc(block, 8 * MIB))?,
                    probe.call(realloc(block, 0))?
                ],
                [0; 2]
            );
            held = probe.call_all([realloc(block, usable + 1)])?[0];
            ensure!(
                held.block != 0 && held.block % align == 0 && held.usable > usable,
                "{held:x?}"
            );
            assert_eq!(probe.read(held.block, 40)?, [7; 40]);
        }
        probe.expect_only(vec![held.block])?;
    }
    probe.expect_only(vec![probe.call(realloc(0, 100))?])
}

fn zeroed_blocks_are_zero_in_dirty_memory(device: &Device) -> Result<()> {
    let probe = Probe::on(
        device,
        Heap::over(device.buffer_from(Space::Device, &vec![0xff; MIB as usize])?)?,
    )?;
    for call in probe.call_all([1, 16, 17, 1000, 70_001].map(|size| Call {
        function: Call::MALLOC_ZEROED,
        ..malloc(size)
    }))? {
        assert_eq!(
            probe.read(call.block, call.size)?,
            vec![0; call.size as usize]
        );
    }
    Ok(())
}

/// Makes the `calls`, which free `block` once too often, and checks both reports of that.
fn expect_bad_free(probe: &mut Probe, calls: &[Call], block: u64) -> Result<()> {
    let (grid, heap) = (Grid::covering(calls.len() as u64, probe.block), &probe.heap);
    let outcome = probe.launch_calls(grid, heap, calls)?;
    ensure_refused!(
        probe.device.synchronize(),
        Error::Kernel(ref failure) if failure.failed_threads == 1
            && matches!(failure.cause, Cause::BadFree { address } if address == block)
    );
    if calls[0].function == Call::REALLOC {
        ensure_eq!(outcome.to_vec()?[0].block, 0);
    }
    match probe.heap.check() {
        Err(error @ Error::BadFree { address, count: 1 }) if address == block => {
            ensure!(error.to_string().contains(&format!("{block:#x}")), error);
        }
        other => anyhow::bail!("freeing {block:#x} gave {other:?}"),
    }
    Ok(probe.heap.forget_bad_frees()?)
}

fn bad_frees_are_reported_and_harmless(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, 16 * MIB)?;
    let foreign = device.buffer::<u8>(Space::Device, 64)?;
    let [small, wide, large, freed, gone] =
        [48, 5000, MIB, 48, MIB].map(|size| probe.call(malloc(size)).unwrap());
    probe.free_all(&[freed, gone])?;
    let never_issued = small.min(freed) - 48;
    let past_last_slot = small.max(freed) + 48;
    let interior = [
        small + 1,
        small + 16,
        wide + 4096,
        large + 16,
        large + MIB / 2,
    ];
    let outside = [
        foreign.address(),
        probe.heap.base(),
        probe.heap.base() + 16 * MIB,
        16,
        u64::MAX,
    ];
    for block in [freed, gone, never_issued, past_last_slot]
        .into_iter()
        .chain(interior)
        .chain(outside)
    {
        for call in [free(block), realloc(block, 10)] {
            expect_bad_free(&mut probe, &[call], block)?;
        }
    }
    probe.expect_only(vec![small, wide, large])
}

fn two_lanes_freeing_one_block_are_caught(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, 16 * MIB)?;
    for size in [64, 8192, 100_000] {
        let blocks = probe.malloc_all(size, 40)?;
        for twin in [8, 30, 40] {
            let mut twice = probe.malloc_all(size, 40)?;
            twice.insert(twin, twice[7]);
            let calls: Vec<_> = twice.iter().copied().map(free).collect();
            expect_bad_free(&mut probe, &calls, twice[7])?;
        }
        probe.expect_only(blocks)?;
    }
    Ok(())
}

fn statistics_count_what_is_live(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, 16 * MIB)?;
    let new = probe.heap.stats()?;
    for (size, count) in [(10, 300), (1000, 20), (MIB, 2), (15 * MIB, 1)] {
        probe.malloc_all(size, count)?;
    }
    let stats = probe.heap.stats()?;
    let classes: Vec<_> = stats
        .classes
        .iter()
        .map(|class| (class.size, class.live_blocks, class.live_bytes))
        .collect();
    assert_eq!(
        classes,
        [(16, 300, 4800), (1024, 20, 20_480), (MIB, 2, 2 * MIB)]
    );
    assert_eq!(
        (stats.live_blocks, stats.live_bytes),
        (322, 4800 + 20_480 + 2 * MIB)
    );
    assert_eq!(
        (stats.failed_requests, stats.largest_failed_request),
        (1, 15 * MIB)
    );
    let spare: u64 = stats
        .classes
        .iter()
        .map(|class| class.free_slots * class.size)
        .sum();
    assert_eq!(stats.free_bytes + stats.live_bytes + spare, new.free_bytes);
    assert_eq!(probe.call(malloc(stats.largest_free_run + 1))?, 0);
    assert_ne!(probe.call(malloc(stats.largest_free_run))?, 0);
    probe.heap.reset()?;
    assert_eq!(probe.heap.stats()?, new);
    probe.expect_empty()
}

fn a_heap_lies_over_the_callers_memory_at_any_alignment(device: &Device) -> Result<()> {
    for (space, start) in [
        (Space::Device, 256),
        (Space::Device, 1),
        (Space::Managed, 4099),
    ] {
        let range = start..start + MIB as usize;
        let memory = device.buffer_from(space, &vec![0xa5; range.end + 100])?;
        let probe = Probe::on(device, Heap::within(memory, range.clone())?)?;
        let calls = probe.call_all(vec![
            Call {
                stamp: 1,
                ..malloc(1024)
            };
            1024
        ])?;
        let blocks: Vec<_> = calls
            .iter()
            .map(|call| call.block)
            .filter(|&block| block != 0)
            .collect();
        ensure!(
            blocks.len() > 950 && blocks.iter().all(|block| block % 1024 == 0),
            "{} blocks",
            blocks.len()
        );
        probe.expect_only(blocks)?;
        // SAFETY: all of it was written.
        let bytes = unsafe { probe.heap.memory() }.to_vec()?;
        ensure!(
            bytes[..start]
                .iter()
                .chain(&bytes[range.end..])
                .all(|&byte| byte == 0xa5),
            "the heap strayed"
        );
    }
    Ok(())
}

fn heaps_of_impossible_sizes_are_refused(device: &Device) -> Result<()> {
    for size in [0, 1, 65_535, 1 << 40, usize::MAX] {
        assert!(
            matches!(device.heap(size), Err(Error::HeapSize { .. })),
            "{size}"
        );
    }
    assert!(matches!(
        Heap::over(device.buffer(Space::Pinned, MIB as usize)?),
        Err(Error::Unsupported(_))
    ));
    Ok(())
}

fn lanes_of_one_warp_use_two_heaps(device: &Device) -> Result<()> {
    let (probe, other) = (Probe::new(device, MIB)?, Probe::new(device, MIB)?);
    let call = |lane: usize| Call {
        function: [Call::MALLOC, Call::MALLOC_OTHER][lane % 2],
        ..malloc([64, 64, 9000][lane % 3])
    };
    let calls = probe.call_in(
        Grid::new(8, 128),
        &other.heap,
        &(0..1024).map(call).collect::<Vec<_>>(),
    )?;
    probe.expect_only(calls.iter().step_by(2).map(|call| call.block).collect())?;
    other.expect_only(
        calls
            .iter()
            .skip(1)
            .step_by(2)
            .map(|call| call.block)
            .collect(),
    )
}

/// A heap of 1 MiB, its placement, and its metadata words for the test to damage.
fn exposed_heap(device: &Device) -> Result<(Probe, Placement, *mut u64)> {
    if scaled(device, true, false) {
        skip("it writes to the heap's memory from the host")?;
    }
    let probe = Probe::new(device, MIB)?;
    let place = Placement::new(probe.heap.base(), MIB, device.multiprocessors()).unwrap();
    let words = (probe.heap.base() + place.metadata) as *mut u64;
    Ok((probe, place, words))
}

fn the_checker_notices_any_damaged_word(device: &Device) -> Result<()> {
    let (probe, place, words) = exposed_heap(device)?;
    let blocks = probe.malloc_all(64, 200)?;
    probe.free_all(&blocks[..50])?;
    let Placement { layout, data, .. } = place;
    let (page, class) = (
        ((blocks[60] - probe.heap.base() - data) >> layout.page_shift()) as u32,
        Class::of(64),
    );
    let pool = [
        layout.pool(0),
        control::USAGE,
        control::CAPACITY,
        control::LARGE_CENSUS,
    ];
    let slab = [
        layout.page(page),
        layout.page(0),
        layout.row(page, 0),
        layout.row(0, 0),
        layout.hole_count(class, page),
    ];
    let others = [0, control::GATE, layout.cursor(class.number())];
    let damages = (others.into_iter().chain(pool).chain(slab)).map(|word| (word, 1 << 32));
    // The high half of this word is a hint, which may hold anything.
    for (word, bit) in damages.chain([(layout.slab_length(class), 2)]) {
        // SAFETY: the CPU back end's memory is the host's, and no kernel is running.
        let flip = || unsafe { *words.add(word as usize) ^= bit };
        flip();
        assert!(
            matches!(probe.heap.check(), Err(Error::Corrupt(_))),
            "word {word}"
        );
        flip();
    }
    probe.expect_only(blocks[50..].to_vec())
}

fn one_block_exceeds_four_gib(device: &Device) -> Result<()> {
    if device.total_memory() < 6 * GIB as usize {
        return skip("needs 6 GiB");
    }
    let probe = Probe::new(device, 5 * GIB)?;
    let call = probe.call_all([Call {
        stamp: 9,
        ..malloc(4 * GIB + 100)
    }])?[0];
    ensure!(call.usable > 4 * GIB, "{call:x?}");
    assert_eq!(probe.read(call.block + 4 * GIB + 99, 1)?, [9]);
    probe.expect_only(vec![call.block, probe.call(malloc(16))?])
}
