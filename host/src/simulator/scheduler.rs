//! Runs one launch: keeps several blocks in flight and interleaves their threads by seed.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use slabheap_device::Dim3;
use slabheap_device::machine::Place;

use super::frames::Frames;
use super::parameters::Parameters;
use super::sanitizer::{Finding, Meeting, Run, Watch};
use super::shared::SharedMemory;
use super::thread::{Stop, Thread, Turn};
use super::warp::{Lane, Warp};
use super::{Access, Entry, Fault, Idleness, Sanitizer, Simulation, StackSize, Timeline, trap};
use crate::{Grid, Site};

const BLOCKS_PER_MULTIPROCESSOR: u32 = 2;
/// Bounds the stacks in use. Two blocks are in flight whatever their size.
const RESIDENT_THREADS: u32 = 1024;

struct Block {
    index: u64,
    warps: Vec<Warp>,
    /// Threads that have neither ended nor reached the barrier.
    running: u32,
    barrier_value: u64,
    meeting: Meeting,
    shared: SharedMemory,
}

/// The simulated device that a launch is made on.
#[derive(Clone)]
pub(crate) struct Host {
    pub simulation: Simulation,
    pub stack_size: StackSize,
    pub reaches_pageable_memory: bool,
    pub sanitizer: Arc<Mutex<Sanitizer>>,
}

/// One launch, which runs a slice at a time.
pub(crate) struct Launch {
    /// Those in flight, each with its seat.
    blocks: Vec<(u32, Block)>,
    waiting: Range<u64>,
    /// Some launches switch warps all the time, and others let one get far ahead.
    longest_burst: u32,
    core: Core,
}

// SAFETY: a thread's stack holds only device code's frames and the machine's calls, which keep no
// address of a thread-local.
unsafe impl Send for Launch {}

/// What a launch's blocks share.
struct Core {
    entry: Arc<Entry>,
    parameters: Parameters,
    grid: Dim3,
    shape: Dim3,
    host: Host,
    /// If the sanitizer checks it.
    run: Option<Arc<Run>>,
    rng: Rng,
    clock: u64,
    has_progressed: bool,
    /// Whether a thread has panicked, after which others' faults may be mere consequences.
    has_failed: bool,
    finding: Option<Finding>,
    /// The first, which the launch goes on after.
    fault: Option<Fault>,
}

/// How a slice of a launch went.
pub(crate) struct Slice {
    /// Whether a thread has changed memory or ended.
    pub has_progressed: bool,
    /// Once the launch is over.
    pub outcome: Option<Result<(), Fault>>,
}

fn position(flat: u64, extent: Dim3) -> Dim3 {
    let (x, y) = (u64::from(extent.x), u64::from(extent.y));
    Dim3 {
        x: (flat % x) as u32,
        y: (flat / x % y) as u32,
        z: (flat / x / y) as u32,
    }
}

impl Launch {
    /// One that is about to be queued on `timeline`.
    ///
    /// # Safety
    /// The kernel's own contract holds for `params`, until it has ended.
    pub unsafe fn new(
        entry: Arc<Entry>,
        params: *const *const c_void,
        grid: Grid,
        host: Host,
        timeline: &Arc<Timeline>,
    ) -> Self {
        let (blocks, threads) = (grid.blocks.volume(), grid.threads.volume());
        let seats = (host
            .simulation
            .multiprocessors
            .saturating_mul(BLOCKS_PER_MULTIPROCESSOR))
        .min(RESIDENT_THREADS / threads as u32)
        .max(2);
        let mut core = Core {
            // SAFETY: the caller's contract.
            parameters: unsafe { Parameters::copy(params, &entry.sizes) },
            grid: grid.blocks,
            shape: grid.threads,
            run: (entry.is_watched()).then(|| host.sanitizer.lock().begin(&entry, grid, timeline)),
            rng: Rng::with_seed(host.simulation.seed ^ blocks << 32 ^ threads << 20),
            clock: 0,
            has_progressed: false,
            has_failed: false,
            finding: None,
            fault: None,
            entry,
            host,
        };
        let mut waiting = 0..blocks;
        let first = (0..seats).zip(&mut waiting);
        Self {
            blocks: first
                .map(|(seat, index)| (seat, core.start(index, seat)))
                .collect(),
            waiting,
            longest_burst: 1 << core.rng.u32(2..11),
            core,
        }
    }

    /// Gives so many warps a turn. If it `insists`, waits that are endless are a deadlock.
    pub fn run(&mut self, turns: u32, idleness: &mut Idleness, insists: bool) -> Slice {
        let ended = self.take_turns(turns, idleness, insists).transpose();
        Slice {
            has_progressed: std::mem::take(&mut self.core.has_progressed),
            outcome: ended.map(|ended| self.core.fault.take().map_or(ended, Err)),
        }
    }

    /// `Some` once the launch is over.
    fn take_turns(
        &mut self,
        turns: u32,
        idleness: &mut Idleness,
        insists: bool,
    ) -> Result<Option<()>, Fault> {
        trap::prepare().map_err(Fault::Stack)?;
        let Self { blocks, core, .. } = self;
        let sanitizer = core.run.is_some().then(|| core.host.sanitizer.clone());
        let mut sanitizer = sanitizer.as_ref().map(|it| it.lock());
        for _ in 0..turns {
            // Threads may be waiting for one that a wild access has ended.
            let is_stuck =
                insists && idleness.is_endless() || core.fault.is_some() && idleness.is_restless();
            let next = core.choose(blocks).filter(|_| !is_stuck);
            let (chosen, warp) = next.ok_or_else(|| core.deadlock(blocks))?;
            let (seat, block) = &mut blocks[chosen];
            for _ in 0..core.rng.u32(1..=self.longest_burst) {
                if !block.warps[warp].can_run()
                    || !core.step(block, warp, sanitizer.as_deref_mut(), idleness)?
                {
                    break;
                }
            }
            if block.warps.iter().all(|warp| warp.alive == 0) {
                if let Some(sanitizer) = &mut sanitizer {
                    block
                        .shared
                        .arrays()
                        .for_each(|array| sanitizer.forget(array));
                }
                match self.waiting.next() {
                    Some(index) => *block = core.start(index, *seat),
                    None => drop(blocks.swap_remove(chosen)),
                }
            }
            if blocks.is_empty() {
                return Ok(Some(()));
            }
        }
        Ok(None)
    }
}

impl Core {
    fn start(&self, index: u64, seat: u32) -> Block {
        let (threads, width) = (
            self.shape.volume() as u32,
            self.host.simulation.warp_width.lanes(),
        );
        let (warps, multiprocessors) = (
            threads.div_ceil(width),
            self.host.simulation.multiprocessors.max(1),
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
            meeting: Meeting::default(),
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
    fn step(
        &mut self,
        block: &mut Block,
        warp_index: usize,
        sanitizer: Option<&mut Sanitizer>,
        idleness: &mut Idleness,
    ) -> Result<bool, Fault> {
        let warp = &mut block.warps[warp_index];
        let number = warp.next_lane(self.host.simulation.scheduling, &mut self.rng);
        let lane = &mut warp.lanes[number];
        self.clock += 1;
        if self.host.simulation.erratic_ids && self.rng.u8(..16) == 0 {
            lane.place.multiprocessor = self.rng.u32(..) >> self.rng.u32(..32);
        }
        let index = warp_index as u32 * lane.place.warp_width + lane.place.lane;
        let stop = self.resume(
            lane,
            (block.index, index),
            &block.shared,
            sanitizer,
            idleness,
        )?;
        if let (Stop::Faulted { address, place }, Some(thread)) = (&stop, &lane.thread) {
            let calls = Frames::new(*place, thread.stack(), self.entry.image());
            let calls = Vec::from_iter(calls.map(|it| it.address));
            self.note_fault(*address, &calls, (block.index, index));
        }

        let goes_on = match stop {
            Stop::Paused => false,
            Stop::Preempted => self.rng.bool(),
            _ => true,
        };
        let mut outcome = Ok(());
        match stop {
            Stop::Preempted | Stop::Paused => {}
            Stop::Active(site) => warp.gather(number, site),
            Stop::Collective(mask, operation) => outcome = warp.join(number, mask, operation),
            Stop::Shared(site, size, align) => {
                warp.lanes[number].reply = block.shared.array(site, size, align)
            }
            Stop::Barrier(value) => {
                warp.each_watched(1 << number, |thread| block.meeting.arrive(thread));
                warp.ready &= !(1 << number);
                warp.at_barrier |= 1 << number;
                block.barrier_value = block.barrier_value.wrapping_add(value);
                block.running -= 1;
            }
            Stop::Overflowed => {
                // It fails as on a GPU, from the start of a new stack.
                let bytes = self.host.stack_size.bytes() as u32;
                let on_overflow = self.entry.on_overflow;
                let failing = Thread::new(self.host.stack_size, move || on_overflow(bytes))?;
                (warp.lanes[number].thread, warp.lanes[number].watched) = (Some(failing), None);
            }
            Stop::Ended | Stop::Failed | Stop::Faulted { .. } => {
                self.has_failed |= matches!(stop, Stop::Failed);
                warp.each_watched(1 << number, |thread| block.meeting.arrive(thread));
                outcome = warp.end(number);
                block.running -= 1;
            }
        }
        if block.running == 0 {
            let value = std::mem::take(&mut block.barrier_value);
            for warp in &mut block.warps {
                block.running += warp.at_barrier.count_ones();
                warp.pass_barrier(value, &block.meeting);
            }
        }
        outcome.map(|()| goes_on).map_err(|message| Fault::Thread {
            message,
            block: block.index,
            thread: index,
            seed: self.host.simulation.seed,
        })
    }

    /// Runs the `lane`, which is this thread of this block, until it stops.
    fn resume(
        &mut self,
        lane: &mut Lane,
        (block, index): (u64, u32),
        shared: &SharedMemory,
        sanitizer: Option<&mut Sanitizer>,
        idleness: &mut Idleness,
    ) -> Result<Stop, Fault> {
        let (body, params) = (self.entry.body, self.parameters.pointers());
        let thread = match &mut lane.thread {
            Some(thread) => thread,
            none => {
                let in_grid = block * self.shape.volume() + u64::from(index);
                lane.watched = self.run.as_ref().map(|run| Box::new(run.thread(in_grid)));
                // SAFETY: the contract of `new`.
                none.insert(Thread::new(self.host.stack_size, move || unsafe {
                    body(params)
                })?)
            }
        };
        let watched = sanitizer
            .zip(self.run.as_deref())
            .zip(lane.watched.as_deref_mut());
        let mut watch = watched.map(|((sanitizer, run), watched)| Watch {
            sanitizer,
            run,
            thread: watched,
            shared,
            stack: thread.stack(),
            parameters: self.parameters.bytes(),
            reaches_pageable_memory: self.host.reaches_pageable_memory,
            finding: &mut self.finding,
        });
        let turn = Turn {
            place: lane.place,
            clock: self.clock,
            accesses: Cell::new(self.rng.u32(..4)),
            wrote: Cell::new(false),
            watch: watch
                .as_mut()
                .map_or(ptr::null_mut(), |it| ptr::from_mut(it).cast()),
        };
        let stop = thread.resume(&turn, lane.reply);

        if turn.wrote.get() || matches!(stop, Stop::Ended | Stop::Failed) {
            (*idleness, self.has_progressed) = (Idleness::default(), true);
        } else if matches!(stop, Stop::Paused | Stop::Preempted) {
            idleness.add(matches!(stop, Stop::Paused));
        }
        if self.is_flawless() {
            let seed = self.host.simulation.seed;
            self.fault = self.finding.as_ref().map(|it| it.to_fault(seed));
        }
        Ok(stop)
    }

    fn is_flawless(&self) -> bool {
        self.fault.is_none() && !self.has_failed
    }

    /// For an access that the processor has refused.
    fn note_fault(&mut self, address: usize, calls: &[usize], (block, thread): (u64, u32)) {
        if self.is_flawless() {
            let kernels = vec![self.entry.name];
            let access = Access {
                site: Site {
                    kernels,
                    block,
                    thread,
                },
                action: "access",
                source: self.entry.source_line(calls),
            };
            self.fault = Some(Fault::WildAccess {
                target: format!("at {address:#x}, which the processor refused"),
                accesses: vec![access],
                seed: self.host.simulation.seed,
            });
        }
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
            seed: self.host.simulation.seed,
        }
    }
}
