//! A tiny heap in a chosen state, a few calls for each thread, and what must hold afterwards.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use loom::cell::UnsafeCell;
use slabheap::{Device, Error, Heap, Simulation};
use slabheap_device::layout::{Layout, MIN_HEAP, Offset, Placement};

use crate::machine::{self, Sabotage};

pub const PAGE: usize = 4096;
/// A slab of this class has two slots.
pub const HALF: usize = PAGE / 2;

#[derive(Clone, Copy)]
pub enum Call {
    /// Allocates this size, and writes to the block.
    Malloc(usize),
    /// Writes to the block that the set-up's `Malloc` with this number got, and frees it.
    Free(usize),
    /// Frees it without a write, as two threads may then do.
    FreeUnwritten(usize),
}

#[derive(Clone, Copy)]
pub struct Scenario {
    /// The pages that are free before the set-up.
    pub pages: usize,
    pub set_up: &'static [Call],
    pub threads: &'static [&'static [Call]],
    /// How many of the threads' requests may get a block.
    pub successes: &'static [usize],
    pub bad_frees: u64,
}

#[inline(never)]
fn malloc(heap: slabheap_device::Heap, size: usize) -> usize {
    heap.malloc(size).addr()
}

#[inline(never)]
fn free(heap: slabheap_device::Heap, block: usize) {
    // SAFETY: the scenarios free blocks that they own, or that are not live.
    unsafe { heap.free(block as *mut u8) }
}

/// A heap after its set-up.
struct Stage {
    heap: Heap,
    placement: Placement,
    /// The set-up's blocks and their sizes, by number.
    blocks: Vec<usize>,
    sizes: Vec<usize>,
    live: BTreeSet<usize>,
    /// The metadata's words that are not zero.
    initial: Vec<(Offset, u64)>,
}

impl Scenario {
    /// Explores the executions with up to `LOOM_MAX_PREEMPTIONS` preemptions and
    /// `SLABHEAP_STALE_LOADS` stale loads, by default two of each, and panics at the first that goes
    /// wrong.
    pub fn explore(self, sabotage: impl FnOnce(&Layout) -> Sabotage) {
        let stage = self.stage();
        let sabotage = sabotage(&stage.placement.layout);
        let stale_loads = std::env::var("SLABHEAP_STALE_LOADS").map_or(2, |n| n.parse().unwrap());
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(2);
        model.max_branches = 10_000;
        let (stage, executions) = (Mutex::new(stage), Arc::new(AtomicU64::new(0)));
        let counter = executions.clone();
        model.check(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            self.execute(&stage.lock().unwrap(), sabotage.clone(), stale_loads);
        });
        println!("{executions:?} executions");
    }

    fn stage(self) -> Stage {
        machine::install();
        let device = Device::simulated(Simulation::default());
        let heap = device.heap(MIN_HEAP as usize).unwrap();
        let placement = Placement::new(heap.base(), MIN_HEAP, device.multiprocessors()).unwrap();
        let ballast = malloc(
            heap.handle(),
            placement.layout.data_size() as usize - self.pages * PAGE,
        );
        let mut stage = Stage {
            heap,
            placement,
            blocks: Vec::new(),
            sizes: Vec::new(),
            live: [ballast].into(),
            initial: Vec::new(),
        };
        for &call in self.set_up {
            match call {
                Call::Malloc(size) => {
                    let block = malloc(stage.heap.handle(), size);
                    stage.blocks.push(block);
                    stage.sizes.push(size);
                    stage.live.extend(Some(block).filter(|&block| block != 0));
                }
                Call::Free(number) | Call::FreeUnwritten(number) => {
                    free(stage.heap.handle(), stage.blocks[number]);
                    stage.live.remove(&stage.blocks[number]);
                }
            }
        }
        // SAFETY: these are the metadata's words, in host memory.
        let word = |offset| (offset, unsafe { *stage.metadata().add(offset as usize) });
        stage.initial = (0..placement.layout.words())
            .map(word)
            .filter(|&(_, value)| value != 0)
            .collect();
        stage
    }

    fn execute(self, stage: &Stage, sabotage: Sabotage, stale_loads: u32) {
        // Loom reports two writes to one cell that the heap has not put in order.
        let cells: Rc<[_]> = (0..stage.placement.layout.data_size() as usize / HALF)
            .map(|_| UnsafeCell::new(()))
            .collect();
        let mut got = Vec::new();
        let (base, initial) = (stage.metadata(), &stage.initial);
        let words = machine::under_loom(base, initial, sabotage, stale_loads, || {
            let threads: Vec<_> = self
                .threads
                .iter()
                .map(|calls| stage.spawn(calls, cells.clone()))
                .collect();
            got.extend(
                threads
                    .into_iter()
                    .flat_map(|thread| thread.join().unwrap()),
            );
        });
        assert!(
            self.successes.contains(&got.len()),
            "{} requests got a block",
            got.len()
        );

        let mut live = stage.live.clone();
        for call in self.threads.concat() {
            if let Call::Free(number) | Call::FreeUnwritten(number) = call {
                live.remove(&stage.blocks[number]);
            }
        }
        assert!(
            got.into_iter().all(|block| live.insert(block)),
            "a block was given twice"
        );
        stage.write(words.iter().copied());
        match stage.heap.check() {
            Err(Error::BadFree { count, .. }) => assert_eq!(count, self.bad_frees),
            other => assert_eq!(other.map(|()| 0).unwrap(), self.bad_frees),
        }
        stage.write([(slabheap_device::layout::control::BAD_FREES, 0)]);
        stage.heap.check().unwrap();
        let listed = stage.heap.live_blocks().unwrap();
        assert_eq!(
            listed
                .iter()
                .map(|block| block.address as usize)
                .collect::<BTreeSet<_>>(),
            live,
            "the heap lists other blocks than are live"
        );
        stage.write(words.iter().map(|&(offset, _)| (offset, 0)));
    }
}

impl Stage {
    fn metadata(&self) -> *mut u64 {
        (self.heap.base() + self.placement.metadata) as *mut u64
    }

    fn write(&self, words: impl IntoIterator<Item = (Offset, u64)>) {
        for (offset, value) in words {
            // SAFETY: it is a word of the metadata, in host memory.
            unsafe { *self.metadata().add(offset as usize) = value };
        }
    }

    /// A thread that makes `calls`, and returns the blocks that it got.
    fn spawn(
        &self,
        calls: &'static [Call],
        cells: Rc<[UnsafeCell<()>]>,
    ) -> loom::thread::JoinHandle<Vec<usize>> {
        let (heap, blocks, data) = (
            self.heap.handle(),
            self.blocks.clone(),
            (self.heap.base() + self.placement.data) as usize,
        );
        let sizes = self.sizes.clone();
        loom::thread::spawn(move || {
            let write = |block: usize, size: usize| {
                cells[(block - data) / HALF..][..size.div_ceil(HALF)]
                    .iter()
                    .for_each(|cell| cell.with_mut(|_| ()))
            };
            let mut got = Vec::new();
            for &call in calls {
                match call {
                    Call::Malloc(size) => match malloc(heap, size) {
                        0 => {}
                        block => {
                            write(block, size);
                            got.push(block);
                        }
                    },
                    Call::Free(number) => {
                        write(blocks[number], sizes[number]);
                        free(heap, blocks[number]);
                    }
                    Call::FreeUnwritten(number) => free(heap, blocks[number]),
                }
            }
            got
        })
    }
}
