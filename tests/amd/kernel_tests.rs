//! Runs the tests of `tests/kernels` on the stand-in runtime: collections, printing, panics,
//! barriers and the checked heap.

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::runs::StandIn;
use crate::{Bench, Test, tests};

pub const TESTS: &[Test] = tests![kernel_tests_pass];

fn kernel_tests_pass(bench: &Bench) -> Result<()> {
    // Naming the package would change its dependencies' features, and build them all again.
    let (shell, cargo) = (Shell::new()?, env!("CARGO"));
    let build = cmd!(shell, "{cargo} test --workspace --lib --test host --no-run");
    let messages = build.args(["--quiet", "--message-format=json"]).read()?;
    let messages = serde_json::Deserializer::from_str(&messages).into_iter();
    let messages: Vec<Value> = messages.collect::<Result<_, _>>()?;
    let programs: Vec<_> = (messages.iter())
        .filter(|message| message["package_id"].to_string().contains("test-kernels"))
        .filter_map(|message| message["executable"].as_str())
        .collect();
    ensure!(programs.len() == 2, "cargo built {programs:?}");

    let stand_in = StandIn::new(bench)?;
    for program in programs {
        let output = (shell.cmd(program).envs(stand_in.variables.clone()))
            // The stand-in takes no other call while a kernel runs.
            .args(["--skip", "persistent::"])
            .env("SLABHEAP_BACKEND", "hip")
            .env("SLABHEAP_TARGETS", bench.target.name)
            .ignore_status()
            .output()?;
        let text = [output.stderr, output.stdout].concat();
        ensure!(output.status.success(), "{}", String::from_utf8(text)?);
    }
    Ok(())
}
