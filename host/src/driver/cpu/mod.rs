//! The CPU back end: a model of a machine with two GPUs.
//!
//! Kernels run in the simulator before their launch returns. Copies and fills run as late as a GPU
//! may run them, when something waits for their stream, so a missing wait shows as wrong data.

mod address_space;
mod execution;
mod mapping;
mod memory;

use std::ptr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Handle;
use crate::simulator::StackSize;
use crate::{Capabilities, Simulation};

pub(crate) const DEVICE_COUNT: usize = 2;

/// The host commits only the pages that are touched.
const TOTAL_MEMORY: usize = 16 << 30;

pub(crate) struct Cpu {
    index: usize,
    simulation: Simulation,
    capabilities: Capabilities,
    stack_size: Mutex<StackSize>,
    streams: Mutex<Vec<Weak<Stream>>>,
}

impl Cpu {
    pub(crate) fn new(index: usize, simulation: Simulation, capabilities: Capabilities) -> Self {
        Self {
            index,
            simulation,
            capabilities,
            stack_size: Mutex::new(StackSize::DEFAULT),
            streams: Mutex::default(),
        }
    }
}

type Transfer = Box<dyn FnOnce() + Send>;

/// The transfers that have been queued and not yet run.
#[derive(Default)]
struct Stream(Mutex<Vec<Transfer>>);

impl Stream {
    /// How many transfers may wait, so that a stream nobody synchronises stays small.
    const DEPTH: usize = 1024;

    fn defer(&self, transfer: impl FnOnce() + Send + 'static) {
        if self.0.lock().len() >= Self::DEPTH {
            self.finish();
        }
        self.0.lock().push(Box::new(transfer));
    }

    /// Runs what is queued and then `next`, with no other work of this stream in between.
    fn run<T>(&self, next: impl FnOnce() -> T) -> T {
        let mut queued = self.0.lock();
        queued.drain(..).for_each(|transfer| transfer());
        next()
    }

    fn is_idle(&self) -> bool {
        self.0.try_lock().is_some_and(|queued| queued.is_empty())
    }

    fn finish(&self) {
        self.run(|| ());
    }
}

/// On this back end a handle is one count of an `Arc`.
impl Handle {
    fn new<T>(object: Arc<T>) -> Self {
        Self(Arc::into_raw(object).cast_mut().cast())
    }

    /// # Safety
    /// The handle was made from a `T`, and is not released during `'a`.
    unsafe fn get<'a, T>(self) -> &'a T {
        // SAFETY: the caller's contract.
        unsafe { &*self.0.cast() }
    }

    /// # Safety
    /// The handle was made from a `T`, and is not used again.
    unsafe fn release<T>(self) -> Arc<T> {
        // SAFETY: the caller's contract.
        unsafe { Arc::from_raw(self.0.cast()) }
    }
}

fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}
