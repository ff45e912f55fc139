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
mod unit;

use std::env;

use anyhow::{Context, Result, bail};
pub use images::{Kernels, compile, compile_with, image, image_of};
use slabheap::{Backend, Device, Simulation};
#[doc(hidden)]
pub use slabheap_device::enabled_features;
pub use unit::Test;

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
    Ok(simulated(seed.context("SLABHEAP_SEED is not a number")?))
}

fn simulated(seed: u64) -> Device {
    Device::simulated(Simulation {
        seed,
        ..Simulation::default()
    })
}

/// A [`device`] for each of `count` seeds, from `SLABHEAP_SEED` up. A GPU has no seeds, and comes
/// once. There is always a first.
///
/// # Panics
/// As [`device`].
#[track_caller]
pub fn devices(count: u64) -> impl Iterator<Item = Device> {
    let first = device();
    let seeds =
        (first.seed().into_iter()).flat_map(move |it| (1..count).map(move |n| it.wrapping_add(n)));
    std::iter::once(first).chain(seeds.map(simulated))
}

#[track_caller]
fn or_fail<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
