//! A simulated thread, and the calls by which its device code reaches the scheduler.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use slabheap_device::atomic::Order;
use slabheap_device::machine::{Access, Collective, Machine, Place};
use slabheap_device::sanitizer::Caller;

use super::sanitizer::Watch;
use super::stack::Limits;
use super::{Fault, StackSize, trap};

/// Why a thread stopped running.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    /// It has used up its turn.
    Preempted,
    /// It is waiting for memory to change.
    Paused,
    /// It asks which lanes are with it at this place in the source.
    Active(usize),
    Collective(u64, Collective),
    Barrier(u64),
    /// It asks for its block's array for a place in the source, with this size and alignment.
    Shared(usize, usize, usize),
    Ended,
    /// It has panicked, or ended because another has.
    Failed,
    /// The processor has refused an instruction's access to this address. It must not be resumed.
    Faulted {
        address: usize,
        place: Caller,
    },
    /// It has run out of stack, outside the allocator, and must not be resumed.
    Overflowed,
}

/// What the scheduler and the running thread share.
pub(super) struct Turn {
    pub place: Place,
    pub clock: u64,
    /// Atomic accesses that the thread may make before it is preempted.
    pub accesses: Cell<u32>,
    /// Set when the thread changes memory.
    pub wrote: Cell<bool>,
    /// Null unless the sanitizer checks the thread. It stays valid for the turn.
    pub watch: *mut Watch<'static>,
}

thread_local! {
    static TURN: Cell<*const Turn> = const { Cell::new(ptr::null()) };
    static YIELDER: Cell<*const Yielder<u64, Stop>> = const { Cell::new(ptr::null()) };
    /// The end of the running thread's reserve of stack.
    static RESERVE_END: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Thread {
    coroutine: Option<Coroutine<u64, Stop, Stop>>,
    stack_size: StackSize,
    limits: Limits,
}

impl Thread {
    /// A thread that will run `code`, which owns nothing.
    pub fn new(stack_size: StackSize, code: impl FnOnce() + Copy + 'static) -> Result<Self, Fault> {
        let stack = stack_size.take()?;
        Ok(Self {
            limits: Limits::of(&stack),
            stack_size,
            coroutine: Some(Coroutine::with_stack(stack, move |yielder, _| {
                swap_yielder(yielder);
                code();
                Stop::Ended
            })),
        })
    }

    /// With the guard page, so that an access there stays an overflow.
    pub fn stack(&self) -> Range<usize> {
        self.limits.guard_end - page_size::get()..self.limits.top
    }

    /// Runs the thread until it stops. `reply` answers its last stop.
    pub fn resume(&mut self, turn: &Turn, reply: u64) -> Stop {
        let Some(coroutine) = &mut self.coroutine else {
            return Stop::Ended;
        };
        TURN.set(turn);
        RESERVE_END.set(self.limits.reserve_end);
        let (CoroutineResult::Yield(stop) | CoroutineResult::Return(stop)) =
            trap::guarded(coroutine.trap_handler(), self.limits.guard_end, || {
                coroutine.resume(reply)
            });
        stop
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let Some(mut coroutine) = self.coroutine.take() else {
            return;
        };
        if coroutine.started() {
            // SAFETY: device code cannot be unwound, and like a GPU we end it where it stands.
            // Nothing outside the launch refers to its stack.
            unsafe { coroutine.force_reset() };
        } else {
            coroutine.force_unwind();
        }
        self.stack_size.give_back(coroutine.into_stack());
    }
}

// A launch may go on on another of the host's threads. So no function that stops may have the
// address of a thread-local at hand, and only these do.

#[inline(never)]
fn turn() -> *const Turn {
    TURN.get()
}

#[inline(never)]
fn swap_yielder(new: *const Yielder<u64, Stop>) -> *const Yielder<u64, Stop> {
    YIELDER.replace(new)
}

#[inline(never)]
fn is_in_reserve() -> bool {
    let local = 0;
    (&raw const local).addr() < RESERVE_END.get()
}

fn with_turn<T>(read: impl FnOnce(&Turn) -> T) -> T {
    // SAFETY: device code runs only inside `resume`, which borrows the turn.
    read(unsafe { &*turn() })
}

/// `None` unless the sanitizer checks the thread. `check` must not stop.
pub(super) fn with_watch<T>(check: impl FnOnce(&mut Watch) -> T) -> Option<T> {
    // SAFETY: the scheduler has lent it for the turn, and no call is made from within another.
    unsafe { with_turn(|turn| turn.watch).as_mut() }.map(check)
}

fn stop(reason: Stop) -> u64 {
    let yielder = swap_yielder(ptr::null());
    // SAFETY: the running thread set it, to a value on its own stack.
    let reply = unsafe { &*yielder }.suspend(reason);
    swap_yielder(yielder);
    reply
}

pub(super) fn end(reason: Stop) -> ! {
    stop(reason);
    unreachable!("a thread that has ended is not resumed")
}

/// Ends a thread that has only its reserve of stack left.
pub(super) fn keep_reserve() {
    if is_in_reserve() {
        end(Stop::Overflowed);
    }
}

pub(super) static MACHINE: Machine = Machine {
    place,
    clock,
    access,
    fence,
    wrote,
    pause,
    active,
    collective,
    barrier,
    shared,
    exit,
};

extern "C-unwind" fn place() -> Place {
    with_turn(|turn| turn.place)
}

extern "C-unwind" fn clock() -> u64 {
    // Reading the clock takes time, or a loop that waits for it would never end.
    fence();
    with_turn(|turn| turn.clock)
}

unsafe extern "C-unwind" fn access(word: *mut u64, access: Access, _: Order) -> u64 {
    fence();
    // SAFETY: device code passes a valid word. Other host threads may be running kernels on it.
    let word = unsafe { AtomicU64::from_ptr(word) };
    let changed = |old| access.written(old).filter(|&new| new != old);
    let result = word.try_update(Ordering::SeqCst, Ordering::SeqCst, changed);
    if result.is_ok() {
        wrote();
    }
    result.unwrap_or_else(|unchanged| unchanged)
}

pub(super) extern "C-unwind" fn wrote() {
    with_turn(|turn| turn.wrote.set(true));
}

/// Memory is sequentially consistent here, so a fence is only a chance to switch threads.
pub(super) extern "C-unwind" fn fence() {
    if with_turn(|turn| turn.accesses.replace(turn.accesses.get().saturating_sub(1))) == 0 {
        stop(Stop::Preempted);
    }
}

extern "C-unwind" fn pause() {
    stop(Stop::Paused);
}

/// Every allocation and free starts with this call, and none makes it while it is changing the heap.
extern "C-unwind" fn active(site: usize) -> u64 {
    keep_reserve();
    stop(Stop::Active(site))
}

extern "C-unwind" fn collective(lanes: u64, operation: Collective) -> u64 {
    stop(Stop::Collective(lanes, operation))
}

extern "C-unwind" fn barrier(value: u64) -> u64 {
    stop(Stop::Barrier(value))
}

extern "C-unwind" fn shared(site: usize, size: usize, align: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(stop(Stop::Shared(site, size, align)) as usize)
}

extern "C-unwind" fn exit() -> ! {
    end(Stop::Failed)
}
