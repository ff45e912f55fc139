//! Answering a growing heap's requests for memory.
//!
//! No kernel can interrupt the host, so on CUDA a thread polls the heap's link. HIP's mapping is not
//! known to be safe under a running kernel, so there a launch first answers what earlier ones have
//! asked for. The CPU back end answers each request as it is made.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use slabheap_device::layout::{Link, Refusal, Request, SEGMENT_PAGES};

use super::segments::Segments;
use crate::driver::Kind;
use crate::memory::{Allocation, Growing, Untracked};
use crate::{Backend, Coherence, Device, Error, Result};

/// After a launch or a request, the thread sleeps for this share of the time since, between polls.
/// So a kernel that starts to allocate late loses little in proportion, and idling costs nothing.
const SLEEP_SHARE: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(25);
/// Requests come in quick succession, so after one it does not sleep for this long.
const VIGIL: Duration = Duration::from_micros(500);
/// A launch wakes it only from a longer sleep than this.
const NAP: Duration = Duration::from_micros(200);
/// A refusal is taken back after this long, since others may have freed memory.
const REFUSAL: Duration = Duration::from_millis(100);

/// Owns the heap's memory, and serves it until it is dropped.
pub(super) struct Grower {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    device: Device,
    link: Untracked,
    segments: Mutex<Segments>,
    is_asleep: AtomicBool,
    is_dropped: AtomicBool,
}

impl Grower {
    pub fn new(device: &Device, segments: Segments) -> Result<Self> {
        let link = Untracked::new(device, Kind::Pinned, Coherence::Fine, size_of::<Link>())?;
        // SAFETY: it is new host memory of this size.
        unsafe {
            ptr::with_exposed_provenance_mut::<Link>(link.address as usize).write(Link::default())
        };
        let shared = Arc::new(Shared {
            device: device.clone(),
            link,
            segments: Mutex::new(segments),
            is_asleep: false.into(),
            is_dropped: false.into(),
        });
        let mut grower = Self {
            shared: shared.clone(),
            thread: None,
        };
        match device.backend() {
            Backend::Cuda => {
                let builder = thread::Builder::new().name("slabheap grower".into());
                let thread = builder.spawn(move || shared.poll());
                let refusal = Error::Unsupported("no thread could be started to grow the heap");
                grower.thread = Some(thread.or(Err(refusal))?);
            }
            Backend::Cpu => {
                let [serve, context] = [serve_now as *const (), Arc::as_ptr(&shared).cast()];
                (shared.link().serve).store(serve.expose_provenance() as u64, Relaxed);
                (shared.link().context).store(context.expose_provenance() as u64, Relaxed);
            }
            Backend::Hip => {}
        }
        Ok(grower)
    }

    pub fn link(&self) -> &Link {
        self.shared.link()
    }

    /// No request is answered while this is held.
    pub fn segments(&self) -> MutexGuard<'_, Segments> {
        self.shared.segments.lock()
    }
}

/// # Safety
/// `context` is the address of a live [`Shared`].
unsafe extern "C" fn serve_now(context: u64) {
    // SAFETY: the caller's contract.
    unsafe { &*ptr::with_exposed_provenance::<Shared>(context as usize) }.serve();
}

impl Shared {
    fn link(&self) -> &Link {
        // SAFETY: it has been initialised, and is only accessed word by word.
        unsafe { &*ptr::with_exposed_provenance(self.link.address as usize) }
    }

    fn has_request(&self) -> bool {
        self.link().request.load(Relaxed) != 0
    }

    fn serve(&self) {
        let (link, mut segments) = (self.link(), self.segments.lock());
        let request = Request(link.request.swap(0, Acquire));
        let refusal = Refusal(link.refused.load(Relaxed));
        if request.capacity() == segments.grant.capacity() && !refusal.covers(request.run()) {
            let (needed, step) = (request.run().div_ceil(SEGMENT_PAGES), segments.step());
            segments.failure = match segments.grow(needed, step) {
                Ok(true) => None,
                Ok(false) => Some(Error::device_full(
                    segments.placement.layout.bytes_in(request.run()),
                )),
                Err(error) => Some(error),
            };
            if segments.failure.is_some() {
                (link.refused).store(Refusal::of_segments(needed).0, Relaxed);
            }
        }
        // Also for an old request: a profiler that replays a kernel puts the link back as it was.
        link.grant.store(segments.grant.0, Release);
    }

    fn poll(&self) {
        let _relaxed = self.device.driver().relax_capture();
        let (mut launched, mut served) = (Instant::now(), Instant::now() - VIGIL);
        let mut unrefused = served;
        while !self.is_dropped.load(Acquire) {
            if unrefused.elapsed() > REFUSAL {
                self.link().refused.store(0, Relaxed);
                unrefused = Instant::now();
            }
            if self.has_request() {
                self.serve();
                served = Instant::now();
            } else if served.elapsed() < VIGIL {
                thread::yield_now();
            } else {
                let sleep = (launched.max(served).elapsed() / SLEEP_SHARE).min(LONGEST_SLEEP);
                self.is_asleep.store(sleep > NAP, Relaxed);
                thread::park_timeout(sleep);
                if sleep > NAP && !self.is_asleep.swap(false, Relaxed) {
                    launched = Instant::now();
                }
            }
        }
    }
}

impl Growing for Grower {
    #[inline]
    fn before_launch(&self, allocation: &Allocation) {
        let shared = &*self.shared;
        if shared.link().refused.load(Relaxed) != 0 {
            shared.link().refused.store(0, Relaxed);
        }
        match &self.thread {
            Some(thread) if shared.is_asleep.swap(false, Relaxed) => thread.thread().unpark(),
            // A failed wait is the launch's to report.
            None if shared.has_request() && allocation.becomes_idle() => shared.serve(),
            _ => {}
        }
    }
}

impl Drop for Grower {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Release);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
