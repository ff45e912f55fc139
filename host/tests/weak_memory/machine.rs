//! Plays the GPU for the heap's real source, with loom behind every atomic. A lane is a thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use loom::sync::atomic::AtomicU64;
use slabheap_device::atomic::{Order, Update};
use slabheap_device::layout::Offset;
use slabheap_device::machine::{Access, Collective, Machine, Place};

use crate::lanes::{self, BOTH};
use crate::pair::Pair;

/// Zero words that one execution may touch. Loom needs them made before its threads start.
const SPARE_WORDS: usize = 64;
/// A thread that comes to one word this often is waiting for another, which loom has to be told.
/// A yield forces a switch and so hides races; it must not come in a sweep that waits for nobody.
const VISITS_PER_YIELD: u32 = 8;

/// A fault planted in the machine, as if the source had it.
#[derive(Clone, Debug)]
pub enum Sabotage {
    None,
    /// Each thread skips its fence with this number.
    SkipFence(u32),
    /// Accesses to these words order nothing.
    Relax(Range<Offset>),
    /// Accesses to these words release nothing.
    SkipRelease(Range<Offset>),
    /// A compare-exchange on these words does not compare.
    SkipCompare(Range<Offset>),
    /// These words are always zero.
    Erase(Range<Offset>),
    /// An update of these words is a load, and then a store.
    Tear(Range<Offset>),
    /// Updates of this kind leave these words as they are.
    Ignore(Update, Range<Offset>),
    /// A warp's barriers order nothing.
    SkipBarriers,
}

struct Word {
    atomic: AtomicU64,
    /// A load that gives anything else is stale.
    newest: Cell<u64>,
}

/// The metadata during one execution.
struct Memory {
    metadata: Range<*mut u64>,
    words: HashMap<Offset, Rc<Word>>,
    spare: Vec<Rc<Word>>,
    sabotage: Sabotage,
    pair: Rc<Pair>,
}

#[derive(Default)]
struct History {
    /// Its lane, if it is one of the pair.
    lane: Option<u32>,
    fences: u32,
    visits: HashMap<Offset, u32>,
}

thread_local! {
    // Loom's threads all run on the test's.
    static MEMORY: RefCell<Option<Memory>> = const { RefCell::new(None) };
    static STALE_LOADS_LEFT: Cell<u32> = const { Cell::new(0) };
}

loom::thread_local! {
    static HISTORY: RefCell<History> = RefCell::default();
}

/// Runs `threads` with the `metadata`, which holds `initial` and otherwise zeros, under
/// loom, and returns the words that they leave. Outside this, accesses go straight to memory.
///
/// At most `stale_loads` loads get an outdated value. Loom itself has no such bound, and would try
/// every combination of the many hints that a request reads.
pub fn under_loom(
    metadata: Range<*mut u64>,
    initial: &[(Offset, u64)],
    sabotage: Sabotage,
    stale_loads: u32,
    threads: impl FnOnce(),
) -> Vec<(Offset, u64)> {
    let word = |value| {
        Rc::new(Word {
            atomic: AtomicU64::new(value),
            newest: Cell::new(value),
        })
    };
    let words = initial
        .iter()
        .map(|&(offset, value)| (offset, word(value)))
        .collect();
    MEMORY.set(Some(Memory {
        metadata,
        pair: Rc::default(),
        words,
        spare: (0..SPARE_WORDS).map(|_| word(0)).collect(),
        sabotage,
    }));
    STALE_LOADS_LEFT.set(stale_loads);
    threads();
    let mut words: Vec<_> = MEMORY.take().unwrap().words.into_iter().collect();
    words.sort_by_key(|&(offset, _)| offset);
    words
        .iter()
        .map(|(offset, word)| (*offset, word.newest.get()))
        .collect()
}

/// Makes this the machine, and forgets an execution that ended in a panic.
pub fn install() {
    static MACHINE: Machine = Machine {
        place,
        clock,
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
    slabheap_device::machine::install(&MACHINE);
    MEMORY.set(None);
}

unsafe extern "C-unwind" fn access(address: *mut u64, access: Access, mut order: Order) -> u64 {
    let modelled = MEMORY.with_borrow_mut(|memory| {
        let Memory {
            metadata,
            words,
            spare,
            sabotage,
            ..
        } = memory
            .as_mut()
            .filter(|it| it.metadata.contains(&address))?;
        let offset = ((address.addr() - metadata.start.addr()) / size_of::<u64>()) as Offset;
        let word = words
            .entry(offset)
            .or_insert_with(|| spare.pop().expect("too few spare words"));
        Some((offset, word.clone(), sabotage.clone()))
    });
    let Some((offset, word, sabotage)) = modelled else {
        // SAFETY: the heap passes a valid word, and no other thread runs meanwhile.
        let word = unsafe { &mut *address };
        return std::mem::replace(word, access.written(*word).unwrap_or(*word));
    };

    let visits = HISTORY.with(|history| {
        *history
            .borrow_mut()
            .visits
            .entry(offset)
            .and_modify(|n| *n += 1)
            .or_insert(1)
    });
    if visits.is_multiple_of(VISITS_PER_YIELD) {
        pause();
    }
    match (sabotage, access) {
        (Sabotage::Relax(words), _) if words.contains(&offset) => order = Order::Relaxed,
        (Sabotage::SkipRelease(words), _) if words.contains(&offset) => {
            order = if order.acquires() {
                Order::Acquire
            } else {
                Order::Relaxed
            }
        }
        (Sabotage::Erase(words), _) if words.contains(&offset) => return 0,
        (Sabotage::SkipCompare(words), Access::CompareExchange(expected, new))
            if words.contains(&offset) =>
        {
            perform(&word, Access::Store(new), order);
            return expected;
        }
        (Sabotage::Tear(words), Access::Update(..)) if words.contains(&offset) => {
            let old = perform(&word, Access::Update(Update::Or, 0), order);
            perform(
                &word,
                Access::Store(access.written(old).unwrap_or(old)),
                order,
            );
            return old;
        }
        (Sabotage::Ignore(ignored, words), Access::Update(update, _))
            if update == ignored && words.contains(&offset) =>
        {
            return perform(&word, Access::Update(Update::Or, 0), order);
        }
        _ => {}
    }
    perform(&word, access, order)
}

/// Makes the access, within the bound on stale loads.
fn perform(word: &Word, access: Access, order: Order) -> u64 {
    let access = match access {
        // This changes nothing either, but loom gives it only the newest value.
        Access::Load if STALE_LOADS_LEFT.get() == 0 => Access::CompareExchange(u64::MAX, u64::MAX),
        _ => access,
    };
    let old = apply(&word.atomic, access, order);
    if old != word.newest.get() {
        STALE_LOADS_LEFT.set(STALE_LOADS_LEFT.get().saturating_sub(1));
    }
    if let Some(new) = access.written(old) {
        word.newest.set(new);
    }
    old
}

fn apply(word: &AtomicU64, access: Access, order: Order) -> u64 {
    let reading = if order.acquires() {
        Ordering::Acquire
    } else {
        Ordering::Relaxed
    };
    let ordering = match order {
        Order::Relaxed | Order::Acquire => reading,
        Order::Release => Ordering::Release,
        Order::AcqRel => Ordering::AcqRel,
    };
    match access {
        Access::Load => word.load(reading),
        // Loom does not order a store with a concurrent update of the word, as coherence does.
        Access::Store(value) | Access::Update(Update::Swap, value) => word.swap(value, ordering),
        Access::Update(Update::Add, value) => word.fetch_add(value, ordering),
        Access::Update(Update::And, value) => word.fetch_and(value, ordering),
        Access::Update(Update::Or, value) => word.fetch_or(value, ordering),
        Access::Update(Update::Min, value) => word.fetch_min(value, ordering),
        Access::Update(Update::Max, value) => word.fetch_max(value, ordering),
        Access::CompareExchange(expected, new) => word
            .compare_exchange(expected, new, ordering, reading)
            .unwrap_or_else(|found| found),
    }
}

fn sabotage() -> Option<Sabotage> {
    MEMORY.with_borrow(|memory| Some(memory.as_ref()?.sabotage.clone()))
}

extern "C-unwind" fn fence() {
    let Some(sabotage) = sabotage() else { return };
    let number = HISTORY.with(|history| {
        let fences = &mut history.borrow_mut().fences;
        std::mem::replace(fences, *fences + 1)
    });
    if !matches!(sabotage, Sabotage::SkipFence(skipped) if skipped == number) {
        loom::sync::atomic::fence(Ordering::AcqRel);
    }
}

extern "C-unwind" fn pause() {
    if sabotage().is_some() {
        loom::thread::yield_now();
    }
}

extern "C-unwind" fn place() -> Place {
    let (zero, one) = ((0, 0, 0).into(), 1.into());
    Place {
        thread: zero,
        block: zero,
        block_dim: one,
        grid_dim: one,
        lane: lane().unwrap_or(0),
        warp_width: 32,
        warp_slot: 0,
        multiprocessor: 0,
    }
}

extern "C-unwind" fn clock() -> u64 {
    0
}

/// Makes the calling thread one of the two lanes of a warp. Any other is a warp by itself.
pub fn become_lane(lane: u32) {
    HISTORY.with(|history| history.borrow_mut().lane = Some(lane));
}

fn lane() -> Option<u32> {
    sabotage()?;
    HISTORY.with(|history| history.borrow().lane)
}

extern "C-unwind" fn active(_: usize) -> u64 {
    if lane().is_some() { BOTH } else { 1 }
}

extern "C-unwind" fn collective(lanes: u64, operation: Collective) -> u64 {
    let (lane, offer) = (lane().unwrap_or(0), lanes::offer(operation));
    let offers = match lanes {
        BOTH => {
            let orders = matches!(operation, Collective::Sync)
                && !matches!(sabotage(), Some(Sabotage::SkipBarriers));
            let pair = MEMORY.with_borrow(|memory| memory.as_ref().unwrap().pair.clone());
            pair.meet(lane, offer, orders)
        }
        _ => [offer; 2],
    };
    lanes::result(lanes, operation, offers)
}

extern "C-unwind" fn barrier(value: u64) -> u64 {
    value
}

extern "C-unwind" fn shared(_: usize, _: usize, _: usize) -> *mut u8 {
    unreachable!("the heap uses no shared memory")
}

extern "C-unwind" fn exit() -> ! {
    unreachable!("the heap ends no thread")
}
