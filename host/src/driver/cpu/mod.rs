//! The CPU back end: a model of a machine with two GPUs.
//!
//! Kernels run in the simulator as early as they can. Copies and fills run as late as a GPU
//! may run them, when something waits for their stream, so a missing wait shows as wrong data.

mod address_space;
mod execution;
mod mapping;
mod memory;
mod stream;

use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;

use self::stream::{Stream, Streams};
use super::Handle;
use crate::simulator::{Sanitizer, StackSize};
use crate::{Capabilities, Simulation};

pub(crate) const DEVICE_COUNT: usize = 2;

/// The host commits only the pages that are touched.
const TOTAL_MEMORY: usize = 16 << 30;

pub(crate) struct Cpu {
    index: usize,
    simulation: Simulation,
    capabilities: Capabilities,
    stack_size: Mutex<StackSize>,
    streams: Arc<Streams>,
    sanitizer: Arc<Mutex<Sanitizer>>,
}

impl Cpu {
    pub(crate) fn new(index: usize, simulation: Simulation, capabilities: Capabilities) -> Self {
        Self {
            index,
            simulation,
            capabilities,
            stack_size: Mutex::new(StackSize::DEFAULT),
            streams: Arc::default(),
            sanitizer: Arc::new(Sanitizer::new(address_space::neighbours).into()),
        }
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
    /// The handle was made from a `T`, and has not been released.
    unsafe fn share<T>(self) -> Arc<T> {
        // SAFETY: the caller's contract.
        unsafe {
            Arc::increment_strong_count(self.0.cast::<T>());
            self.release()
        }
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
