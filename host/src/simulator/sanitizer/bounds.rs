//! Whether a thread may touch an address at all.

use std::ops::Range;
use std::sync::Arc;

use slabheap_device::sanitizer::Caller;

use super::Witness;
use super::blocks::{self, Known};
use super::turn::Watch;
use crate::simulator::frames::FRAME_RECORD;
use crate::simulator::{Memory, Target};

/// An access this near to a buffer or an array is taken to be meant for it.
const NEAR: usize = 1024;

/// Memory that a driver has allocated.
pub(crate) struct Allocation {
    pub bytes: Range<usize>,
    /// Whether the host can write it while kernels run.
    pub is_shared_with_host: bool,
}

/// Gives the last allocation that starts at or before an address, and the next one.
pub(crate) type Neighbours = fn(usize) -> [Option<Allocation>; 2];

type Verdict<T> = Result<T, Target<Arc<Witness>>>;

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Watch<'_> {
    /// The kind of memory that all of `bytes` are in, or else what they are in instead.
    pub(super) fn memory_of(
        &mut self,
        here: Caller,
        bytes: &Range<usize>,
        writes: bool,
    ) -> Verdict<Memory> {
        if self.stack.contains(&bytes.start) {
            return self
                .check_stack(here, bytes, writes)
                .map(|()| Memory::Private);
        }
        let (allowed, generation) = &mut self.thread.allowed;
        if *generation != self.sanitizer.generation {
            (*allowed, *generation) = (Default::default(), self.sanitizer.generation);
        }
        let holds = |range: &Range<usize>| range.start <= bytes.start && bytes.end <= range.end;
        if let Some((_, memory)) = allowed.iter().find(|(range, _)| holds(range)) {
            return Ok(*memory);
        }
        let (range, memory) = self.range_at(bytes.start)?;
        // A growing heap is made of allocations that adjoin.
        let mut end = range.end;
        while end < bytes.end {
            end = self.range_at(end)?.0.end;
        }
        self.thread.allowed.0.rotate_right(1);
        self.thread.allowed.0[0] = (range, memory);
        Ok(memory)
    }

    fn check_stack(&mut self, here: Caller, bytes: &Range<usize>, writes: bool) -> Verdict<()> {
        let mut frames = self.frames(here).map(|it| it.frame);
        let top = *self.thread.top.get_or_insert_with(|| {
            // Elsewhere a frame's locals may lie above its record.
            let kernel = frames
                .clone()
                .last()
                .filter(|_| cfg!(target_arch = "x86_64"));
            kernel.unwrap_or(self.stack.end)
        });
        let mut next_record = || frames.find(|frame| bytes.start < frame + FRAME_RECORD);
        let smashes = writes && next_record().is_some_and(|frame| frame < bytes.end);
        match (&raw const top).addr() <= bytes.start && bytes.end <= top && !smashes {
            true => Ok(()),
            false => Err(Target::OffStack),
        }
    }

    /// A range around `address` that the thread may touch.
    fn range_at(&self, address: usize) -> Verdict<(Range<usize>, Memory)> {
        let own = (self.shared.arrays()).map(|array| (array, Memory::Shared));
        let mut own = own.chain([
            (self.run.entry.image(), Memory::Static),
            (self.parameters.clone(), Memory::Private),
        ]);
        if let Some(found) = own.find(|(range, _)| range.contains(&address)) {
            return Ok(found);
        }
        let gap = match blocks::at(address) {
            Known::Block(block) if block.free.is_none() && block.bytes.contains(&address) => {
                return Ok((block.bytes, Memory::Heap));
            }
            Known::Block(block) => {
                return Err(Target::Block {
                    bytes: block.bytes,
                    allocation: block.allocation,
                    free: block.free,
                });
            }
            Known::Nothing(gap) => gap,
        };
        let neighbours = (self.sanitizer.allocations)(address);
        if let Some(it) = neighbours[0]
            .as_ref()
            .filter(|it| it.bytes.contains(&address))
        {
            let memory = if it.is_shared_with_host {
                Memory::Host
            } else {
                Memory::Global
            };
            return Ok((overlap(&it.bytes, &gap), memory));
        }
        if self.reaches_pageable_memory {
            return Ok((address..address + 1, Memory::Host));
        }

        let distance = |range: &Range<usize>| {
            range
                .start
                .abs_diff(address)
                .min(range.end.abs_diff(address))
        };
        let arrays = self
            .shared
            .arrays()
            .map(|it| (distance(&it), Target::Shared(it)));
        let buffers = neighbours.into_iter().flatten();
        let buffers = buffers.map(|it| (distance(&it.bytes), Target::Buffer(it.bytes)));
        let near = arrays
            .chain(buffers)
            .filter(|&(distance, _)| distance < NEAR);
        Err(near
            .min_by_key(|&(distance, _)| distance)
            .map_or(Target::Nothing, |(_, target)| target))
    }
}
