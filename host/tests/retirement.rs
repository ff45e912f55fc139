//! A fence acquires only through its own thread's accesses. So each lane that helps to clear a
//! slab's rows must fence, and meet the others, before the slab's pages are released.
//! loom cannot show this: its fences also acquire through the reads of other threads.

#[path = "common/lanes.rs"]
mod lanes;

use std::cell::{Cell, RefCell};
use std::sync::{Barrier, Mutex, OnceLock};
use std::thread;

use slabheap::{Device, Simulation};
use slabheap_device::atomic::{Order, Update};
use slabheap_device::layout::{MIN_HEAP, Placement};
use slabheap_device::machine::{self, Access, Collective, Machine, Place};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    RelaxedSwap,
    Fence,
    /// Of pages, to the pool.
    Release,
    Barrier,
}

thread_local! {
    static LANE: Cell<u32> = const { Cell::new(0) };
    static ACTIVE: Cell<u64> = const { Cell::new(1) };
    static STEPS: RefCell<Vec<Step>> = const { RefCell::new(Vec::new()) };
}

/// The address of the heap's one pool word.
static POOL: OnceLock<usize> = OnceLock::new();

/// Plays a warp of one or two lanes, each a thread of the host, and notes their steps.
static MACHINE: Machine = Machine {
    place,
    clock: zero,
    access,
    fence,
    wrote: pause,
    pause,
    active,
    collective,
    barrier,
    shared,
    exit,
};

#[test]
fn every_lane_that_swaps_rows_fences_before_the_release() -> slabheap::Result<()> {
    machine::install(&MACHINE);
    let heap = Device::simulated(Simulation::default()).heap(MIN_HEAP as usize)?;
    let placement = Placement::new(heap.base(), MIN_HEAP, 1).unwrap();
    let pool = placement.metadata + u64::from(placement.layout.pool(0)) * 8;
    POOL.set((heap.base() + pool) as usize).unwrap();
    // SAFETY: each block is live, and is freed once.
    let free = |block: usize| unsafe { heap.handle().free(block as *mut u8) };
    // One slab of eight rows, which is too many for a lane to clear by itself.
    let mut blocks = Vec::from_iter((0..256).map(|_| heap.handle().malloc(16).addr()));
    let last = blocks.split_off(254);
    blocks.into_iter().for_each(free);

    let lanes = thread::scope(|scope| {
        let lane = |lane: u32| {
            let block = last[lane as usize];
            scope.spawn(move || {
                LANE.set(lane);
                ACTIVE.set(lanes::BOTH);
                free(block);
                STEPS.take()
            })
        };
        [0, 1].map(lane).map(|lane| lane.join().unwrap())
    });
    let mut releases = 0;
    for steps in lanes {
        let swap = steps.iter().rposition(|&step| step == Step::RelaxedSwap);
        let after = &steps[swap.expect("the lane helps") + 1..];
        assert!(
            after.starts_with(&[Step::Fence, Step::Barrier]),
            "{after:?}"
        );
        releases += after.iter().filter(|&&step| step == Step::Release).count();
    }
    assert_eq!(releases, 1);
    assert_eq!(heap.stats()?.live_blocks, 0);
    heap.check()
}

fn note(step: Step) {
    STEPS.with_borrow_mut(|steps| steps.push(step));
}

unsafe extern "C-unwind" fn access(address: *mut u64, access: Access, order: Order) -> u64 {
    static MEMORY: Mutex<()> = Mutex::new(());
    match (access, order) {
        (Access::Update(Update::Swap, _), Order::Relaxed) => note(Step::RelaxedSwap),
        (Access::Update(Update::Or, _), Order::AcqRel) if POOL.get() == Some(&address.addr()) => {
            note(Step::Release)
        }
        _ => {}
    }
    let _alone = MEMORY.lock();
    // SAFETY: the heap passes a valid word, and the lock keeps the other lane off it.
    let word = unsafe { &mut *address };
    std::mem::replace(word, access.written(*word).unwrap_or(*word))
}

extern "C-unwind" fn collective(lanes: u64, operation: Collective) -> u64 {
    static OFFERS: Mutex<[u64; 2]> = Mutex::new([0; 2]);
    static BOTH: Barrier = Barrier::new(2);
    let meet = || (lanes == lanes::BOTH).then(|| BOTH.wait());
    let offer = lanes::offer(operation);
    OFFERS.lock().unwrap()[LANE.get() as usize] = offer;
    meet();
    let offers = *OFFERS.lock().unwrap();
    meet();
    if let Collective::Sync = operation {
        note(Step::Barrier);
    }
    lanes::result(lanes, operation, offers)
}

extern "C-unwind" fn place() -> Place {
    Place {
        thread: (LANE.get(), 0, 0).into(),
        block: (0, 0, 0).into(),
        block_dim: 2.into(),
        grid_dim: 1.into(),
        lane: LANE.get(),
        warp_width: 32,
        warp_slot: 0,
        multiprocessor: 0,
    }
}

extern "C-unwind" fn fence() {
    note(Step::Fence);
}

extern "C-unwind" fn active(_: usize) -> u64 {
    ACTIVE.get()
}

extern "C-unwind" fn zero() -> u64 {
    0
}

extern "C-unwind" fn pause() {}

extern "C-unwind" fn barrier(_: u64) -> u64 {
    unreachable!("the heap has no block barrier")
}

extern "C-unwind" fn shared(_: usize, _: usize, _: usize) -> *mut u8 {
    unreachable!("the heap uses no shared memory")
}

extern "C-unwind" fn exit() -> ! {
    unreachable!("the heap ends no thread")
}
