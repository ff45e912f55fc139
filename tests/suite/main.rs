//! One suite, run on the CPU back end at both warp widths and on the GPU.
//!
//! A test is named `<back end>::<module>::<case>`, so `cargo test --test suite gpu::` picks the
//! GPU's. `SLABHEAP_SEED` chooses the CPU back end's interleaving.

use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use slabheap::{Device, Scheduling, Simulation, WarpWidth};

use slabheap_cli::KERNELS;
use slabheap_cli::check::case::{Case, Skip, skip};
use slabheap_cli::check::{SUITES, fixture};

#[macro_use]
extern crate slabheap_cli;

mod arena;
mod buffers;
mod capture;
mod devices;
mod foreign;
mod heap_calls;
mod heap_capacity;
mod heap_growth;
mod heap_model;
mod heap_pictures;
mod heap_room;
mod heap_traffic;
mod machine;
mod pinned_pool;
mod probe;
mod streams;

const MODULES: &[(&str, &[Case])] = modules![
    devices,
    buffers,
    streams,
    foreign,
    capture,
    pinned_pool,
    machine,
    arena,
    heap_calls,
    heap_capacity,
    heap_growth,
    heap_model,
    heap_room,
    heap_pictures,
    heap_traffic
];

fn main() -> Result<ExitCode> {
    let seed = std::env::var("SLABHEAP_SEED").map_or(Ok(0), |seed| seed.parse());
    let seed = seed.context("SLABHEAP_SEED is not a number")?;
    let gpu = match Device::best() {
        Err(error) if error.is_absent() => None,
        found => Some(found?),
    };

    let mut trials = Vec::new();
    for (module, cases) in MODULES.iter().chain(SUITES) {
        for &(name, case) in *cases {
            // Each width is scheduled as the GPUs that have it are.
            for (backend, warp_width, scheduling) in [
                ("cpu32", WarpWidth::Lanes32, Scheduling::Independent),
                ("cpu64", WarpWidth::Lanes64, Scheduling::Lockstep),
            ] {
                let simulation = Simulation {
                    warp_width,
                    scheduling,
                    seed,
                    ..Simulation::default()
                };
                let run = move || completion(case(&Device::simulated(simulation)));
                trials.push(Trial::ignorable_test(
                    format!("{backend}::{module}::{name}"),
                    run,
                ));
            }
            let gpu = gpu.clone();
            let run = move || completion(gpu.map_or(skip("no GPU"), |gpu| alone(|| case(&gpu))));
            trials.push(Trial::ignorable_test(format!("gpu::{module}::{name}"), run));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

/// GPU cases share one context, where one's synchronisation would break another's stream capture.
fn alone(case: impl FnOnce() -> Result<()>) -> Result<()> {
    static GPU: Mutex<()> = Mutex::new(());
    let _turn = GPU.lock().unwrap_or_else(PoisonError::into_inner);
    case()
}

fn completion(outcome: Result<()>) -> Result<Completion, Failed> {
    match outcome.map_err(anyhow::Error::downcast) {
        Ok(()) => Ok(Completion::Completed),
        Err(Ok(Skip(reason))) => Ok(Completion::ignored_with(reason)),
        Err(Err(error)) => Err(format!("{error:?}").into()),
    }
}
