//! The scratch workload: what allocating costs a kernel that relies on its L1 cache.

use anyhow::{Result, ensure};
use slabheap::Space;
use slabheap_kernels::audit::GRANULE;
use slabheap_kernels::bench::scratch::{BLOCKS, HOPS, LINKS, start};

use super::Bench;
use super::allocator::Allocator;
use super::row::Measurement;

impl Bench<'_> {
    /// Runs the kernel on `threads`, in a cold round and `rounds` more.
    pub fn scratch(&self, allocator: Allocator, threads: u32, rounds: u32) -> Result<Measurement> {
        let (rig, size, grid) = (self.rig, self.settings.size, self.grid(threads));
        let kernel = self.module.kernel(allocator.scratch_kernel())?;
        let mut links: Vec<_> = (0..LINKS).collect();
        fastrand::Rng::with_seed(2).shuffle(&mut links);
        let table = rig.device.buffer_from(Space::Device, &links)?;
        let mut ends = rig.device.buffer::<u32>(Space::Device, threads as usize)?;
        let stride = u64::from(size.max).next_multiple_of(GRANULE);
        let mut spare = self.floor_memory(allocator, threads as usize * stride as usize)?;
        let mut found = Measurement {
            requests: u64::from(threads) * u64::from(BLOCKS),
            ..Measurement::default()
        };

        for round in 0..=rounds {
            found.tally += rig.collect(|out| {
                let (heap, sizes) = (&self.heap, size.draw(round));
                let arguments = (
                    heap, &table, &mut ends, threads, sizes, &mut spare, stride, out,
                );
                // SAFETY: the links are a permutation, and each thread has an end and its stride.
                let launch = || unsafe { kernel.launch(&rig.stream, grid, arguments) };
                found.alloc.push(self.timer.time(launch)?);
                Ok(())
            })?;
        }

        let expected = destinations(links);
        let is_astray = |&(thread, end): &(u32, u32)| end != expected[start(thread) as usize];
        let astray = (0..).zip(ends.to_vec()?).filter(is_astray).count();
        ensure!(
            astray == 0,
            "{}: {astray} threads end at the wrong link",
            self.settings
        );
        Ok(found)
    }
}

/// Where a thread ends, for each link that it may start at.
fn destinations(mut links: Vec<u32>) -> Vec<u32> {
    const { assert!((BLOCKS * HOPS).is_power_of_two()) };
    for _ in 0..(BLOCKS * HOPS).ilog2() {
        links = links.iter().map(|&link| links[link as usize]).collect();
    }
    links
}
