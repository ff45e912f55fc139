//! The list workload: one kernel builds linked lists, and another frees them.

use anyhow::{Context, Result, ensure};
use slabheap::Space;
use slabheap_kernels::bench::list::{NODE_STRIDE, NODES, list_verify};

use super::Bench;
use super::allocator::Allocator;
use super::row::Measurement;
use crate::blocks::ensure_sound;

impl Bench<'_> {
    /// Builds, verifies and frees a list for each of `threads`, in a cold round and `rounds` more.
    pub fn list(&self, allocator: Allocator, threads: u32, rounds: u32) -> Result<Measurement> {
        let (rig, grid) = (self.rig, self.grid(threads));
        let (build, free) = allocator.list_kernels();
        let (build, free) = (self.module.kernel(build)?, self.module.kernel(free)?);
        let verify = rig.kernel(list_verify)?;
        let mut found = Measurement {
            requests: u64::from(threads) * u64::from(NODES),
            ..Measurement::default()
        };
        let mut heads = rig.device.buffer::<u64>(Space::Device, threads as usize)?;
        let mut spare = self.floor_memory(allocator, found.requests as usize * NODE_STRIDE)?;

        for round in 0..=rounds {
            let tally = rig.collect(|out| {
                let arguments = (
                    &self.heap, &mut heads, threads, round, &mut spare, &mut *out,
                );
                // SAFETY: there is a head for each thread, and the floor has room for each node.
                let launch = || unsafe { build.launch(&rig.stream, grid, arguments) };
                found.alloc.push(self.timer.time(launch)?);
                let grid = rig.grid_sharing(threads.into());
                // SAFETY: the lists were just built.
                Ok(unsafe { verify.launch(&rig.stream, grid, (&heads, threads, round, out)) }?)
            })?;
            // A broken list cannot be freed.
            ensure_sound(tally).context(self.settings)?;
            let lost = found.requests.abs_diff(tally.blocks + tally.nulls);
            ensure!(lost == 0, "{}: {lost} nodes are lost", self.settings);
            found.tally += tally;

            // SAFETY: the lists are intact, and are not used again.
            let launch =
                || unsafe { free.launch(&rig.stream, grid, (&self.heap, &heads, threads)) };
            found.free.push(self.timer.time(launch)?);
        }
        Ok(found)
    }
}
