//! Times kernels with device events.

use std::time::Duration;

use anyhow::Result;
use slabheap::{Event, Grid, Kernel};
use slabheap_kernels::bench;

use crate::blocks::Rig;

/// About 100 us: long enough for the host to queue an event, a kernel and an event behind it.
const HEAD_START_CYCLES: u64 = 200_000;

/// About 20 ms: long enough for an idle GPU to raise its clocks.
const WAKE_CYCLES: u64 = 40_000_000;

pub struct Timer<'a> {
    rig: &'a Rig,
    spin: Kernel<(u64,)>,
    start: Event,
    end: Event,
}

impl<'a> Timer<'a> {
    pub fn new(rig: &'a Rig) -> Result<Self> {
        Ok(Self {
            rig,
            spin: rig.kernel(bench::spin)?,
            start: rig.device.event()?,
            end: rig.device.event()?,
        })
    }

    fn spin(&self, blocks: u32, cycles: u64) -> Result<()> {
        if !self.rig.is_simulated() {
            let grid = Grid::new(blocks, 256);
            // SAFETY: the kernel touches no memory.
            unsafe { self.spin.launch(&self.rig.stream, grid, (cycles,)) }?;
        }
        Ok(())
    }

    pub fn wake_clocks(&self) -> Result<()> {
        self.spin(self.rig.device.multiprocessors(), WAKE_CYCLES)?;
        self.time(|| Ok(())).map(drop)
    }

    /// How long the device takes over what `launch` queues, without the latency of launching.
    pub fn time(&self, launch: impl FnOnce() -> slabheap::Result<()>) -> Result<Duration> {
        let stream = &self.rig.stream;
        self.spin(1, HEAD_START_CYCLES)?;
        stream.record(&self.start)?;
        launch()?;
        stream.record(&self.end)?;
        stream.synchronize()?;
        Ok(self.end.elapsed_since(&self.start)?)
    }
}

/// The times of one step: in the cold round, then in each later one.
#[derive(Default)]
pub struct Rounds(Vec<Duration>);

impl Rounds {
    pub fn push(&mut self, time: Duration) {
        self.0.push(time);
    }

    pub fn cold(&self) -> Option<Duration> {
        self.0.first().copied()
    }

    /// The median of the rounds after the cold one.
    pub fn median(&self) -> Option<Duration> {
        let mut warm = self.0.get(1..)?.to_vec();
        warm.sort_unstable();
        let upper = *warm.get(warm.len() / 2)?;
        Some((warm[(warm.len() - 1) / 2] + upper) / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Rounds};

    #[test]
    fn the_median_leaves_out_the_cold_round() {
        let median = |times: &[u64]| {
            let rounds = Rounds(times.iter().copied().map(Duration::from_secs).collect());
            rounds.median().map(|time| time.as_secs())
        };
        assert_eq!(median(&[100]), None);
        assert_eq!(median(&[100, 9, 1, 3]), Some(3));
        assert_eq!(median(&[100, 8, 2]), Some(5));
    }
}
