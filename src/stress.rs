//! `slabheap stress`: drives the stress kernels through their phases until the time is up.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use serde::Serialize;
use slabheap::{Buffer, Device, Grid, Heap, Space, Stream};
use slabheap_kernels::stress::{self, Counts, Plan};

use crate::blocks::{Rig, ensure_live};
use crate::picture::PictureFile;
use crate::report::{Report, rounded};
use crate::size;

const STREAMS: usize = 4;

/// Threads in a block. Some leave a warp partly empty.
const BLOCKS: [u32; 5] = [256, 128, 64, 100, 33];

/// The table has an entry for so many bytes of heap. The mean block is five times as large, so a
/// heap runs out long before the table fills.
const BYTES_PER_ENTRY: usize = 128;

/// The roomy phase uses this fraction of the table, which fills about a quarter of the heap.
const ROOMY_FRACTION: u32 = 32;

/// Each thread holds blocks of its own, so a small heap gets fewer threads, down to a minimum.
const ENTRIES_PER_THREAD: u32 = 256;
const MIN_THREADS: u32 = 128;

/// The rounds of a roomy phase.
const ROOMY_ROUNDS: u32 = 3;

#[derive(Args)]
pub struct Options {
    /// Stop after this long
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,

    /// Stop sooner, once this many operations are done
    #[arg(long, value_name = "N")]
    operations: Option<u64>,

    /// Use a heap that grows, with --heap as its limit, and trim it after each time that it is full
    #[arg(long)]
    growing: bool,

    /// The size of the heap [default: 2 GiB; on the CPU 2 MiB, or 12 MiB if it grows]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    heap: Option<usize>,

    /// Draw the heap as SVG, when it first runs out of memory, or else at the end
    #[arg(long, value_name = "FILE", value_parser = PictureFile::parser())]
    map: Option<PictureFile>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Serialize)]
struct Row {
    seed: u64,
    heap: usize,
    seconds: f64,
    operations: u64,
    allocations: u64,
    reallocations: u64,
    frees: u64,
    nulls: u64,
    /// The phases that ran the heap out of memory.
    exhaustions: u64,
    /// The bytes that trimming gave back, and the heap took again.
    trimmed: u64,
    mismatches: u64,
    live_blocks: u64,
}

#[derive(Clone, Copy)]
enum Phase {
    /// The heap is about a quarter full, for so many rounds more.
    Roomy(u32),
    /// Blocks pile up until one request in a hundred gives null.
    Filling,
    /// One more round at out-of-memory. Then the surplus is freed.
    Full,
}

struct Stress<'a> {
    rig: &'a Rig,
    heap: Heap,
    streams: Vec<Stream>,
    table: Buffer<u64>,
    counts: Buffer<Counts>,
    /// The counts when the last kernel ended.
    seen: Counts,
    random: fastrand::Rng,
    phase: Phase,
    exhaustions: u64,
    trimmed: u64,
}

impl<'a> Stress<'a> {
    fn new(rig: &'a Rig, heap_bytes: usize, seed: u64) -> Result<Self> {
        let device = &rig.device;
        let entries = (heap_bytes / BYTES_PER_ENTRY).clamp(1, u32::MAX as usize);
        let stress = Self {
            rig,
            heap: rig.heap(heap_bytes)?,
            streams: (0..STREAMS)
                .map(|_| device.stream())
                .collect::<Result<_, _>>()?,
            table: device.buffer(Space::Device, entries)?,
            counts: device.buffer(Space::Device, 1)?,
            seen: Counts::default(),
            random: fastrand::Rng::with_seed(seed),
            phase: Phase::Roomy(ROOMY_ROUNDS),
            exhaustions: 0,
            trimmed: 0,
        };
        // The kernels get the table and the counts as pointers, so nothing else waits for their zeros.
        device.synchronize()?;
        Ok(stress)
    }

    /// Waits for all streams, and reads the counts so far.
    fn catch_up(&mut self) -> Result<Counts> {
        self.rig.device.synchronize()?;
        self.seen = self.counts.to_vec()?[0];
        Ok(self.seen)
    }

    /// Runs one kernel on each stream, side by side, and moves the phase on.
    fn round(&mut self) -> Result<Counts> {
        let all = self.table.len() as u32;
        let roomy = all.div_ceil(ROOMY_FRACTION);
        let entries = if matches!(self.phase, Phase::Roomy(_)) {
            roomy
        } else {
            all
        };
        // A device this small is a simulation, or as slow as one.
        // A full heap is much slower, so its rounds are short.
        let (threads_each, steps) = match self.phase {
            _ if self.rig.device.multiprocessors() <= 4 => (32, 16),
            Phase::Roomy(_) => (512, 256),
            _ => (512, 8),
        };
        let threads = (self.rig.device.multiprocessors() * threads_each)
            .min((all / ENTRIES_PER_THREAD).max(MIN_THREADS))
            .into();

        let kernel = self.rig.kernel(stress::stress_step)?;
        let (table, counts) = (
            self.table.as_ptr().cast_mut(),
            self.counts.as_ptr().cast_mut(),
        );
        for stream in &self.streams {
            let grid = Grid::covering(threads, BLOCKS[self.random.usize(..BLOCKS.len())]);
            let plan = Plan {
                seed: self.random.u32(..),
                steps,
                entries,
            };
            let arguments = (&self.heap, self.heap.base(), table, plan, counts);
            // SAFETY: only the stress kernels write the table and the counts, atomically, and both
            // outlive the wait below.
            unsafe { kernel.launch(stream, grid, arguments) }?;
        }
        let (before, after) = (self.seen, self.catch_up()?);
        // The rare large requests fail long before the heap is full.
        let ran_out = (after.nulls - before.nulls) * 100 > after.allocations - before.allocations;

        self.phase = match self.phase {
            Phase::Roomy(rounds @ 2..) => Phase::Roomy(rounds - 1),
            Phase::Filling if ran_out => Phase::Full,
            Phase::Roomy(_) | Phase::Filling => Phase::Filling,
            Phase::Full => {
                self.exhaustions += 1;
                // Survivors lie all over the heap, so only without them is there much to trim.
                let keeps_none = self.rig.grows && self.random.bool();
                self.drain(if keeps_none { 0 } else { roomy })?;
                self.trimmed += self.heap.trim()?;
                Phase::Roomy(ROOMY_ROUNDS)
            }
        };
        Ok(self.seen)
    }

    fn map(&self) -> Result<String> {
        let (device, done) = (self.rig.device.name(), HumanCount(operations(self.seen)));
        let moment = match self.phase {
            Phase::Full => "out of memory",
            Phase::Roomy(_) | Phase::Filling => "at the end",
        };
        Ok(self.heap.map(&format!(
            "stress on {device}: {moment}, after {done} operations"
        ))?)
    }

    /// Verifies and frees the blocks in the table, from entry `first` on.
    fn drain(&mut self, first: u32) -> Result<Counts> {
        let kernel = self.rig.kernel(stress::stress_drain)?;
        let len = self.table.len() as u32 - first;
        let entries = self.table.as_ptr().cast_mut().wrapping_add(first as usize);
        let arguments = (&self.heap, self.heap.base(), entries, len, &mut self.counts);
        // SAFETY: the entries lie in the table, and no other kernel is running.
        unsafe {
            kernel.launch(
                &self.rig.stream,
                self.rig.grid_sharing(len.into()),
                arguments,
            )
        }?;
        self.catch_up()
    }
}

fn operations(counts: Counts) -> u64 {
    counts.allocations + counts.reallocations + counts.frees
}

pub fn run(device: &Device, options: &Options, seed: u64, report: &mut Report) -> Result<()> {
    let rig = Rig {
        grows: options.growing,
        ..Rig::new(device)?
    };
    let default_heap = match (rig.is_simulated(), rig.grows) {
        (false, _) => 2 << 30,
        (true, false) => 2 << 20,
        (true, true) => 12 << 20,
    };
    let heap = options.heap.unwrap_or(default_heap);
    let mut stress = Stress::new(&rig, heap, seed)?;

    let style = ProgressStyle::with_template("{elapsed:>4} {wide_bar} {msg} operations")?;
    let progress = ProgressBar::new(options.seconds.as_millis() as u64).with_style(style);
    let mut map = options.map.as_ref();
    let mut elapsed = Duration::ZERO;
    let last = loop {
        let start = Instant::now();
        let counts = stress.round()?;
        elapsed += start.elapsed();
        progress.set_message(HumanCount(operations(counts)).to_string());
        progress.set_position(elapsed.as_millis() as u64);
        let enough = options
            .operations
            .is_some_and(|goal| operations(counts) >= goal);
        let is_over = enough || elapsed >= options.seconds;
        if counts.mismatches > 0 {
            break counts;
        }
        if let Some(file) = map.take_if(|_| is_over || matches!(stress.phase, Phase::Full)) {
            report.picture(file, stress.map()?);
        }
        if is_over {
            break counts;
        }
    };
    progress.finish_and_clear();

    let in_use = ensure_live(&stress.heap, last.allocations - last.frees);
    let counts = stress.drain(0)?;
    report.row(&Row {
        seed,
        heap,
        seconds: rounded(elapsed.as_secs_f64(), 2),
        operations: operations(counts),
        allocations: counts.allocations,
        reallocations: counts.reallocations,
        frees: counts.frees,
        nulls: counts.nulls,
        exhaustions: stress.exhaustions,
        trimmed: stress.trimmed,
        mismatches: counts.mismatches,
        live_blocks: stress.heap.stats()?.live_blocks,
    })?;
    ensure!(
        counts.mismatches == 0,
        "{} blocks failed verification",
        counts.mismatches
    );
    in_use.context("before the last blocks were freed")?;
    ensure_live(&stress.heap, 0)
}

#[cfg(test)]
mod tests {
    use slabheap::Simulation;

    use super::{Device, Rig, Stress};

    #[test]
    fn an_overwritten_block_is_a_mismatch() {
        let rig = Rig::new(&Device::simulated(Simulation::default())).unwrap();
        let mut stress = Stress::new(&rig, 1 << 20, 0).unwrap();
        assert_eq!(stress.round().unwrap().mismatches, 0);
        let block = stress.heap.live_blocks().unwrap()[0].address as *mut u8;
        // SAFETY: the CPU back end's memory is the host's, and no kernel is running.
        unsafe { *block ^= 1 };
        assert_eq!(stress.drain(0).unwrap().mismatches, 1);
    }
}
