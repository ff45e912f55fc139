//! Runs the tests of `tests/kernels` on the stand-in runtime: collections, printing, panics,
//! barriers and the checked heap. Also runs the suite's cases that need a driver and no hardware,
//! and the conformance suite.

use std::env;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::runs::StandIn;
use crate::{Bench, Test, tests};

const LIBRARIES: &str = "SLABHEAP_LIBRARIES";

pub const TESTS: &[Test] = tests![
    conformance_holds,
    kernel_tests_pass,
    drops_spare_a_capture,
    heaps_grow
];

fn kernel_tests_pass(bench: &Bench) -> Result<()> {
    let programs = build(&["--lib", "--test", "host"], |message| {
        message["package_id"].to_string().contains("test-kernels")
    })?;
    ensure!(programs.len() == 2, "cargo built {programs:?}");
    // The stand-in takes no other call while a kernel runs.
    (programs.iter()).try_for_each(|program| passes(bench, program, &["--skip", "persistent::"]))
}

fn conformance_holds(bench: &Bench) -> Result<()> {
    let programs = build(&["--test", "conformance"], |message| {
        message["target"]["name"] == "conformance"
    })?;
    ensure!(programs.len() == 1, "cargo built {programs:?}");
    passes(bench, &programs[0], &[])
}

fn drops_spare_a_capture(bench: &Bench) -> Result<()> {
    suite_passes(bench, "gpu::capture")
}

fn heaps_grow(bench: &Bench) -> Result<()> {
    suite_passes(bench, "gpu::heap_growth")
}

fn suite_passes(bench: &Bench, filter: &str) -> Result<()> {
    let programs = build(&["--test", "suite"], |message| {
        message["target"]["name"] == "suite"
    })?;
    ensure!(programs.len() == 1, "cargo built {programs:?}");
    passes(bench, &programs[0], &[filter])
}

/// Builds the test `targets`, and gives the programs whose messages are `wanted`.
fn build(targets: &[&str], wanted: impl Fn(&Value) -> bool) -> Result<Vec<String>> {
    // Naming the package would change its dependencies' features, and build them all again.
    let (shell, cargo) = (Shell::new()?, env!("CARGO"));
    let build = cmd!(shell, "{cargo} test --workspace {targets...} --no-run");
    let messages = build.args(["--quiet", "--message-format=json"]).read()?;
    let messages = serde_json::Deserializer::from_str(&messages).into_iter();
    let messages: Vec<Value> = messages.collect::<Result<_, _>>()?;
    Ok((messages.iter().filter(|message| wanted(message)))
        .filter_map(|message| message["executable"].as_str().map(String::from))
        .collect())
}

fn passes(bench: &Bench, program: &str, arguments: &[&str]) -> Result<()> {
    let (shell, stand_in) = (Shell::new()?, StandIn::new(bench)?);
    let output = (shell.cmd(program).args(arguments).envs(stand_in.variables))
        .env("SLABHEAP_BACKEND", "hip")
        .env("SLABHEAP_TARGETS", bench.target.name)
        // The conformance suite's libraries take minutes to compile, so they must be asked for.
        .env(LIBRARIES, env::var_os(LIBRARIES).unwrap_or("0".into()))
        .ignore_status()
        .output()?;
    let text = [output.stderr, output.stdout].concat();
    ensure!(output.status.success(), "{}", String::from_utf8(text)?);
    Ok(())
}
