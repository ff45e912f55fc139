//! `cargo xtask`: set-up, the whole test run, the lints and the bundle for a GPU machine.

mod bundle;
mod lint;
mod outside;
mod starter;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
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
    /// Start a project of your own: copy examples/starter to a new directory
    New { dir: PathBuf },
    /// Run every test; arguments go to `cargo test`
    Test {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Check formatting, documentation and clippy's lints, on the host and in each image
    Lint,
    /// Run the starter and the README's example, and install the command, outside the checkout
    Outside,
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
                eprintln!("warning: the tests that need ptxas or nvcc will be ignored: {error}");
            }
            if let Err(error) = slabheap_build::set_up_hip_runtime() {
                eprintln!("warning: the test of the real HIP runtime will be ignored: {error}");
            }
            cmd!(shell, "cargo test --workspace --no-fail-fast {args...}").run()?;
        }
        Task::New { dir } => {
            starter::copy_to(&shell, &dir)?;
            eprintln!(
                "Created {}: try `cargo run` and `cargo test` there",
                dir.display()
            );
        }
        Task::Outside => outside::check_all(&shell, &target_dir(&shell)?)?,
        Task::Lint => lint::check_all(&shell, &toolchain, &target_dir(&shell)?)?,
        Task::Bundle => bundle::gather(&shell, &target_dir(&shell)?.join("bundle"))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The root of the repository.
fn checkout() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask
        .parent()
        .expect("xtask is a directory of the repository")
}

fn metadata(shell: &Shell) -> Result<serde_json::Value> {
    let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
    Ok(serde_json::from_str(&metadata)?)
}

fn target_dir(shell: &Shell) -> Result<Box<Path>> {
    Ok(serde_json::from_value(
        metadata(shell)?["target_directory"].take(),
    )?)
}
