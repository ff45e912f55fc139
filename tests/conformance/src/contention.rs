//! Atomics that many blocks contend for. The outcome does not depend on the threads' order.
#![allow(
    clippy::missing_spin_loop,
    reason = "a wait with no hint is the harder case"
)]

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::hint::spin_loop;
use core::iter::repeat_with;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{
    AtomicBool, AtomicI16, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence,
};

use spin::RelaxStrategy;

use crate::value::digest;
use crate::{BLOCK_SIZE, Case, Phase, Plan, Trace, block};

/// Plain memory, which the case's own synchronisation guards.
#[derive(Default)]
struct Plain<T>(UnsafeCell<T>);

// SAFETY: `get` leaves exclusion to its caller.
unsafe impl<T: Send> Sync for Plain<T> {}

impl<T> Plain<T> {
    /// # Safety
    /// Every other access happens before the call, or after the last use of the result.
    #[allow(clippy::mut_from_ref)]
    unsafe fn get(&self) -> &mut T {
        // SAFETY: the caller's contract.
        unsafe { &mut *self.0.get() }
    }
}

/// A turn of a wait for a thread that may have stopped, as one that allocates does on the CPU back
/// end. That runs one thread at a time, and must be told. GPUs just spin, and the host never waits.
struct Wait;

impl RelaxStrategy for Wait {
    fn relax() {
        if cfg!(any(target_arch = "nvptx64", target_arch = "amdgpu")) {
            spin_loop();
        } else {
            slabheap_device::thread::pause();
        }
    }
}

/// State that a crowd of `size` threads works on.
trait Crowd: Sync + Sized {
    fn new(size: usize) -> Self;
    fn contend(&self, thread: usize, trace: &mut Trace);
    fn tally(self, trace: &mut Trace);
}

fn run<C: Crowd>(phase: u8, thread: usize, size: usize, trace: &mut Trace) {
    static STATE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
    let state = STATE.load(Relaxed).cast::<C>();
    if phase == Phase::SetUp as u8 {
        STATE.store(Box::into_raw(Box::new(C::new(size))).cast(), Relaxed);
    } else if phase == Phase::Contend as u8 {
        // SAFETY: the launch before this one made it.
        unsafe { &*state }.contend(thread, trace);
    } else {
        // SAFETY: as above, and this launch of one thread is the last.
        unsafe { Box::from_raw(state) }.tally(trace);
    }
}

fn many<T: Default>(len: usize) -> Vec<T> {
    repeat_with(T::default).take(len).collect()
}

/// A total on a cache line of its own, so that taking a lock does not happen to refresh it.
#[derive(Default)]
#[repr(align(256))]
struct Total(Plain<u64>);

/// Defines a crowd that adds to a plain total between `$lock` and `$unlock`.
macro_rules! spin_locks {
    ($($name:ident($flag:ident: $atomic:ty) $lock:block $unlock:block)*) => {$(
        #[derive(Default)]
        struct $name($atomic, Total);

        impl Crowd for $name {
            fn new(_: usize) -> Self {
                Self::default()
            }

            fn contend(&self, _: usize, _: &mut Trace) {
                let $flag = &self.0;
                $lock
                // SAFETY: the lock is held.
                *unsafe { self.1.0.get() } += 1;
                $unlock
            }

            fn tally(self, trace: &mut Trace) {
                let total = self.1.0.0.into_inner();
                see!(trace, total);
            }
        }
    )*};
}

spin_locks! {
    SwapLock(lock: AtomicU32)
        { while lock.swap(1, Acquire) == 1 {} }
        { lock.store(0, Release) }
    BoolLock(lock: AtomicBool)
        { while lock.swap(true, Acquire) { spin_loop() } }
        { lock.swap(false, Release); }
    CompareExchangeLock(lock: AtomicU64)
        { while lock.compare_exchange_weak(0, 1, Acquire, Relaxed).is_err() {} }
        { lock.fetch_sub(1, Release); }
    TestAndTestAndSetLock(lock: AtomicU32)
        { while lock.swap(1, Acquire) == 1 { while lock.load(Relaxed) == 1 { spin_loop() } } }
        { lock.store(0, SeqCst) }
    BitLock(lock: AtomicU16)
        { while lock.fetch_or(4, SeqCst) & 4 != 0 {} }
        { lock.fetch_and(!4, SeqCst); }
    FencedLock(lock: AtomicU32)
        { while lock.swap(1, Relaxed) == 1 {} fence(Acquire) }
        { fence(Release); lock.store(0, Relaxed) }
    TicketLock(tickets: [AtomicU32; 2])
        { let mine = tickets[0].fetch_add(1, Relaxed); while tickets[1].load(Acquire) != mine {} }
        { tickets[1].fetch_add(1, Release); }
}

/// Defines a crowd whose state starts as its default.
macro_rules! crowds {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($field:ident: $type:ty),* $(,)? }
        |$thread:pat_param, $trace:pat_param| $contend:block
        => $($tally:expr),*;
    )*) => {$(
        $(#[$doc])*
        #[derive(Default)]
        struct $name { $($field: $type),* }

        impl Crowd for $name {
            fn new(_: usize) -> Self {
                Self::default()
            }

            fn contend(&self, $thread: usize, $trace: &mut Trace) {
                let Self { $($field),* } = self;
                $contend
            }

            fn tally(self, trace: &mut Trace) {
                let Self { $($field),* } = self;
                see!(trace, $($tally),*);
            }
        }
    )*};
}

crowds! {
    /// Neighbours in a word, each of which must leave the others alone.
    Neighbours { bytes: [AtomicU8; 8], halves: [AtomicU16; 4], lows: [AtomicI16; 4] }
    |thread, _| {
        let value = digest(&thread);
        bytes[thread % 7].fetch_add(value as u8, Relaxed);
        bytes[7].store(0x5A, Relaxed);
        halves[thread % 3].fetch_xor(value as u16, AcqRel);
        halves[3].swap(0xA55A, Relaxed);
        lows[thread % 4].fetch_min(value as i16, Relaxed);
    }
    => bytes.map(AtomicU8::into_inner), halves.map(AtomicU16::into_inner),
        lows.map(AtomicI16::into_inner);

    Counters { sum: AtomicU64, tickets: AtomicU32, squares: AtomicU64, product: AtomicU32 }
    |thread, _| {
        sum.fetch_sub(digest(&thread), Relaxed);
        let ticket = u64::from(tickets.fetch_add(1, Relaxed));
        squares.fetch_add(ticket * ticket, SeqCst);
        product.update(Relaxed, Relaxed, |old| (old | 1).wrapping_mul(2 * thread as u32 + 1));
    }
    => sum.into_inner(), tickets.into_inner(), squares.into_inner(), product.into_inner();

    /// Each block counts in shared memory, with an atomic and under a lock.
    SharedMemory { counted: AtomicU64, locked: AtomicU64 }
    |_, _| {
        block::with_shared(|words| {
            let (is_first, words) = (block::index_in_block() == 0, words.cast::<[u32; 3]>());
            if is_first {
                // SAFETY: the others wait at the barrier.
                unsafe { words.write([0; 3]) };
            }
            block::sync_threads();
            // SAFETY: the three words are initialised, and have these types' layout.
            let [count, lock, total] = unsafe { &*words.cast::<[AtomicU32; 3]>() };
            count.fetch_add(1, Relaxed);
            while lock.swap(1, Acquire) == 1 {}
            // SAFETY: the lock is held.
            unsafe { *total.as_ptr() += 1 };
            lock.store(0, Release);
            block::sync_threads();
            if is_first {
                counted.fetch_add(count.load(Relaxed).into(), Relaxed);
                locked.fetch_add(total.load(Relaxed).into(), Relaxed);
            }
        })
    }
    => counted.into_inner(), locked.into_inner();

    /// Threads push nodes on a lock-free stack, and read the node below theirs.
    Stack { top: AtomicPtr<Node> }
    |thread, _| {
        let node = Box::into_raw(Box::new(Node { below: ptr::null_mut(), sum: 0 }));
        top.update(AcqRel, Acquire, |below| {
            // SAFETY: the node is not yet shared, and the one below is never written again.
            unsafe { *node = Node { below, sum: below.as_ref().map_or(0, |n| n.sum) + thread } };
            node
        });
    }
    // SAFETY: the crowd has ended.
    => unsafe { Node::free_all(top.into_inner()) };

    SpinMutex { list: spin::mutex::SpinMutex<Vec<u32>, Wait> }
    |thread, _| { list.lock().push(thread as u32) }
    => list.lock().len(), list.lock().iter().map(digest).fold(0, u64::wrapping_add);

    SpinTicketMutex { total: spin::mutex::TicketMutex<u64> }
    |thread, _| { *total.lock() += thread as u64 }
    => total.into_inner();

    /// A reader must never see half of a write.
    SpinRwLock { pair: spin::RwLock<[u32; 2]> }
    |thread, trace| {
        if thread.is_multiple_of(8) {
            pair.write().iter_mut().for_each(|half| *half += 1);
        }
        let [low, high] = *pair.read();
        see!(trace, low == high);
    }
    => pair.into_inner();

    SpinOnce { table: spin::once::Once<Vec<u64>, Wait>, calls: AtomicU32 }
    |thread, trace| {
        let table = table.call_once(|| {
            calls.fetch_add(1, Relaxed);
            (0..100_u32).map(|n| digest(&n)).collect()
        });
        see!(trace, table[thread % table.len()]);
    }
    => calls.into_inner(), table.is_completed();
}

struct Node {
    below: *mut Node,
    sum: usize,
}

impl Node {
    /// Gives the number of nodes, and the largest sum.
    ///
    /// # Safety
    /// The list is of boxes that nothing else refers to.
    unsafe fn free_all(mut top: *mut Self) -> (usize, usize) {
        let (mut count, mut sum) = (0, 0);
        while !top.is_null() {
            // SAFETY: the caller's contract.
            let node = unsafe { Box::from_raw(top) };
            (top, count, sum) = (node.below, count + 1, node.sum.max(sum));
        }
        (count, sum)
    }
}

/// Each thread waits for a message from the block before its own, and passes it on.
struct Messages(Vec<Mailbox>, Vec<AtomicU32>);

#[derive(Default)]
#[repr(align(16))]
struct Mailbox {
    /// Reading this puts the message in the reader's cache before it is written.
    bait: AtomicU64,
    message: Plain<u64>,
}

impl Crowd for Messages {
    fn new(size: usize) -> Self {
        Self(many(size), many(size))
    }

    fn contend(&self, thread: usize, trace: &mut Trace) {
        let Self(mailboxes, flags) = self;
        // Each kind of access takes its turn at acquiring and at releasing.
        let is_sent = |flag: &AtomicU32| match thread % 4 {
            0 => flag.load(Acquire) == 1,
            1 => flag.fetch_max(0, Acquire) == 1,
            2 => flag.fetch_and(1, AcqRel) == 1,
            _ => flag.compare_exchange(2, 2, Relaxed, Acquire) == Err(1),
        };
        let mut message = thread as u64;
        if let Some(sender) = thread.checked_sub(BLOCK_SIZE as usize) {
            // SAFETY: nobody writes it.
            message += unsafe { mailboxes[sender].bait.as_ptr().read_volatile() };
            while !is_sent(&flags[sender]) {
                Wait::relax();
            }
            // SAFETY: the sender has released it, and this thread alone reads it.
            message += *unsafe { mailboxes[sender].message.get() };
        }
        // SAFETY: its reader waits for the flag.
        *unsafe { mailboxes[thread].message.get() } = digest(&message) >> 1;
        match thread / 4 % 4 {
            0 => flags[thread].store(1, Release),
            1 => _ = flags[thread].swap(1, Release),
            2 => _ = flags[thread].fetch_add(1, SeqCst),
            _ => _ = flags[thread].compare_exchange(0, 1, Release, Relaxed),
        }
        see!(trace, message);
    }

    fn tally(self, _: &mut Trace) {}
}

/// Each thread writes through an `Arc` and drops it. The last drop must see all those writes.
struct Arcs {
    handles: Vec<Plain<Option<Arc<Ballot>>>>,
    counted: Arc<AtomicU64>,
}

struct Ballot {
    votes: Vec<Plain<u64>>,
    counted: Arc<AtomicU64>,
}

impl Drop for Ballot {
    fn drop(&mut self) {
        let votes = self.votes.iter_mut().map(|vote| *vote.0.get_mut());
        self.counted.fetch_add(votes.sum(), Relaxed);
    }
}

impl Crowd for Arcs {
    /// The threads of one index in every block share a ballot.
    fn new(size: usize) -> Self {
        let counted = Arc::<AtomicU64>::default();
        let ballot = || {
            Arc::new(Ballot {
                votes: many(size / BLOCK_SIZE as usize),
                counted: counted.clone(),
            })
        };
        let ballots: Vec<_> = repeat_with(ballot).take(BLOCK_SIZE as usize).collect();
        let handles = ballots.iter().cycle().take(size);
        let handles = handles.map(|ballot| Plain(Some(ballot.clone()).into()));
        Self {
            handles: handles.collect(),
            counted,
        }
    }

    fn contend(&self, thread: usize, trace: &mut Trace) {
        // SAFETY: the handle is this thread's alone.
        let ballot = unsafe { self.handles[thread].get() }.take();
        let upgraded = ballot.as_ref().and_then(|b| Arc::downgrade(b).upgrade());
        see!(trace, upgraded.is_some());
        if let Some(ballot) = upgraded {
            // SAFETY: and so is the vote, until the last handle is dropped.
            *unsafe { ballot.votes[thread / BLOCK_SIZE as usize].get() } += thread as u64;
        }
    }

    fn tally(self, trace: &mut Trace) {
        let counted = self.counted;
        see!(trace, counted.load(Relaxed), Arc::strong_count(&counted));
    }
}

macro_rules! cases {
    ($($crowd:ident)*) => {&[&[$(
        case!(stringify!($crowd), Plan::Crowd, (phase: u8, thread: usize, size: usize), trace => {
            run::<$crowd>(phase, thread, size, trace)
        })
    ),*]]};
}

pub const CASES: &[&[Case]] = cases! {
    Neighbours Counters Stack Messages Arcs
    SwapLock BoolLock CompareExchangeLock TestAndTestAndSetLock BitLock FencedLock TicketLock
    SharedMemory SpinMutex SpinTicketMutex SpinRwLock SpinOnce
};
