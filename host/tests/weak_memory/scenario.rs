//! A tiny heap in a chosen state, a few calls for each thread, and what must hold afterwards.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use loom::cell::UnsafeCell;
use slabheap::{Device, Error, Heap, Simulation};
use slabheap_device::layout::{Capacity, Layout, MIN_HEAP, Offset, Placement, Request, control};

use crate::machine::{self, Sabotage};

pub const PAGE: usize = 4096;
/// A slab of this class has two slots.
pub const HALF: usize = PAGE / 2;

pub const GROWING_PAGE: usize = 64 << 10;
const GROWING_SEGMENTS: u32 = 3;

#[derive(Clone, Copy)]
pub enum Call {
    /// Allocates this size, and writes to the block.
    Malloc(usize),
    /// Writes to the block that the set-up's `Malloc` with this number got, and frees it.
    Free(usize),
    /// Frees it without a write, as two threads may then do.
    FreeUnwritten(usize),
    /// Reallocates that block to this size, and writes to it. Only growth in place counts.
    Extend(usize, usize),
    /// Makes the thread this lane of a warp of two, whose lanes make the same kinds of call.
    Lane(u32),
    /// In the set-up: trims the heap.
    Trim,
    /// In the set-up: has the host grant more segments, which no warp has heard of yet.
    Grant,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    /// The pages that are free before the set-up.
    pub pages: usize,
    /// Whether the heap can grow. Its pages are then of [`GROWING_PAGE`] bytes.
    pub grows: bool,
    pub set_up: &'static [Call],
    pub threads: &'static [&'static [Call]],
    /// How many of the threads' requests may get a block.
    pub successes: &'static [usize],
    pub bad_frees: u64,
    /// Threads that wait for each other switch then too, so their scenarios can afford fewer.
    pub preemptions: usize,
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
    /// `SLABHEAP_STALE_LOADS` stale loads, by default its own number and two, and panics at the
    /// first that goes wrong.
    pub fn explore(self, sabotage: impl FnOnce(&Layout) -> Sabotage) {
        let stage = self.stage();
        let sabotage = sabotage(&stage.placement.layout);
        let stale_loads = std::env::var("SLABHEAP_STALE_LOADS").map_or(2, |n| n.parse().unwrap());
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(self.preemptions);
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
        let (heap, placement) = if self.grows {
            let placement = Placement::growing(GROWING_SEGMENTS, device.multiprocessors(), 0);
            let limit = placement.bytes_of_pages(0..placement.layout.pages()).end;
            (
                device.growing_heap_up_to(limit as usize).unwrap(),
                placement,
            )
        } else {
            let heap = device.heap(MIN_HEAP as usize).unwrap();
            let placement = Placement::new(heap.base(), MIN_HEAP, device.multiprocessors());
            (heap, placement.unwrap())
        };
        let room = placement.layout.bytes_in(self.pages as u32);
        let ballast = malloc(
            heap.handle(),
            (heap.stats().unwrap().free_bytes - room) as usize,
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
                Call::Trim => assert_ne!(stage.heap.trim().unwrap(), 0),
                Call::Grant => stage.grant(),
                Call::Extend(..) | Call::Lane(_) => unreachable!("only threads make these calls"),
            }
        }
        // SAFETY: these are the metadata's words, in host memory.
        let word = |offset| (offset, unsafe { *stage.metadata().add(offset as usize) });
        // A segment's own words are rubbish until it is adopted, which clears them behind loom's back.
        let pages = Capacity(word(control::CAPACITY).1).extent();
        let own = placement.layout.words_of(0..pages).into_iter().flatten();
        stage.initial = (0..placement.layout.permanent_words())
            .chain(own)
            .map(word)
            .filter(|&(_, value)| value != 0)
            .collect();
        stage
    }

    fn execute(self, stage: &Stage, sabotage: Sabotage, stale_loads: u32) {
        // Loom reports two writes to one cell that the heap has not put in order.
        let cells: Rc<[_]> = (0..2 * stage.placement.layout.pages())
            .map(|_| UnsafeCell::new(()))
            .collect();
        let mut got = Vec::new();
        let (base, initial) = (stage.metadata(), &stage.initial);
        let metadata = base..base.wrapping_add(stage.placement.layout.words() as usize);
        let words = machine::under_loom(metadata, initial, sabotage, stale_loads, || {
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
            got.into_iter().flatten().all(|block| live.insert(block)),
            "a block was given twice"
        );
        stage.write(words.iter().copied());
        match stage.heap.check() {
            Err(Error::BadFree { count, .. }) => assert_eq!(count, self.bad_frees),
            other => assert_eq!(other.map(|()| 0).unwrap(), self.bad_frees),
        }
        stage.write([(control::BAD_FREES, 0)]);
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

    /// Asks for a segment as a lane would, without waiting for the answer.
    fn grant(&self) {
        // SAFETY: the word and the link are in host memory, and `serve` is given its own context.
        unsafe {
            let capacity = Capacity(*self.metadata().add(control::CAPACITY as usize));
            let link = &*self.heap.handle().link();
            link.request
                .store(Request::new(capacity.pages(), 1).0, Ordering::Relaxed);
            link.serve_now();
            // Every execution must meet the same host.
            link.serve.store(0, Ordering::Relaxed);
        }
    }

    /// A thread that makes `calls`, and returns an entry for each success: the block, if it is new.
    fn spawn(
        &self,
        calls: &'static [Call],
        cells: Rc<[UnsafeCell<()>]>,
    ) -> loom::thread::JoinHandle<Vec<Option<usize>>> {
        let (heap, blocks, data) = (
            self.heap.handle(),
            self.blocks.clone(),
            (self.heap.base() + self.placement.data) as usize,
        );
        let (sizes, cell) = (
            self.sizes.clone(),
            self.placement.layout.page_size() as usize / 2,
        );
        loom::thread::spawn(move || {
            let write = |block: usize, size: usize| {
                cells[(block - data) / cell..][..size.div_ceil(cell)]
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
                            got.push(Some(block));
                        }
                    },
                    Call::Free(number) => {
                        write(blocks[number], sizes[number]);
                        free(heap, blocks[number]);
                    }
                    Call::FreeUnwritten(number) => free(heap, blocks[number]),
                    Call::Extend(number, size) => {
                        // SAFETY: the thread owns the block, and the heap has no room to move it to.
                        let block = unsafe { heap.realloc(blocks[number] as *mut u8, size) };
                        if !block.is_null() {
                            write(block.addr(), size);
                            got.push(None);
                        }
                    }
                    Call::Lane(lane) => machine::become_lane(lane),
                    Call::Trim | Call::Grant => unreachable!("only the set-up makes these calls"),
                }
            }
            got
        })
    }
}
