//! Runs kernel unit tests under plain `cargo test`.
//!
//! With this crate among a kernel crate's dev-dependencies, each `#[kernel_test]` function runs as
//! a kernel on a checked heap of its own. Tests that drive kernels from the host start from
//! [`device`] and [`image`]:
//!
//! ```no_run
//! let device = slabheap_test::device();
//! let heap = device.checked_heap(1 << 20)?;
//! let module = heap.load(&slabheap_test::image(slabheap_test::kernels!(), &device))?;
//! // Launch kernels here.
//! heap.check_empty()?;
//! # Ok::<(), slabheap::Error>(())
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `SLABHEAP_BACKEND` | `cuda`, `hip` or `cpu`. Tests fail if that is missing. By default, a GPU if there is one |
//! | `SLABHEAP_SEED` | The CPU back end's interleaving; 0 by default |
//! | `SLABHEAP_TEST_IMAGES` | A directory that `slabheap-test-images` wrote, to use in place of compiling |

mod images;

use std::env;

use anyhow::{Context, Result, anyhow, bail};
pub use images::{Kernels, compile, compile_with, image, image_of};
use slabheap::{Backend, Device, Dim3, Error, Grid, Signature, Simulation};
#[doc(hidden)]
pub use slabheap_device::enabled_features;

/// The device that tests run on, opened anew so that its failures are this test's alone.
///
/// # Panics
/// If the environment names a back end that is missing, or a GPU's driver is broken.
#[track_caller]
pub fn device() -> Device {
    or_fail(open())
}

fn open() -> Result<Device> {
    let backend = match env::var("SLABHEAP_BACKEND").unwrap_or_default().as_str() {
        "cuda" => Backend::Cuda,
        "hip" => Backend::Hip,
        "cpu" => Backend::Cpu,
        "" => match Backend::best_gpu() {
            Err(error) if error.is_absent() => Backend::Cpu,
            gpu => gpu?,
        },
        other => bail!("SLABHEAP_BACKEND is `{other}`, not cuda, hip or cpu"),
    };
    if backend != Backend::Cpu {
        return Ok(Device::open(backend, 0)?);
    }
    let seed = env::var("SLABHEAP_SEED").map_or(Ok(0), |seed| seed.parse());
    Ok(Device::simulated(Simulation {
        seed: seed.context("SLABHEAP_SEED is not a number")?,
        ..Simulation::default()
    }))
}

#[track_caller]
fn or_fail<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

/// One kernel test. `#[kernel_test]` makes and runs it, and its options are these methods.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Test {
    kernels: Kernels,
    kernel: &'static str,
    grid: Grid,
    heap: usize,
}

impl Test {
    #[doc(hidden)]
    pub fn new(kernels: Kernels, kernel: &'static str) -> Self {
        Self {
            kernels,
            kernel,
            grid: Grid::new(1, 1),
            heap: 16 << 20,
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

    /// Runs the kernel, and panics if it fails, misuses a block or leaks one.
    ///
    /// # Safety
    /// The crate's kernel of this name takes nothing, and is safe to launch on any grid.
    #[doc(hidden)]
    #[track_caller]
    pub unsafe fn run(self) {
        let device = device();
        let image = image_of(self.kernels, &device, &[self.kernel]);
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
