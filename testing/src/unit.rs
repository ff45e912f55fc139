//! Running one `#[kernel_test]`.

use anyhow::anyhow;
use slabheap::{Device, Dim3, Error, Grid, Signature};

use crate::{Kernels, devices, image_of, or_fail};

/// One kernel test. `#[kernel_test]` makes and runs it, and its options are these methods.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Test {
    kernels: Kernels,
    kernel: &'static str,
    grid: Grid,
    heap: usize,
    seeds: u64,
    sanitize: bool,
}

impl Test {
    #[doc(hidden)]
    pub fn new(kernels: Kernels, kernel: &'static str) -> Self {
        Self {
            kernels,
            kernel,
            grid: Grid::new(1, 1),
            heap: 16 << 20,
            seeds: 1,
            sanitize: true,
        }
    }

    /// Sets the blocks of the grid.
    pub fn blocks(mut self, blocks: impl Into<Dim3>) -> Self {
        self.grid.blocks = blocks.into();
        self
    }

    /// Sets the threads of a block.
    pub fn threads(mut self, threads: impl Into<Dim3>) -> Self {
        self.grid.threads = threads.into();
        self
    }

    /// Sets the heap's size in bytes.
    pub fn heap(self, heap: usize) -> Self {
        Self { heap, ..self }
    }

    /// Sets how many interleavings the CPU back end tries. It stops at the first that fails.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Sets whether the CPU back end looks for data races and wild accesses.
    pub fn sanitize(self, sanitize: bool) -> Self {
        Self { sanitize, ..self }
    }

    /// Runs the kernel, and panics if it fails, misuses a block or leaks one.
    ///
    /// # Safety
    /// The crate's kernel of this name takes nothing, and is safe to launch on any grid.
    #[doc(hidden)]
    #[track_caller]
    pub unsafe fn run(self) {
        for device in devices(self.seeds) {
            // SAFETY: the caller's contract.
            unsafe { self.run_on(&device) };
        }
    }

    /// # Safety
    /// As for [`Self::run`].
    #[track_caller]
    unsafe fn run_on(self, device: &Device) {
        let mut image = image_of(self.kernels, device, &[self.kernel]);
        if !self.sanitize {
            image = image.without_sanitizer();
        }
        let run = || {
            let heap = device.checked_heap(self.heap)?;
            let kernel = heap
                .load(&image)?
                .kernel(Signature::<()>::new(self.kernel))?;
            let stream = device.default_stream();
            // SAFETY: the caller's contract.
            unsafe { kernel.launch(&stream, self.grid, ()) }?;
            stream.synchronize()?;
            heap.check_empty()
        };
        or_fail(run().map_err(|error| match (error, device.seed()) {
            (Error::NoSuchKernel(_), _) => anyhow!(
                "the test is not in the device code: take it out of `#[cfg(test)]`, and keep it in \
                 the crate's library"
            ),
            (error, Some(seed)) => {
                anyhow!("{error}\nto replay: SLABHEAP_BACKEND=cpu SLABHEAP_SEED={seed}")
            }
            (error, None) => anyhow!("on {device:?}: {error}"),
        }));
    }
}
