//! The arena, and collective allocation from it and from the heap.

use anyhow::{Result, ensure};
use slabheap::{Arena, Device, Error, Grid, Space};
use slabheap_device::Dim3;
use slabheap_kernels::probe::calls::Call;

use crate::Case;
use crate::probe::{MIB, Probe};

pub const CASES: &[Case] = cases![
    blocks_are_packed_from_the_base,
    blocks_are_aligned_only_as_asked,
    it_lies_over_foreign_memory_at_any_alignment,
    it_fills_exactly_and_refuses_the_rest,
    collectives_share_one_block_in_partial_warps_too,
];

fn alloc(size: u64, align: u64) -> Call {
    Call {
        function: Call::ALLOC,
        size,
        align,
        ..Call::default()
    }
}

/// The calls that got a block, in order of address, having checked that none overlap.
fn granted(probe: &Probe, calls: impl IntoIterator<Item = Call>) -> Result<Vec<Call>> {
    let mut calls = probe.call_all(calls)?;
    calls.retain(|call| call.block != 0);
    calls.sort_by_key(|call| call.block);
    ensure!(
        calls.is_sorted_by(|a, b| a.block + a.size <= b.block),
        "blocks overlap"
    );
    ensure!(
        calls
            .iter()
            .all(|call| call.block.is_multiple_of(call.align)),
        "a block is misaligned"
    );
    Ok(calls)
}

fn blocks_are_packed_from_the_base(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, MIB)?;
    let calls = granted(&probe, (0..5000).map(|thread| alloc(1 + thread % 7, 1)))?;
    assert_eq!((calls.len(), calls[0].block), (5000, probe.arena.base()));
    assert_eq!(
        probe.arena.used()? as u64,
        calls.iter().map(|call| call.size).sum::<u64>()
    );
    probe.arena.reset()?;
    assert_eq!(probe.call(alloc(1, 1))?, probe.arena.base());
    Ok(())
}

fn it_lies_over_foreign_memory_at_any_alignment(device: &Device) -> Result<()> {
    let theirs = device.buffer::<u8>(Space::Device, 1024)?;
    let base = theirs.address() + 3;
    let mut probe = Probe::new(device, MIB)?;
    // SAFETY: the owner keeps the memory, and nothing else uses it.
    probe.arena = Arena::over(unsafe { device.buffer_from_raw(base, 1000, theirs) }?)?;
    assert_eq!(probe.arena.size(), 989);
    assert_eq!(probe.call(alloc(989, 1))?, base);
    assert_eq!(probe.arena.used()?, 989);
    Ok(())
}

fn blocks_are_aligned_only_as_asked(device: &Device) -> Result<()> {
    let mut probe = Probe::new(device, MIB)?;
    let base = probe.arena.base();
    for (size, align, offset) in [(1, 256, 0), (1, 1, 1), (3, 4, 4), (1, 1, 7), (9, 64, 64)] {
        assert_eq!(probe.call(alloc(size, align))?, base + offset);
    }
    assert_eq!(probe.arena.alloc(1, 1)?, Some(base + 73));
    assert_eq!(
        granted(
            &probe,
            (0..3000).map(|thread| alloc(1 + thread % 40, 1 << (thread % 7)))
        )?
        .len(),
        3000
    );
    Ok(())
}

fn it_fills_exactly_and_refuses_the_rest(device: &Device) -> Result<()> {
    let probe = Probe::new(device, MIB)?;
    assert!(
        granted(
            &probe,
            [
                alloc(0, 1),
                alloc(MIB + 1, 1),
                alloc(u64::MAX, 8),
                alloc(8, 3),
                alloc(8, 1 << 63)
            ]
        )?
        .is_empty()
    );
    assert_eq!(
        granted(&probe, vec![alloc(1000, 8); 2000])?.len() as u64,
        MIB / 1000
    );
    assert_ne!(probe.call(alloc(MIB % 1000, 1))?, 0);
    assert_eq!(
        (probe.call(alloc(1, 1))?, probe.arena.used()? as u64),
        (0, MIB)
    );
    assert!(matches!(
        probe.arena.read::<u8>(probe.arena.base() + MIB, 1),
        Err(Error::Outside { .. })
    ));
    Ok(())
}

fn collectives_share_one_block_in_partial_warps_too(device: &Device) -> Result<()> {
    let warp = device.warp_width() as usize;
    for shape in [(1, 1, 1), (5, 1, 1), (7, 3, 5), (16, 16, 1)].map(Dim3::from) {
        let threads = shape.volume() as usize;
        for (function, sharing) in [
            (Call::MALLOC_BLOCK, threads),
            (Call::ALLOC_BLOCK, threads),
            (Call::MALLOC_WARP, warp),
            (Call::ALLOC_WARP, warp),
        ] {
            let probe = Probe::new(device, MIB)?;
            // Three fit. Only the first thread's size counts.
            let size = |index: usize| {
                if (index % threads).is_multiple_of(sharing) {
                    300_000
                } else {
                    0
                }
            };
            let calls: Vec<_> = (0..threads * 5)
                .map(|index| Call {
                    function,
                    ..alloc(size(index), 4)
                })
                .collect();
            let calls = probe.call_in(Grid::new(5, shape), &probe.heap, &calls)?;
            let mut blocks = Vec::new();
            for group in calls
                .chunks(threads)
                .flat_map(|block| block.chunks(sharing))
            {
                ensure!(
                    group.iter().all(|call| call.block == group[0].block),
                    "a group of {shape:?} disagrees"
                );
                blocks.extend(Some(group[0].block).filter(|&block| block != 0));
            }
            blocks.sort_unstable();
            ensure!(
                blocks.len() == 3 && blocks.is_sorted_by(|a, b| a + 300_000 <= *b),
                "{shape:?} got {blocks:x?}"
            );
        }
    }
    Ok(())
}
