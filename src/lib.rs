//! The slabheap command. It is a library so that the test suite can run its checks, and promises
//! nothing to any other user.
#![doc(hidden)]

#[macro_use]
pub mod check;

mod bench;
mod blocks;
mod devices;
mod export;
mod job;
mod picture;
mod report;
mod setup;
mod size;
mod stress;
mod target;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use slabheap::Image;

pub use crate::bench::handover::trial;
use crate::report::Report;
use crate::target::Target;

pub static KERNELS: Image = include!(concat!(env!("OUT_DIR"), "/slabheap_kernels.rs"));

/// Checks, benchmarks and stresses a slab heap that GPU kernels allocate from.
///
/// With no command, runs the main job: kernels allocate and write, and the host verifies.
#[derive(Parser)]
#[command(name = "slabheap", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    job: job::Options,

    /// Print one JSON object a line, and nothing else, on stdout
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

const AFTER_HELP: &str = "\
Sizes read as 4096, 64MiB, 1g or '1 GB'. Every unit is a power of 1024.
Exit status: 0 for success, 1 for a failed check, 2 for bad usage or a back end that is not there.";

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    OnDevice(DeviceCommand),
    /// Install the toolchain that compiles kernels for GPUs, into the per-user cache
    Setup,
    /// Write the allocator for CUDA C++: slabheap.cuh and slabheap.ptx
    Export {
        /// Where to write; it is created if need be
        dir: PathBuf,
    },
}

#[derive(Subcommand)]
enum DeviceCommand {
    /// List the back end's devices, with their memory and capabilities
    Devices,
    /// Run the memory tests of TensorRT-LLM, hip-tests, Kokkos and rocSHMEM
    Check,
    /// Time allocating and freeing, and measure how full a heap gets
    Bench(bench::Options),
    /// Allocate, trade and free blocks at random, verifying each
    Stress(stress::Options),
}

/// Marks an error as one of usage or set-up, not a failed check. It says what could not be done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

impl Refusal {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

fn run(cli: &Cli, report: &mut Report) -> Result<()> {
    ensure!(
        cli.command.is_none() || cli.job.skip_write.is_none(),
        Refusal::new("--skip-write is for the main job, which takes no command")
    );
    let command = match &cli.command {
        Some(Command::Setup) => return setup::run(report),
        Some(Command::Export { dir }) => return export::run(dir, report),
        Some(Command::OnDevice(command)) => Some(command),
        None => None,
    };
    let device = cli.target.open()?;
    report.introduce(&device)?;
    match command {
        None => job::run(&device, &cli.job, report),
        Some(DeviceCommand::Devices) => devices::run(&device, report),
        Some(DeviceCommand::Check) => check::run(&device, report),
        Some(DeviceCommand::Bench(options)) => bench::run(&device, options, report),
        Some(DeviceCommand::Stress(options)) => {
            stress::run(&device, options, cli.target.seed, report)
        }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut report = Report::new(cli.json);
    let outcome = run(&cli, &mut report).and(report.end_table());
    let outcome = outcome.and_then(|()| report.write_pictures());
    let refused = outcome.as_ref().is_err_and(|error| error.is::<Refusal>());
    report.check(outcome);
    match (refused, report.has_failure()) {
        (true, _) => ExitCode::from(2),
        (false, true) => ExitCode::FAILURE,
        (false, false) => ExitCode::SUCCESS,
    }
}
