//! Runs one launch: keeps several blocks in flight and interleaves their threads by seed.

use std::cell::Cell;
use std::ffi::c_void;

use fastrand::Rng;
use slabheap_device::Dim3;
use slabheap_device::machine::Place;

use super::shared::SharedMemory;
use super::thread::{Stop, Thread, Turn};
use super::warp::{Lane, Warp};
use super::{Entry, Fault, Simulation, StackSize, trap};

const BLOCKS_PER_MULTIPROCESSOR: u32 = 2;
/// Bounds the stacks in use. Two blocks are in flight whatever their size.
const RESIDENT_THREADS: u32 = 1024;
/// Pauses with no change to memory and no thread ending, after which the waits count as endless.
const FRUITLESS_PAUSES: u32 = 1_000_000;

struct Block {
    index: u64,
    warps: Vec<Warp>,
    /// Threads that have neither ended nor reached the barrier.
    running: u32,
    barrier_value: u64,
    shared: SharedMemory,
}

struct Launch<'a> {
    entry: Entry,
    params: *const *const c_void,
    grid: Dim3,
    shape: Dim3,
    simulation: &'a Simulation,
    stack_size: StackSize,
    rng: Rng,
    clock: u64,
    fruitless_pauses: u32,
}

/// Runs every thread of the grid to its end.
///
/// # Safety
/// The kernel's own contract holds for `params`, and its program is loaded.
pub(crate) unsafe fn run(
    entry: Entry,
    params: *const *const c_void,
    grid: Dim3,
    block: Dim3,
    simulation: &Simulation,
    stack_size: StackSize,
) -> Result<(), Fault> {
    trap::prepare().map_err(Fault::Stack)?;
    let rng = Rng::with_seed(simulation.seed ^ grid.volume() << 32 ^ block.volume() << 20);
    Launch {
        entry,
        params,
        grid,
        shape: block,
        simulation,
        stack_size,
        rng,
        clock: 0,
        fruitless_pauses: 0,
    }
    .run()
}

fn position(flat: u64, extent: Dim3) -> Dim3 {
    let (x, y) = (u64::from(extent.x), u64::from(extent.y));
    Dim3 {
        x: (flat % x) as u32,
        y: (flat / x % y) as u32,
        z: (flat / x / y) as u32,
    }
}

impl Launch<'_> {
    fn run(mut self) -> Result<(), Fault> {
        let seats = (self
            .simulation
            .multiprocessors
            .saturating_mul(BLOCKS_PER_MULTIPROCESSOR))
        .min(RESIDENT_THREADS / self.shape.volume() as u32)
        .max(2);
        let mut waiting = 0..self.grid.volume();
        let mut blocks: Vec<_> = (0..seats)
            .zip(&mut waiting)
            .map(|(seat, index)| (seat, self.start(index, seat)))
            .collect();
        // Some launches switch warps all the time, and others let one get far ahead.
        let longest_burst = 1 << self.rng.u32(2..11);
        while !blocks.is_empty() {
            let (chosen, warp) = self.choose(&blocks).ok_or_else(|| self.deadlock(&blocks))?;
            let (seat, block) = &mut blocks[chosen];
            for _ in 0..self.rng.u32(1..=longest_burst) {
                if !block.warps[warp].can_run() || !self.step(block, warp)? {
                    break;
                }
            }
            if block.warps.iter().all(|warp| warp.alive == 0) {
                match waiting.next() {
                    Some(index) => *block = self.start(index, *seat),
                    None => drop(blocks.swap_remove(chosen)),
                }
            }
            if self.fruitless_pauses > FRUITLESS_PAUSES {
                return Err(self.deadlock(&blocks));
            }
        }
        Ok(())
    }

    fn start(&self, index: u64, seat: u32) -> Block {
        let (threads, width) = (
            self.shape.volume() as u32,
            self.simulation.warp_width.lanes(),
        );
        let (warps, multiprocessors) = (
            threads.div_ceil(width),
            self.simulation.multiprocessors.max(1),
        );
        let block = position(index, self.grid);
        let lane = |thread: u32| {
            Lane::new(Place {
                thread: position(thread.into(), self.shape),
                block,
                block_dim: self.shape,
                grid_dim: self.grid,
                lane: thread % width,
                warp_width: width,
                warp_slot: seat / multiprocessors * warps + thread / width,
                multiprocessor: seat % multiprocessors,
            })
        };
        let warp = |warp| {
            Warp::new(
                (warp * width..threads.min((warp + 1) * width))
                    .map(lane)
                    .collect(),
            )
        };
        Block {
            index,
            warps: (0..warps).map(warp).collect(),
            running: threads,
            barrier_value: 0,
            shared: SharedMemory::default(),
        }
    }

    /// A random warp that can run, as the index of its block and its own.
    fn choose(&mut self, blocks: &[(u32, Block)]) -> Option<(usize, usize)> {
        let per_block = blocks[0].1.warps.len();
        let total = blocks.len() * per_block;
        let start = self.rng.usize(..total);
        let warps = (start..total)
            .chain(0..start)
            .map(|warp| (warp / per_block, warp % per_block));
        warps
            .into_iter()
            .find(|&(block, warp)| blocks[block].1.warps[warp].can_run())
    }

    /// Runs one lane until it stops. False if the warp had better give way.
    fn step(&mut self, block: &mut Block, warp_index: usize) -> Result<bool, Fault> {
        let warp = &mut block.warps[warp_index];
        let number = warp.next_lane(self.simulation.scheduling, &mut self.rng);
        let lane = &mut warp.lanes[number];
        self.clock += 1;
        if self.simulation.erratic_ids && self.rng.u8(..16) == 0 {
            lane.place.multiprocessor = self.rng.u32(..) >> self.rng.u32(..32);
        }
        let accesses = Cell::new(self.rng.u32(..4));
        let turn = Turn {
            place: lane.place,
            clock: self.clock,
            accesses,
            wrote: Cell::new(false),
        };
        let (Entry { body, on_overflow }, params) = (self.entry, self.params);
        let thread = match &mut lane.thread {
            Some(thread) => thread,
            // SAFETY: the contract of `run`.
            none => none.insert(Thread::new(self.stack_size, move || unsafe {
                body(params)
            })?),
        };
        let stop = thread.resume(&turn, lane.reply);
        if turn.wrote.get() || matches!(stop, Stop::Ended) {
            self.fruitless_pauses = 0;
        }

        let goes_on = match stop {
            Stop::Paused => false,
            Stop::Preempted => self.rng.bool(),
            _ => true,
        };
        let mut outcome = Ok(());
        match stop {
            Stop::Preempted => {}
            Stop::Paused => self.fruitless_pauses += 1,
            Stop::Active(site) => warp.gather(number, site),
            Stop::Collective(mask, operation) => outcome = warp.join(number, mask, operation),
            Stop::Shared(site, size, align) => {
                warp.lanes[number].reply = block.shared.array(site, size, align)
            }
            Stop::Barrier(value) => {
                warp.ready &= !(1 << number);
                warp.at_barrier |= 1 << number;
                block.barrier_value = block.barrier_value.wrapping_add(value);
                block.running -= 1;
            }
            Stop::Overflowed => {
                // It fails as on a GPU, from the start of a new stack.
                let bytes = self.stack_size.bytes() as u32;
                let failing = Thread::new(self.stack_size, move || on_overflow(bytes))?;
                warp.lanes[number].thread = Some(failing);
            }
            Stop::Ended => {
                outcome = warp.end(number);
                block.running -= 1;
            }
        }
        if block.running == 0 {
            let value = std::mem::take(&mut block.barrier_value);
            for warp in &mut block.warps {
                block.running += warp.at_barrier.count_ones();
                warp.pass_barrier(value);
            }
        }
        outcome.map(|()| goes_on).map_err(|message| Fault::Thread {
            message,
            block: block.index,
            thread: warp_index as u32 * turn.place.warp_width + turn.place.lane,
            seed: self.simulation.seed,
        })
    }

    fn deadlock(&self, blocks: &[(u32, Block)]) -> Fault {
        let count = |lanes: fn(&Warp) -> u64| -> u32 {
            blocks
                .iter()
                .flat_map(|(_, block)| &block.warps)
                .map(|warp| lanes(warp).count_ones())
                .sum()
        };
        let waits = format!(
            "{} threads spin or wait for their turn, {} are in a warp operation and {} at a barrier",
            count(|warp| warp.ready | warp.gathering),
            count(|warp| warp.joined),
            count(|warp| warp.at_barrier),
        );
        Fault::Deadlock {
            waits,
            seed: self.simulation.seed,
        }
    }
}
