//! A stream's queued work, and running it beside that of the device's other streams.
//!
//! A kernel runs before its launch returns, unless all its threads come to wait. It then stays in
//! its stream, and takes turns with whatever is launched or waited for next.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use crate::Fault;
use crate::simulator::{Cut, Idleness, Launch, Timeline};

/// How many transfers may wait, so that a stream nobody synchronises stays small.
const DEPTH: usize = 1024;
/// The most turns that a kernel's warps take before another stream has its own.
const LONGEST_SLICE: u32 = 256;

/// The streams of one device.
#[derive(Default)]
pub struct Streams {
    all: Mutex<Vec<Weak<Stream>>>,
    /// How many kernels are queued in them.
    kernels: AtomicUsize,
    /// Rises whenever their work gets anywhere, on any of the host's threads.
    progress: AtomicU64,
    /// Those that nobody has been told of.
    faults: Mutex<VecDeque<Fault>>,
}

pub struct Stream {
    siblings: Arc<Streams>,
    /// Locked by whoever runs its work.
    queue: Mutex<VecDeque<Work>>,
    /// Chooses the lengths of its turns.
    random: Mutex<fastrand::Rng>,
    pub timeline: Arc<Timeline>,
}

pub enum Work {
    Transfer(Box<dyn FnOnce() + Send>),
    Kernel(Box<Launch>),
    Reach(Arc<Mark>),
    Await(Arc<Mark>),
}

/// A point in a stream.
pub struct Mark {
    stream: Weak<Stream>,
    pub launches: Cut,
    pub reached: OnceLock<Instant>,
}

/// What becomes of a kernel whose threads all wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// It stays queued.
    Leaves,
    /// It is a deadlock, if that lasts.
    Insists,
}

impl Streams {
    pub fn create(self: &Arc<Self>, seed: u64) -> Arc<Stream> {
        let stream = Arc::new(Stream {
            siblings: self.clone(),
            queue: Mutex::default(),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            timeline: Arc::default(),
        });
        let mut all = self.all.lock();
        all.retain(|stream| stream.strong_count() > 0);
        all.push(Arc::downgrade(&stream));
        stream
    }

    pub fn alive(&self) -> Vec<Arc<Stream>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn take_fault(&self) -> Option<Fault> {
        self.faults.lock().pop_front()
    }
}

impl Stream {
    /// Queues a transfer, which runs only when something waits for it.
    pub fn defer(&self, transfer: impl FnOnce() + Send + 'static) {
        if self.queue.lock().len() >= DEPTH {
            self.run_all(Patience::Leaves);
        }
        self.queue
            .lock()
            .push_back(Work::Transfer(Box::new(transfer)));
    }

    /// Queues `work`, and runs the stream as far as it goes.
    pub fn submit(&self, work: Work) {
        if let Work::Kernel(_) = work {
            self.siblings.kernels.fetch_add(1, SeqCst);
        }
        self.queue.lock().push_back(work);
        self.run_all(Patience::Leaves);
    }

    pub fn mark(self: &Arc<Self>) -> Arc<Mark> {
        let mark = Arc::new(Mark {
            stream: Arc::downgrade(self),
            launches: self.timeline.end(),
            reached: OnceLock::new(),
        });
        self.submit(Work::Reach(mark.clone()));
        mark
    }

    pub fn is_empty(&self) -> bool {
        self.queue.try_lock().is_some_and(|queue| queue.is_empty())
    }

    /// Whether it has nothing to do. A kernel that was left waiting gets another try, since the host
    /// may be polling for it.
    pub fn poll(&self) -> bool {
        let (launches, is_stuck) = (self.timeline.end(), self.is_stuck());
        if is_stuck {
            self.run_all(Patience::Leaves);
        }
        let is_idle = self.is_empty();
        if is_idle {
            launches.close();
        }
        is_idle
    }

    /// Whether it has been left at a kernel or at a wait. One that a thread is running has not.
    pub fn is_stuck(&self) -> bool {
        let is_wait = |work: &Work| matches!(work, Work::Kernel(_) | Work::Await(_));
        (self.queue.try_lock()).is_some_and(|queue| queue.front().is_some_and(is_wait))
    }

    /// The host's wait.
    pub fn finish(&self) {
        let launches = self.timeline.end();
        self.run_all(Patience::Insists);
        launches.close();
    }

    fn run_all(&self, patience: Patience) {
        self.run_until(patience, VecDeque::is_empty);
    }

    fn run_until(&self, patience: Patience, is_done: impl Fn(&VecDeque<Work>) -> bool) {
        let (mut queue, mut idleness) = (self.queue.lock(), Idleness::default());
        let mut progress = self.siblings.progress.load(SeqCst);
        while !is_done(&queue) && !(patience == Patience::Leaves && idleness.is_waiting()) {
            self.step(&mut queue, &mut idleness, patience);
            // Transfers are run as late as may be, so other streams' wait until nothing else helps.
            if self.siblings.kernels.load(SeqCst) > 1 || idleness.is_restless() {
                for other in self.siblings.alive() {
                    let wants = |queue: &VecDeque<Work>| {
                        idleness.is_restless() || matches!(queue.front(), Some(Work::Kernel(_)))
                    };
                    if !is_done(&queue)
                        && let Some(mut queue) = other.queue.try_lock().filter(|it| wants(it))
                    {
                        other.step(&mut queue, &mut idleness, Patience::Leaves);
                    }
                }
            }
            if std::mem::replace(&mut progress, self.siblings.progress.load(SeqCst)) != progress {
                idleness = Idleness::default();
            }
        }
    }

    /// Does the first piece of work, or a slice of it.
    fn step(&self, queue: &mut VecDeque<Work>, idleness: &mut Idleness, patience: Patience) {
        let is_done = match queue.front_mut() {
            None => return,
            Some(Work::Kernel(launch)) => self.run_slice(launch, idleness, patience),
            Some(Work::Await(mark)) => mark.approach(idleness, patience),
            Some(Work::Transfer(_) | Work::Reach(_)) => true,
        };
        match queue.pop_front_if(|_| is_done) {
            None => return,
            Some(Work::Transfer(transfer)) => transfer(),
            Some(Work::Reach(mark)) => _ = mark.reached.set(Instant::now()),
            Some(Work::Kernel(_)) => _ = self.siblings.kernels.fetch_sub(1, SeqCst),
            Some(Work::Await(_)) => {}
        }
        *idleness = Idleness::default();
        self.siblings.progress.fetch_add(1, SeqCst);
    }

    /// Says whether the launch is over.
    fn run_slice(&self, launch: &mut Launch, idleness: &mut Idleness, patience: Patience) -> bool {
        let turns = self.random.lock().u32(1..=LONGEST_SLICE);
        let slice = launch.run(turns, idleness, patience == Patience::Insists);
        if slice.has_progressed {
            self.siblings.progress.fetch_add(1, SeqCst);
        }
        let Some(outcome) = slice.outcome else {
            return false;
        };
        self.siblings.faults.lock().extend(outcome.err());
        true
    }
}

impl Mark {
    /// One that has been reached.
    pub fn past() -> Arc<Self> {
        Arc::new(Self {
            stream: Weak::new(),
            launches: Cut::default(),
            reached: Instant::now().into(),
        })
    }

    pub fn is_reached(&self) -> bool {
        self.reached.get().is_some()
    }

    /// The host's wait.
    pub fn finish(&self) {
        if let Some(stream) = self.stream.upgrade().filter(|_| !self.is_reached()) {
            stream.run_until(Patience::Insists, |_| self.is_reached());
        }
        self.launches.close();
    }

    /// Runs a step of its stream, and says whether it has been reached.
    fn approach(&self, idleness: &mut Idleness, patience: Patience) -> bool {
        if let Some(stream) = self.stream.upgrade().filter(|_| !self.is_reached()) {
            match stream.queue.try_lock() {
                Some(mut queue) => stream.step(&mut queue, idleness, patience),
                // Another of the host's threads is running it.
                None => std::thread::yield_now(),
            }
        }
        self.is_reached()
    }
}
