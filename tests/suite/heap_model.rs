//! Random batches of calls, against a plain model of which blocks are live.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use slabheap::{Block, Device};
use slabheap_kernels::probe::calls::Call;

use crate::Case;
use crate::probe::{KIB, MIB, Probe, free, malloc, realloc};

pub const CASES: &[Case] = cases![the_heap_agrees_with_a_model];

fn the_heap_agrees_with_a_model(device: &Device) -> Result<()> {
    let mut probes = [
        Probe::new(device, 128 * KIB)?,
        Probe::new(device, MIB)?,
        Probe::new(device, 32 * MIB)?,
    ];
    for seed in 0..36 {
        let probe = &mut probes[seed % 3];
        probe.heap.reset()?;
        let mut model = Model {
            probe,
            rng: Rng::with_seed(seed as u64),
            live: BTreeMap::new(),
        };
        (0..12)
            .try_for_each(|_| model.batch())
            .with_context(|| format!("seed {seed}"))?;
        model.probe.expect_only(model.live.into_keys().collect())?;
    }
    Ok(())
}

struct Model<'a> {
    probe: &'a Probe,
    rng: Rng,
    /// The call that made each live block.
    live: BTreeMap<u64, Call>,
}

impl Model<'_> {
    fn size(&mut self) -> u64 {
        let largest = self.probe.heap.size() as u64 >> self.rng.u32(3..14);
        self.rng.u64(1..=largest)
    }

    fn batch(&mut self) -> Result<()> {
        let leaving = if self.rng.bool() {
            self.rng.usize(..=self.live.len())
        } else {
            0
        };
        let old = self
            .rng
            .choose_multiple(self.live.values().copied(), leaving);
        let mut calls = Vec::new();
        for held in &old {
            self.expect_stamp(held)?;
            self.live.remove(&held.block);
            calls.push(if self.rng.u8(..4) == 0 {
                realloc(held.block, self.size())
            } else {
                free(held.block)
            });
        }
        let common = self.size();
        for _ in 0..self.rng.usize(..150) {
            let size = if self.rng.bool() { common } else { self.size() };
            let align = if self.rng.u8(..8) == 0 {
                1 << self.rng.u32(..=16)
            } else {
                16
            };
            calls.push(Call {
                align,
                stamp: self.rng.u64(1..256),
                ..malloc(size)
            });
        }

        let mut refused = Vec::new();
        for (index, mut call) in self.probe.call_all(calls)?.into_iter().enumerate() {
            if call.function == Call::REALLOC {
                let held = old[index];
                call = if call.block == 0 {
                    held
                } else {
                    Call {
                        block: call.block,
                        usable: call.usable,
                        size: call.size.min(held.size),
                        ..held
                    }
                };
                // The stamp at the far end may have been cut off.
                call.size = call.size.min(Call::STAMP_BYTES);
            }
            if call.block != 0 {
                ensure!(
                    call.block % call.align.max(16) == 0 && call.usable >= call.size,
                    "{call:x?}"
                );
                ensure!(
                    self.live.insert(call.block, call).is_none(),
                    "{call:x?} was given twice"
                );
            } else if call.function == Call::MALLOC && call.align == 16 {
                refused.push(call.size);
            }
        }
        self.compare(if old.is_empty() { &refused } else { &[] })
    }

    fn expect_stamp(&self, call @ &Call { block, size, .. }: &Call) -> Result<()> {
        let len = size.min(Call::STAMP_BYTES);
        for start in [block, block + size - len] {
            ensure!(
                self.probe
                    .read(start, len)?
                    .iter()
                    .all(|&byte| u64::from(byte) == call.stamp),
                "{call:x?} lost its stamp"
            );
        }
        Ok(())
    }

    /// `refused` are the sizes that got null with no frees in flight.
    fn compare(&self, refused: &[u64]) -> Result<()> {
        let heap = &self.probe.heap;
        heap.check()?;
        let blocks: Vec<_> = self
            .live
            .values()
            .map(|call| Block {
                address: call.block,
                size: call.usable,
            })
            .collect();
        ensure!(
            blocks.is_sorted_by(|a, b| a.address + a.size <= b.address),
            "blocks overlap"
        );
        assert_eq!(heap.live_blocks()?, blocks);
        let stats = heap.stats()?;
        assert_eq!(
            stats.live_bytes,
            blocks.iter().map(|block| block.size).sum::<u64>()
        );
        for &size in refused {
            ensure!(
                size > stats.largest_free_run,
                "{size} B got null beside a run of {}",
                stats.largest_free_run
            );
            let class = slabheap_device::layout::Class::of(size.min(512 * KIB) as u32).size();
            let has_slot = |stats: &slabheap::ClassStats| {
                stats.size == u64::from(class) && stats.size >= size && stats.free_slots > 0
            };
            ensure!(
                !stats.classes.iter().any(has_slot),
                "{size} B got null beside a free slot"
            );
        }
        Ok(())
    }
}
