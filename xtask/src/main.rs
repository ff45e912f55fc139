//! `cargo xtask`: set-up, the whole test run, the lints and the bundle for a GPU machine.

mod bundle;
mod lint;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;
use slabheap_build::Toolchain;
use xshell::{Shell, cmd};

/// Each task first finds the device toolchain, or installs it into the per-user cache.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the slabheap command: with no arguments, its main job
    #[command(disable_help_flag = true)]
    Run {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run every test; arguments go to `cargo test`
    Test {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Check formatting, documentation and clippy's lints, on the host and in each image
    Lint,
    /// Gather the command and the tests in target/bundle, for a GPU machine with no Rust
    Bundle,
}

fn main() -> Result<ExitCode> {
    let task = Task::parse();
    let toolchain = Toolchain::set_up()?;
    let shell = Shell::new()?;
    match task {
        Task::Run { args } => {
            // The command's exit status tells a failed check from bad usage, so it becomes ours.
            let run = cmd!(
                shell,
                "cargo run --release --package slabheap-cli -- {args...}"
            );
            let code = Command::from(run).status()?.code();
            return Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)));
        }
        Task::Test { args } => {
            if let Err(error) = slabheap_build::set_up_ptxas() {
                eprintln!("warning: the tests that need ptxas will be ignored: {error}");
            }
            if let Err(error) = slabheap_build::set_up_hip_runtime() {
                eprintln!("warning: the test of the real HIP runtime will be ignored: {error}");
            }
            cmd!(shell, "cargo test --workspace --no-fail-fast {args...}").run()?;
        }
        Task::Lint => lint::check_all(&shell, &toolchain, &target_dir(&shell)?)?,
        Task::Bundle => bundle::gather(&shell, &target_dir(&shell)?.join("bundle"))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn target_dir(shell: &Shell) -> Result<Box<Path>> {
    let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
    let mut metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    Ok(serde_json::from_value(metadata["target_directory"].take())?)
}
